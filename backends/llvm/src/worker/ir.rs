//! Small questions about a module, and the wrapping of kernels.

use super::raw;
use anyhow::{Result, anyhow};
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::builder::Builder;
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::types::{BasicMetadataTypeEnum, BasicTypeEnum};
use inkwell::values::{BasicMetadataValueEnum, FunctionValue, InstructionValue};
use inkwell::{AddressSpace, GlobalVisibility};

pub const PTX_KERNEL: u32 = 71;
const SPIR_KERNEL: u32 = 76;
const C_CONVENTION: u32 = 0;

/// NVPTX's address spaces, which host code keeps: its back ends treat them all alike.
pub const SHARED: u16 = 3;
pub const CONSTANT: u16 = 4;

/// That of `long16`.
pub const WIDEST_ALIGNMENT: u32 = 128;

pub fn parse<'c>(context: &'c Context, content: &[u8], name: &str) -> Result<Module<'c>> {
    let parsed = context.create_module_from_ir(raw::buffer(content, name));
    parsed.map_err(|error| anyhow!("{}", error.to_string().trim_end().replacen("error: ", "", 1)))
}

pub fn verify(module: &Module) -> Result<()> {
    module
        .verify()
        .map_err(|error| anyhow!("the IR is not valid: {}", error.to_string().trim_end()))
}

pub fn architecture_in(triple: &str) -> &str {
    triple.split('-').next().unwrap_or_default()
}

pub fn architecture(module: &Module) -> String {
    architecture_in(&module.get_triple().as_str().to_string_lossy()).into()
}

pub fn name(function: FunctionValue) -> String {
    function.get_name().to_string_lossy().into()
}

pub fn is_defined(function: FunctionValue) -> bool {
    !function.as_global_value().is_declaration()
}

pub fn is_kernel(function: FunctionValue) -> bool {
    is_defined(function) && matches!(function.get_call_conventions(), PTX_KERNEL | SPIR_KERNEL)
}

pub fn kernels<'c>(module: &Module<'c>) -> Vec<FunctionValue<'c>> {
    module.get_functions().filter(|&function| is_kernel(function)).collect()
}

pub fn instructions<'c>(function: FunctionValue<'c>) -> impl Iterator<Item = InstructionValue<'c>> {
    function.get_basic_block_iter().flat_map(|block| block.get_instructions())
}

pub fn points_into(kind: BasicTypeEnum, space: u16) -> bool {
    matches!(kind, BasicTypeEnum::PointerType(p) if p.get_address_space() == AddressSpace::from(space))
}

pub fn attribute_id(name: &str) -> u32 {
    Attribute::get_named_enum_kind_id(name)
}

/// For a structure that is passed by value, the attribute that holds its type.
pub fn by_value(function: FunctionValue, parameter: u32) -> Option<Attribute> {
    function.get_enum_attribute(AttributeLoc::Param(parameter), attribute_id("byval"))
}

pub fn hide(function: FunctionValue) {
    function.set_linkage(Linkage::Internal);
    function.as_global_value().set_visibility(GlobalVisibility::Default);
}

/// An entry point that takes a kernel's name, and calls the kernel as a plain function.
pub struct Entry<'c> {
    pub function: FunctionValue<'c>,
    pub builder: Builder<'c>,
    kernel: FunctionValue<'c>,
}

impl<'c> Entry<'c> {
    pub fn start(
        context: &'c Context,
        module: &Module<'c>,
        kernel: FunctionValue<'c>,
        parameters: &[BasicMetadataTypeEnum<'c>],
    ) -> Self {
        let name = name(kernel);
        kernel.as_global_value().set_name(&format!("{name}__body"));
        kernel.set_call_conventions(C_CONVENTION);
        hide(kernel);
        let function =
            module.add_function(&name, context.void_type().fn_type(parameters, false), None);
        let settings =
            kernel.attributes(AttributeLoc::Function).into_iter().filter(|each| each.is_string());
        settings.for_each(|setting| function.add_attribute(AttributeLoc::Function, setting));
        // The entry has no debug info, so inlining would lose the kernel's.
        let fixed = kernel.get_enum_attribute(AttributeLoc::Function, attribute_id("optnone"));
        let keep = kernel.get_subprogram().is_some() || fixed.is_some();
        kernel.remove_enum_attribute(AttributeLoc::Function, attribute_id("noinline"));
        kernel.remove_enum_attribute(AttributeLoc::Function, attribute_id("alwaysinline"));
        let inlining = attribute_id(if keep { "noinline" } else { "alwaysinline" });
        kernel.add_attribute(AttributeLoc::Function, context.create_enum_attribute(inlining, 0));
        let builder = context.create_builder();
        builder.position_at_end(context.append_basic_block(function, ""));
        Self { function, builder, kernel }
    }

    pub fn finish(self, arguments: &[BasicMetadataValueEnum<'c>]) -> Result<()> {
        let call = self.builder.build_call(self.kernel, arguments, "")?;
        for place in (0..self.kernel.count_params()).map(AttributeLoc::Param) {
            self.kernel
                .attributes(place)
                .into_iter()
                .for_each(|each| call.add_attribute(place, each));
        }
        self.builder.build_return(None)?;
        Ok(())
    }
}
