//! A module's entry points and what they take.

use super::module::{Instruction, Module, op};
use shadercache_fubar::{Access, AddressSpace, Argument, Function, FunctionKind, ImageType};
use std::collections::HashMap;

mod class {
    pub const UNIFORM_CONSTANT: u32 = 0;
    pub const UNIFORM: u32 = 2;
    pub const WORKGROUP: u32 = 4;
    pub const CROSS_WORKGROUP: u32 = 5;
    pub const FUNCTION: u32 = 7;
    pub const PUSH_CONSTANT: u32 = 9;
}

mod decoration {
    pub const BUFFER_BLOCK: u32 = 3;
    pub const ROW_MAJOR: u32 = 4;
    pub const ARRAY_STRIDE: u32 = 6;
    pub const MATRIX_STRIDE: u32 = 7;
    pub const PACKED: u32 = 10;
    pub const BINDING: u32 = 33;
    pub const SET: u32 = 34;
    pub const OFFSET: u32 = 35;
}

pub struct EntryPoint {
    pub name: String,
    pub kind: FunctionKind,
    id: u32,
}

/// Numbered as `VkDescriptorType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DescriptorKind {
    Sampler,
    CombinedImageSampler,
    SampledImage,
    StorageImage,
    UniformTexelBuffer,
    StorageTexelBuffer,
    UniformBuffer,
    StorageBuffer,
    AccelerationStructure = 1_000_150_000,
}

pub struct Descriptor {
    pub set: u32,
    pub binding: u32,
    pub kind: DescriptorKind,
    /// The length of an array of descriptors; 0 if that is open.
    pub count: Option<u32>,
    element: u32,
}

#[derive(Clone, Copy, Default)]
struct Layout {
    size: u64,
    alignment: u64,
}

/// Finds definitions by id.
struct Index<'a> {
    definitions: HashMap<u32, Instruction<'a>>,
    decorations: HashMap<(u32, u32), u32>,
    /// By structure, position and decoration.
    member_decorations: HashMap<(u32, u32, u32), u32>,
    layouts: HashMap<u32, Layout>,
}

impl Module {
    pub fn entry_points(&self) -> Vec<EntryPoint> {
        let kind = |model| match model {
            0 => FunctionKind::VERTEX,
            1 => FunctionKind::TESSELLATION_CONTROL,
            2 => FunctionKind::TESSELLATION_EVALUATION,
            4 => FunctionKind::FRAGMENT,
            5 | 6 => FunctionKind::KERNEL,
            5267 | 5364 => FunctionKind::TASK,
            5268 | 5365 => FunctionKind::MESH,
            // libfloor has no number for geometry and ray tracing shaders.
            _ => FunctionKind::default(),
        };
        let entry = |each: Instruction| EntryPoint {
            name: each.string_at(2),
            kind: kind(each.operand(0)),
            id: each.operand(1),
        };
        self.all(op::ENTRY_POINT).map(entry).collect()
    }

    /// In the order of their sets and bindings.
    pub fn descriptors(&self) -> Vec<Descriptor> {
        Index::of(self).descriptors(self)
    }

    pub fn functions(&self) -> Vec<Function> {
        let index = Index::of(self);
        let descriptors = index.descriptors(self);
        let mut resources: Vec<_> = descriptors.iter().map(|each| index.resource(each)).collect();
        let pushed = self.all(op::VARIABLE).filter(|each| each.operand(2) == class::PUSH_CONSTANT);
        resources.extend(pushed.map(|variable| Argument {
            size: index.layout(index.get(variable.operand(0)).operand(2)).size,
            address_space: AddressSpace::CONSTANT,
            flags: Argument::PUSH_CONSTANT,
            ..Argument::default()
        }));
        let function = |EntryPoint { name, kind, id }| {
            let parameters = index.get(index.get(id).operand(3)).operands.iter().skip(2);
            let parameters = parameters.map(|&kind| index.parameter(kind));
            let arguments = parameters.chain(resources.iter().copied()).collect();
            Function {
                name,
                kind,
                local_size: index.local_size(self, id),
                arguments,
                ..Function::default()
            }
        };
        self.entry_points().into_iter().map(function).collect()
    }
}

impl<'a> Index<'a> {
    fn of(module: &'a Module) -> Self {
        let mut index = Self {
            definitions: HashMap::new(),
            decorations: HashMap::new(),
            member_decorations: HashMap::new(),
            layouts: HashMap::new(),
        };
        for each in module.instructions() {
            let [a, b, c, d] = [0, 1, 2, 3].map(|position| each.operand(position));
            match each.opcode {
                op::DECORATE => _ = index.decorations.insert((a, b), c),
                op::MEMBER_DECORATE => _ = index.member_decorations.insert((a, b, c), d),
                op::CONSTANT | op::SPEC_CONSTANT | op::FUNCTION => {
                    _ = index.definitions.insert(b, each)
                }
                // A type follows its parts, so one pass sizes them all.
                op::TYPE_VOID..=op::TYPE_FUNCTION => {
                    index.layouts.insert(a, index.measure(each));
                    index.definitions.insert(a, each);
                }
                _ => {}
            }
        }
        index
    }

    fn get(&self, id: u32) -> Instruction<'a> {
        self.definitions.get(&id).copied().unwrap_or(Instruction { opcode: 0, operands: &[] })
    }

    fn constant(&self, id: u32) -> u32 {
        self.get(id).operand(2)
    }

    fn layout(&self, id: u32) -> Layout {
        self.layouts.get(&id).copied().unwrap_or_default()
    }

    fn measure(&self, kind: Instruction) -> Layout {
        let natural = |size| Layout { size, alignment: size };
        let element = self.layout(kind.operand(1));
        let stride = self.decorations.get(&(kind.operand(0), decoration::ARRAY_STRIDE));
        let stride = stride.map_or(element.size, |&stride| stride.into());
        let times = |count: u32| Layout { size: stride.saturating_mul(count.into()), ..element };
        match kind.opcode {
            op::TYPE_INT | op::TYPE_FLOAT => natural(u64::from(kind.operand(1) / 8)),
            op::TYPE_VECTOR => natural(times(kind.operand(2).min(16).next_power_of_two()).size),
            op::TYPE_MATRIX => times(kind.operand(2)),
            op::TYPE_ARRAY => times(self.constant(kind.operand(2))),
            op::TYPE_RUNTIME_ARRAY => times(1),
            op::TYPE_POINTER | op::TYPE_SAMPLER => natural(8),
            op::TYPE_STRUCT => self.measure_struct(kind),
            _ => Layout::default(),
        }
    }

    /// By its offsets if it has them, else as C lays it out.
    fn measure_struct(&self, kind: Instruction) -> Layout {
        let id = kind.operand(0);
        let packed = self.decorations.contains_key(&(id, decoration::PACKED));
        let align = |offset: u64, to: u64| offset.checked_next_multiple_of(to).unwrap_or(offset);
        let mut whole = Layout::default();
        for (position, &member) in (0..).zip(kind.operands.iter().skip(1)) {
            let decorated = |with| self.member_decorations.get(&(id, position, with));
            let (stated, kind) = (decorated(decoration::OFFSET), self.get(member));
            let mut member = self.layout(member);
            match (kind.opcode, stated, decorated(decoration::MATRIX_STRIDE)) {
                // In a block, unlike in C, three components take the room of three.
                (op::TYPE_VECTOR, Some(_), _) => {
                    member.size =
                        self.layout(kind.operand(1)).size.saturating_mul(kind.operand(2).into());
                }
                (op::TYPE_MATRIX, _, Some(&stride)) => {
                    let by_rows = decorated(decoration::ROW_MAJOR).is_some();
                    let vectors = if by_rows { self.get(kind.operand(1)) } else { kind }.operand(2);
                    member.size = u64::from(stride) * u64::from(vectors);
                }
                _ => {}
            }
            let alignment = if packed || stated.is_some() { 1 } else { member.alignment };
            let offset = stated.map_or(align(whole.size, alignment), |&offset| offset.into());
            whole.size = whole.size.max(offset.saturating_add(member.size));
            whole.alignment = whole.alignment.max(alignment);
        }
        Layout { size: align(whole.size, whole.alignment), ..whole }
    }

    fn local_size(&self, module: &Module, entry: u32) -> [u32; 3] {
        const LOCAL_SIZE: u32 = 17;
        const LOCAL_SIZE_ID: u32 = 38;
        let size = |each: Instruction| match (each.opcode, each.operand(1)) {
            _ if each.operand(0) != entry => None,
            (op::EXECUTION_MODE, LOCAL_SIZE) => Some([2, 3, 4].map(|at| each.operand(at))),
            (op::EXECUTION_MODE_ID, LOCAL_SIZE_ID) => {
                Some([2, 3, 4].map(|at| self.constant(each.operand(at))))
            }
            _ => None,
        };
        module
            .instructions()
            .take_while(|each| each.opcode != op::FUNCTION)
            .find_map(size)
            .unwrap_or_default()
    }

    fn descriptors(&self, module: &Module) -> Vec<Descriptor> {
        let descriptor = |variable: Instruction| {
            let decorated = |with| self.decorations.get(&(variable.operand(1), with)).copied();
            let pointee = self.get(variable.operand(0)).operand(2);
            let array = self.get(pointee);
            let (element, count) = match array.opcode {
                op::TYPE_ARRAY => (array.operand(1), Some(self.constant(array.operand(2)))),
                op::TYPE_RUNTIME_ARRAY => (array.operand(1), Some(0)),
                _ => (pointee, None),
            };
            let (set, binding) =
                (decorated(decoration::SET).unwrap_or(0), decorated(decoration::BINDING)?);
            Some(Descriptor {
                set,
                binding,
                kind: self.descriptor_kind(element, variable.operand(2)),
                count,
                element,
            })
        };
        let mut all: Vec<_> = module.all(op::VARIABLE).filter_map(descriptor).collect();
        all.sort_by_key(|each| (each.set, each.binding));
        all.dedup_by_key(|each| (each.set, each.binding));
        all
    }

    fn descriptor_kind(&self, id: u32, storage: u32) -> DescriptorKind {
        let kind = self.get(id);
        let is_texel_buffer = |image: Instruction| image.operand(2) == 5;
        let is_storage = kind.operand(6) == 2;
        let old_style = self.decorations.contains_key(&(id, decoration::BUFFER_BLOCK));
        match kind.opcode {
            op::TYPE_SAMPLER => DescriptorKind::Sampler,
            op::TYPE_SAMPLED_IMAGE if is_texel_buffer(self.get(kind.operand(1))) => {
                DescriptorKind::UniformTexelBuffer
            }
            op::TYPE_SAMPLED_IMAGE => DescriptorKind::CombinedImageSampler,
            op::TYPE_IMAGE => match (is_texel_buffer(kind), is_storage) {
                (true, true) => DescriptorKind::StorageTexelBuffer,
                (true, false) => DescriptorKind::UniformTexelBuffer,
                (false, true) => DescriptorKind::StorageImage,
                (false, false) => DescriptorKind::SampledImage,
            },
            op::TYPE_STRUCT if storage == class::UNIFORM && !old_style => {
                DescriptorKind::UniformBuffer
            }
            op::TYPE_STRUCT => DescriptorKind::StorageBuffer,
            _ => DescriptorKind::AccelerationStructure,
        }
    }

    fn resource(&self, descriptor: &Descriptor) -> Argument {
        let kind = self.get(descriptor.element);
        let size = self.layout(descriptor.element).size;
        let buffer =
            |address_space, flags| Argument { size, address_space, flags, ..Argument::default() };
        let (mut argument, array) = match kind.opcode {
            op::TYPE_IMAGE => (image(kind), Argument::IMAGE_ARRAY),
            op::TYPE_SAMPLED_IMAGE => (image(self.get(kind.operand(1))), Argument::IMAGE_ARRAY),
            _ if descriptor.kind == DescriptorKind::StorageBuffer => {
                (buffer(AddressSpace::GLOBAL, Argument::STORAGE_BUFFER), Argument::BUFFER_ARRAY)
            }
            _ => (buffer(AddressSpace::CONSTANT, 0), Argument::BUFFER_ARRAY),
        };
        if let Some(count) = descriptor.count {
            argument.flags |= Argument::ARRAY | array;
            argument.array_extent = count.into();
        }
        argument
    }

    /// The size of a pointer argument is that of what it points to.
    fn parameter(&self, id: u32) -> Argument {
        let kind = self.get(id);
        let (sized, address_space) = match (kind.opcode, kind.operand(1)) {
            (op::TYPE_IMAGE, _) => return image(kind),
            (op::TYPE_POINTER, class::CROSS_WORKGROUP) => (kind.operand(2), AddressSpace::GLOBAL),
            (op::TYPE_POINTER, class::WORKGROUP) => (kind.operand(2), AddressSpace::LOCAL),
            (op::TYPE_POINTER, class::UNIFORM_CONSTANT) => {
                (kind.operand(2), AddressSpace::CONSTANT)
            }
            (op::TYPE_POINTER, class::FUNCTION) => (kind.operand(2), AddressSpace::UNKNOWN),
            _ => (id, AddressSpace::UNKNOWN),
        };
        Argument { size: self.layout(sized).size, address_space, ..Argument::default() }
    }
}

fn image(kind: Instruction) -> Argument {
    let [depth, arrayed, multisampled] = [3, 4, 5].map(|at| u32::from(kind.operand(at) == 1));
    // The variants of a shape follow it in libfloor's numbering.
    let image_type = ImageType(match kind.operand(2) {
        0 => ImageType::IMAGE_1D.0 + arrayed,
        2 => ImageType::IMAGE_3D.0,
        3 => ImageType::IMAGE_CUBE.0 + arrayed + 2 * depth,
        5 => ImageType::IMAGE_1D_BUFFER.0,
        _ => ImageType::IMAGE_2D.0 + arrayed + 2 * depth + 4 * multisampled,
    });
    let access = match (kind.operand(6), kind.operand(8)) {
        (2, _) | (_, 2) => Access::READ_WRITE,
        (_, 1) => Access::WRITE,
        _ => Access::READ,
    };
    Argument { address_space: AddressSpace::IMAGE, access, image_type, ..Argument::default() }
}
