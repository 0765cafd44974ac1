//! Gives kernels the entry points of docs/host-abi.md.

use super::ir::{self, Entry, SHARED, WIDEST_ALIGNMENT};
use super::{describe, raw};
use anyhow::{Context as _, Result};
use inkwell::AddressSpace;
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::types::BasicTypeEnum;
use inkwell::values::{BasicMetadataValueEnum, BasicValue, FunctionValue, GlobalValue};

/// The running work-item, which the built-in functions read.
const ITEM: &str = "__shadercache_item";

pub fn adapt<'c>(context: &'c Context, module: Module<'c>) -> Result<Module<'c>> {
    let item = module.get_global(ITEM);
    // A work-group runs on one thread, so what it shares is thread-local.
    let shared = module
        .get_globals()
        .filter(|each| ir::points_into(each.as_pointer_value().get_type().into(), SHARED));
    for variable in shared.chain(item) {
        if let Ok(kind) = BasicTypeEnum::try_from(variable.get_value_type()) {
            variable.set_initializer(&kind.const_zero());
        }
        variable.set_linkage(Linkage::Internal);
        variable.set_thread_local(true);
    }
    for kernel in ir::kernels(&module) {
        add_entry(context, &module, kernel, item)?;
    }
    Ok(module)
}

/// `void NAME(void *const *arguments, const struct shadercache_work_item *item)`
fn add_entry<'c>(
    context: &'c Context,
    module: &Module<'c>,
    kernel: FunctionValue<'c>,
    current: Option<GlobalValue<'c>>,
) -> Result<()> {
    let pointer = context.ptr_type(AddressSpace::default());
    let entry = Entry::start(context, module, kernel, &[pointer.into(), pointer.into()]);
    let (builder, given) = (&entry.builder, entry.function.get_params());
    if let Some(current) = current {
        builder.build_store(current.as_pointer_value(), given[1])?;
    }
    // The caller need not know how strictly OpenCL aligns vectors.
    let load = |kind: BasicTypeEnum<'c>, address| -> Result<_> {
        let value = builder.build_load(kind, address, "")?;
        value.as_instruction_value().context("a load is an instruction")?.set_alignment(1)?;
        Ok(value)
    };
    let mut arguments: Vec<BasicMetadataValueEnum> = Vec::new();
    for (index, parameter) in (0..).zip(kernel.get_param_iter()) {
        let offset = context.i64_type().const_int(u64::from(index) * 8, false);
        let slot = raw::add_bytes(builder, given[0].into_pointer_value(), offset)?;
        let address = load(pointer.into(), slot)?.into_pointer_value();
        let Some(by_value) = ir::by_value(kernel, index) else {
            arguments.push(load(parameter.get_type(), address)?.into());
            continue;
        };
        let size = describe::layout(module).get_abi_size(&by_value.get_type_value());
        let copy = builder.build_alloca(context.i8_type().array_type(size.try_into()?), "")?;
        copy.as_instruction()
            .context("an allocation is an instruction")?
            .set_alignment(WIDEST_ALIGNMENT)?;
        builder.build_memcpy(
            copy,
            WIDEST_ALIGNMENT,
            address,
            1,
            context.i64_type().const_int(size, false),
        )?;
        arguments.push(copy.into());
    }
    entry.finish(&arguments)
}
