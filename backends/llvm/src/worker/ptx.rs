//! Turns OpenCL's kernels into ones that CUDA's driver can launch.

use super::ir::{self, CONSTANT, Entry, SHARED};
use super::{describe, raw};
use anyhow::Result;
use inkwell::attributes::AttributeLoc;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::values::{BasicMetadataValueEnum, FunctionValue, InstructionOpcode, InstructionValue};

const DYNAMIC_SHARED_MEMORY: &str = "__shadercache_local";
/// CUDA's constant bank.
const CONSTANT_BYTES: u64 = 64 * 1024;

pub fn adapt<'c>(context: &'c Context, module: Module<'c>) -> Result<Module<'c>> {
    let takes = |kernel: FunctionValue, space| {
        kernel.get_param_iter().any(|p| ir::points_into(p.get_type(), space))
    };
    let mut takes_constants = false;
    for kernel in ir::kernels(&module) {
        if let Some([x, y, z]) = describe::required_size(kernel) {
            let size = context.create_string_attribute("nvvm.reqntid", &format!("{x},{y},{z}"));
            kernel.add_attribute(AttributeLoc::Function, size);
        }
        takes_constants |= takes(kernel, CONSTANT);
        if takes(kernel, SHARED) {
            take_offsets(context, &module, kernel)?;
        }
    }
    // A launch cannot put a buffer into the constant bank, nor can vprintf read strings there.
    let is_opencl = module.get_global_metadata_size("opencl.ocl.version") > 0;
    let prints = module.get_function("printf").is_some();
    if takes_constants || prints || (is_opencl && constant_bytes(&module) > CONSTANT_BYTES) {
        return move_constants_to_global_memory(context, &module);
    }
    Ok(module)
}

/// A `local` argument becomes an offset into the launch's dynamic shared memory.
fn take_offsets<'c>(
    context: &'c Context,
    module: &Module<'c>,
    kernel: FunctionValue<'c>,
) -> Result<()> {
    let offset = context.i64_type();
    let memory = module.get_global(DYNAMIC_SHARED_MEMORY).unwrap_or_else(|| {
        module.add_global(
            context.i8_type().array_type(0),
            Some(SHARED.into()),
            DYNAMIC_SHARED_MEMORY,
        )
    });
    memory.set_alignment(ir::WIDEST_ALIGNMENT);
    let kinds: Vec<_> = kernel.get_param_iter().map(|parameter| parameter.get_type()).collect();
    let outer = kinds
        .iter()
        .map(|&kind| if ir::points_into(kind, SHARED) { offset.into() } else { kind.into() });
    let entry = Entry::start(context, module, kernel, &outer.collect::<Vec<_>>());
    entry.function.set_call_conventions(ir::PTX_KERNEL);
    let mut arguments: Vec<BasicMetadataValueEnum> = Vec::new();
    for (index, (given, kind)) in (0..).zip(entry.function.get_param_iter().zip(kinds)) {
        if ir::points_into(kind, SHARED) {
            let address =
                raw::add_bytes(&entry.builder, memory.as_pointer_value(), given.into_int_value())?;
            arguments.push(address.into());
        } else {
            let place = AttributeLoc::Param(index);
            kernel
                .attributes(place)
                .into_iter()
                .for_each(|each| entry.function.add_attribute(place, each));
            arguments.push(given.into());
        }
    }
    entry.finish(&arguments)
}

fn constant_bytes(module: &Module) -> u64 {
    let layout = describe::layout(module);
    let constants = module
        .get_globals()
        .filter(|each| ir::points_into(each.as_pointer_value().get_type().into(), CONSTANT));
    constants.map(|each| layout.get_abi_size(&each.get_value_type())).sum()
}

/// LLVM's C interface cannot change a type, so this goes by way of text.
fn move_constants_to_global_memory<'c>(
    context: &'c Context,
    module: &Module<'c>,
) -> Result<Module<'c>> {
    let text = module.to_string();
    // A quote within a string is escaped as \22, so every other piece is outside all strings.
    let pieces = text.split('"').enumerate().map(|(index, piece)| match index % 2 {
        0 => piece.replace("addrspace(4)", "addrspace(1)"),
        _ => piece.into(),
    });
    ir::parse(context, pieces.collect::<Vec<_>>().join("\"").as_bytes(), "")
}

/// The front end laid out memory for 64-bit pointers, so short ones may live in registers only.
pub fn allows_short_pointers(module: &Module) -> bool {
    let is_short = |space| matches!(space, 3..=5);
    let in_memory = |instruction: InstructionValue| match instruction.get_opcode() {
        InstructionOpcode::Load | InstructionOpcode::IntToPtr | InstructionOpcode::VAArg => {
            raw::holds_pointer(&instruction.get_type(), is_short)
        }
        InstructionOpcode::Store => {
            let stored = instruction.get_operand(0).and_then(|operand| operand.value());
            stored.is_some_and(|value| raw::holds_pointer(&value.get_type(), is_short))
        }
        _ => {
            let kind = instruction
                .get_allocated_type()
                .or_else(|_| instruction.get_gep_source_element_type());
            kind.is_ok_and(|kind| raw::holds_pointer(&kind, is_short))
        }
    };
    let passes_one = |function: FunctionValue| {
        let mut structures =
            (0..function.count_params()).filter_map(|index| ir::by_value(function, index));
        // With short pointers, LLVM can abort on any structure that a plain function takes.
        structures.any(|attribute| {
            !ir::is_kernel(function) || raw::holds_pointer(&attribute.get_type_value(), is_short)
        })
    };
    !module.get_globals().any(|variable| raw::holds_pointer(&variable.get_value_type(), is_short))
        && !module
            .get_functions()
            .any(|function| passes_one(function) || ir::instructions(function).any(in_memory))
}

/// 0 is no limit.
pub fn limit_registers(module: &Module, count: u32) {
    for kernel in ir::kernels(module).into_iter().filter(|_| count > 0) {
        let limit =
            module.get_context().create_string_attribute("nvvm.maxnreg", &count.to_string());
        kernel.add_attribute(AttributeLoc::Function, limit);
    }
}
