//! A module's kernels and their arguments.

use super::{ir, raw};
use inkwell::module::Module;
use inkwell::targets::TargetData;
use inkwell::values::{BasicMetadataValueEnum, FunctionValue};
use shadercache_fubar::{Access, AddressSpace, Argument, Function, FunctionKind, ImageType};

/// In libfloor's numbering, from 1.
const IMAGE_TYPES: [&str; 12] = [
    "1d",
    "1d_array",
    "1d_buffer",
    "2d",
    "2d_array",
    "2d_depth",
    "2d_array_depth",
    "2d_msaa",
    "2d_array_msaa",
    "2d_msaa_depth",
    "2d_array_msaa_depth",
    "3d",
];

pub fn layout(module: &Module) -> TargetData {
    TargetData::create(&module.get_data_layout().as_str().to_string_lossy())
}

pub fn kernels(module: &Module) -> Vec<Function> {
    let layout = layout(module);
    let describe = |kernel: FunctionValue| Function {
        name: ir::name(kernel),
        kind: FunctionKind::KERNEL,
        local_size: required_size(kernel).unwrap_or_default(),
        arguments: (0..kernel.count_params())
            .filter_map(|at| argument(kernel, at, &layout))
            .collect(),
        ..Function::default()
    };
    ir::kernels(module).into_iter().map(describe).collect()
}

/// The string constants that hold a slash, one after the other.
pub fn strings(module: &Module) -> Vec<u8> {
    let values = module.get_globals().filter_map(|variable| variable.get_initializer());
    values.filter_map(raw::string).filter(|text| text.contains(&b'/')).flatten().copied().collect()
}

pub fn required_size(kernel: FunctionValue) -> Option<[u32; 3]> {
    let size = |at| number(kernel, "reqd_work_group_size", at);
    Some([size(0)?, size(1)?, size(2)?])
}

fn item<'c>(kernel: FunctionValue<'c>, list: &str, at: u32) -> Option<BasicMetadataValueEnum<'c>> {
    raw::metadata(kernel, list)?.get_node_values()?.get(at as usize).copied()
}

fn number(kernel: FunctionValue, list: &str, at: u32) -> Option<u32> {
    match item(kernel, list, at)? {
        BasicMetadataValueEnum::IntValue(value) => {
            value.get_zero_extended_constant()?.try_into().ok()
        }
        _ => None,
    }
}

fn text(kernel: FunctionValue, list: &str, at: u32) -> String {
    let Some(BasicMetadataValueEnum::MetadataValue(value)) = item(kernel, list, at) else {
        return String::new();
    };
    String::from_utf8_lossy(value.get_string_value().unwrap_or_default())
        .trim_end_matches('\0')
        .into()
}

fn argument(kernel: FunctionValue, at: u32, layout: &TargetData) -> Option<Argument> {
    let kind = kernel.get_nth_param(at)?.get_type();
    let name = text(kernel, "kernel_arg_base_type", at);
    let shape = name.strip_prefix("image").and_then(|rest| rest.strip_suffix("_t"));
    if let Some((number, _)) = (1..).zip(IMAGE_TYPES).find(|(_, known)| Some(*known) == shape) {
        let access = match text(kernel, "kernel_arg_access_qual", at).as_str() {
            "write_only" => Access::WRITE,
            "read_write" => Access::READ_WRITE,
            _ => Access::READ,
        };
        let image_type = ImageType(number);
        return Some(Argument {
            address_space: AddressSpace::IMAGE,
            access,
            image_type,
            ..Argument::default()
        });
    }
    let (size, address_space) = match ir::by_value(kernel, at) {
        Some(structure) => {
            (layout.get_abi_size(&structure.get_type_value()), AddressSpace::UNKNOWN)
        }
        None if !kind.is_pointer_type() || name == "sampler_t" => {
            (layout.get_abi_size(&kind), AddressSpace::UNKNOWN)
        }
        None => match number(kernel, "kernel_arg_addr_space", at) {
            Some(2) => (pointee_size(&name), AddressSpace::CONSTANT),
            Some(3) => (pointee_size(&name), AddressSpace::LOCAL),
            _ => (pointee_size(&name), AddressSpace::GLOBAL),
        },
    };
    Some(Argument { size, address_space, ..Argument::default() })
}

/// Pointers have no type in the IR, so only the size of a built-in type is known. Others give 0.
fn pointee_size(name: &str) -> u64 {
    let scalar = name.split([' ', '*']).next().unwrap_or_default();
    let size = match scalar.strip_prefix('u').unwrap_or(scalar) {
        "char" => 1,
        "short" | "half" => 2,
        "int" | "float" => 4,
        "long" | "double" => 8,
        _ => 0,
    };
    let width = name.split_once("ext_vector_type(").and_then(|(_, rest)| rest.split(')').next());
    size * width
        .and_then(|width| width.parse::<u8>().ok())
        .map_or(1, |width| u64::from(width).next_power_of_two())
}
