//! A module's entry points and what they take.

use super::module::{Instruction, Module};
use shadercache_fubar::{Access, AddressSpace, Argument, Function, FunctionKind, ImageType};
use spirv::{AccessQualifier, Decoration, Dim, ExecutionMode, ExecutionModel, Op, StorageClass};
use std::collections::HashMap;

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
    decorations: HashMap<(u32, Decoration), u32>,
    /// By structure, position and decoration.
    member_decorations: HashMap<(u32, u32, Decoration), u32>,
    layouts: HashMap<u32, Layout>,
}

impl Module {
    pub fn entry_points(&self) -> Vec<EntryPoint> {
        use ExecutionModel as Model;
        let kind = |model| match Model::from_u32(model) {
            Some(Model::Vertex) => FunctionKind::VERTEX,
            Some(Model::TessellationControl) => FunctionKind::TESSELLATION_CONTROL,
            Some(Model::TessellationEvaluation) => FunctionKind::TESSELLATION_EVALUATION,
            Some(Model::Fragment) => FunctionKind::FRAGMENT,
            Some(Model::GLCompute | Model::Kernel) => FunctionKind::KERNEL,
            Some(Model::TaskNV | Model::TaskEXT) => FunctionKind::TASK,
            Some(Model::MeshNV | Model::MeshEXT) => FunctionKind::MESH,
            // libfloor has no number for geometry and ray tracing shaders.
            _ => FunctionKind::default(),
        };
        let entry = |each: Instruction| EntryPoint {
            name: each.string_at(2),
            kind: kind(each.operand(0)),
            id: each.operand(1),
        };
        self.all(Op::EntryPoint).map(entry).collect()
    }

    /// In the order of their sets and bindings.
    pub fn descriptors(&self) -> Vec<Descriptor> {
        Index::of(self).descriptors(self)
    }

    pub fn functions(&self) -> Vec<Function> {
        let index = Index::of(self);
        let descriptors = index.descriptors(self);
        let mut resources: Vec<_> = descriptors.iter().map(|each| index.resource(each)).collect();
        let pushed = self
            .all(Op::Variable)
            .filter(|each| each.operand(2) == StorageClass::PushConstant as u32);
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
                Op::Decorate => {
                    index.decorations.extend(Decoration::from_u32(b).map(|with| ((a, with), c)))
                }
                Op::MemberDecorate => index
                    .member_decorations
                    .extend(Decoration::from_u32(c).map(|with| ((a, b, with), d))),
                Op::Constant | Op::SpecConstant | Op::Function => {
                    _ = index.definitions.insert(b, each)
                }
                // A type follows its parts, so one pass sizes them all.
                opcode if (Op::TypeVoid..=Op::TypeFunction).contains(&opcode) => {
                    index.layouts.insert(a, index.measure(each));
                    index.definitions.insert(a, each);
                }
                _ => {}
            }
        }
        index
    }

    fn get(&self, id: u32) -> Instruction<'a> {
        self.definitions.get(&id).copied().unwrap_or(Instruction::NONE)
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
        let stride = self.decorations.get(&(kind.operand(0), Decoration::ArrayStride));
        let stride = stride.map_or(element.size, |&stride| stride.into());
        let times = |count: u32| Layout { size: stride.saturating_mul(count.into()), ..element };
        match kind.opcode {
            Op::TypeInt | Op::TypeFloat => natural(u64::from(kind.operand(1) / 8)),
            Op::TypeVector => natural(times(kind.operand(2).min(16).next_power_of_two()).size),
            Op::TypeMatrix => times(kind.operand(2)),
            Op::TypeArray => times(self.constant(kind.operand(2))),
            Op::TypeRuntimeArray => times(1),
            Op::TypePointer | Op::TypeSampler => natural(8),
            Op::TypeStruct => self.measure_struct(kind),
            _ => Layout::default(),
        }
    }

    /// By its offsets if it has them, else as C lays it out.
    fn measure_struct(&self, kind: Instruction) -> Layout {
        let id = kind.operand(0);
        let packed = self.decorations.contains_key(&(id, Decoration::CPacked));
        let align = |offset: u64, to: u64| offset.checked_next_multiple_of(to).unwrap_or(offset);
        let mut whole = Layout::default();
        for (position, &member) in (0..).zip(kind.operands.iter().skip(1)) {
            let decorated = |with| self.member_decorations.get(&(id, position, with));
            let (stated, kind) = (decorated(Decoration::Offset), self.get(member));
            let mut member = self.layout(member);
            match (kind.opcode, stated, decorated(Decoration::MatrixStride)) {
                // In a block, unlike in C, three components take the room of three.
                (Op::TypeVector, Some(_), _) => {
                    member.size =
                        self.layout(kind.operand(1)).size.saturating_mul(kind.operand(2).into());
                }
                (Op::TypeMatrix, _, Some(&stride)) => {
                    let by_rows = decorated(Decoration::RowMajor).is_some();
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
        let size = |each: Instruction| match (each.opcode, ExecutionMode::from_u32(each.operand(1)))
        {
            _ if each.operand(0) != entry => None,
            (Op::ExecutionMode, Some(ExecutionMode::LocalSize)) => {
                Some([2, 3, 4].map(|at| each.operand(at)))
            }
            (Op::ExecutionModeId, Some(ExecutionMode::LocalSizeId)) => {
                Some([2, 3, 4].map(|at| self.constant(each.operand(at))))
            }
            _ => None,
        };
        module
            .instructions()
            .take_while(|each| each.opcode != Op::Function)
            .find_map(size)
            .unwrap_or_default()
    }

    fn descriptors(&self, module: &Module) -> Vec<Descriptor> {
        let descriptor = |variable: Instruction| {
            let decorated = |with| self.decorations.get(&(variable.operand(1), with)).copied();
            let pointee = self.get(variable.operand(0)).operand(2);
            let array = self.get(pointee);
            let (element, count) = match array.opcode {
                Op::TypeArray => (array.operand(1), Some(self.constant(array.operand(2)))),
                Op::TypeRuntimeArray => (array.operand(1), Some(0)),
                _ => (pointee, None),
            };
            let (set, binding) = (
                decorated(Decoration::DescriptorSet).unwrap_or(0),
                decorated(Decoration::Binding)?,
            );
            Some(Descriptor {
                set,
                binding,
                kind: self.descriptor_kind(element, variable.operand(2)),
                count,
                element,
            })
        };
        let mut all: Vec<_> = module.all(Op::Variable).filter_map(descriptor).collect();
        all.sort_by_key(|each| (each.set, each.binding));
        all.dedup_by_key(|each| (each.set, each.binding));
        all
    }

    fn descriptor_kind(&self, id: u32, storage: u32) -> DescriptorKind {
        let kind = self.get(id);
        let is_texel_buffer = |image: Instruction| image.operand(2) == Dim::DimBuffer as u32;
        let is_storage = kind.operand(6) == 2;
        let old_style = self.decorations.contains_key(&(id, Decoration::BufferBlock));
        match kind.opcode {
            Op::TypeSampler => DescriptorKind::Sampler,
            Op::TypeSampledImage if is_texel_buffer(self.get(kind.operand(1))) => {
                DescriptorKind::UniformTexelBuffer
            }
            Op::TypeSampledImage => DescriptorKind::CombinedImageSampler,
            Op::TypeImage => match (is_texel_buffer(kind), is_storage) {
                (true, true) => DescriptorKind::StorageTexelBuffer,
                (true, false) => DescriptorKind::UniformTexelBuffer,
                (false, true) => DescriptorKind::StorageImage,
                (false, false) => DescriptorKind::SampledImage,
            },
            Op::TypeStruct if storage == StorageClass::Uniform as u32 && !old_style => {
                DescriptorKind::UniformBuffer
            }
            Op::TypeStruct => DescriptorKind::StorageBuffer,
            _ => DescriptorKind::AccelerationStructure,
        }
    }

    fn resource(&self, descriptor: &Descriptor) -> Argument {
        let kind = self.get(descriptor.element);
        let size = self.layout(descriptor.element).size;
        let buffer =
            |address_space, flags| Argument { size, address_space, flags, ..Argument::default() };
        let (mut argument, array) = match kind.opcode {
            Op::TypeImage => (image(kind), Argument::IMAGE_ARRAY),
            Op::TypeSampledImage => (image(self.get(kind.operand(1))), Argument::IMAGE_ARRAY),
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
        let (sized, address_space) = match (kind.opcode, StorageClass::from_u32(kind.operand(1))) {
            (Op::TypeImage, _) => return image(kind),
            (Op::TypePointer, Some(StorageClass::CrossWorkgroup)) => {
                (kind.operand(2), AddressSpace::GLOBAL)
            }
            (Op::TypePointer, Some(StorageClass::Workgroup)) => {
                (kind.operand(2), AddressSpace::LOCAL)
            }
            (Op::TypePointer, Some(StorageClass::UniformConstant)) => {
                (kind.operand(2), AddressSpace::CONSTANT)
            }
            (Op::TypePointer, Some(StorageClass::Function)) => {
                (kind.operand(2), AddressSpace::UNKNOWN)
            }
            _ => (id, AddressSpace::UNKNOWN),
        };
        Argument { size: self.layout(sized).size, address_space, ..Argument::default() }
    }
}

fn image(kind: Instruction) -> Argument {
    let [depth, arrayed, multisampled] = [3, 4, 5].map(|at| u32::from(kind.operand(at) == 1));
    // The variants of a shape follow it in libfloor's numbering.
    let image_type = ImageType(match Dim::from_u32(kind.operand(2)) {
        Some(Dim::Dim1D) => ImageType::IMAGE_1D.0 + arrayed,
        Some(Dim::Dim3D) => ImageType::IMAGE_3D.0,
        Some(Dim::DimCube) => ImageType::IMAGE_CUBE.0 + arrayed + 2 * depth,
        Some(Dim::DimBuffer) => ImageType::IMAGE_1D_BUFFER.0,
        _ => ImageType::IMAGE_2D.0 + arrayed + 2 * depth + 4 * multisampled,
    });
    let access = match (kind.operand(6), AccessQualifier::from_u32(kind.operand(8))) {
        (2, _) | (_, Some(AccessQualifier::ReadWrite)) => Access::READ_WRITE,
        (_, Some(AccessQualifier::WriteOnly)) => Access::WRITE,
        _ => Access::READ,
    };
    Argument { address_space: AddressSpace::IMAGE, access, image_type, ..Argument::default() }
}
