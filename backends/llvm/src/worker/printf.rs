//! OpenCL's `printf` prints vectors, and those of C and CUDA do not. So `%v2d` becomes `%d,%d`.

use super::{ir, raw};
use anyhow::{Context as _, Result, ensure};
use inkwell::builder::Builder;
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::values::{
    BasicMetadataValueEnum, BasicValue, BasicValueEnum, CallSiteValue, FunctionValue,
    InstructionValue,
};

const CONVERSIONS: &[u8] = b"diouxXfFeEgGaAcsp%";

pub fn expand_vectors<'c>(context: &'c Context, module: &Module<'c>) -> Result<()> {
    let Some(printf) = module.get_function("printf") else { return Ok(()) };
    let prints_vector = |&call: &InstructionValue<'c>| {
        let callee = CallSiteValue::try_from(call).ok().and_then(|it| it.get_called_fn_value());
        callee == Some(printf) && operands(call).iter().any(|value| value.is_vector_value())
    };
    let all = module.get_functions().flat_map(ir::instructions);
    let calls: Vec<_> = all.filter(prints_vector).collect();
    calls.into_iter().try_for_each(|call| expand(context, module, printf, call))
}

/// Without the last one, which is the function.
fn operands(call: InstructionValue) -> Vec<BasicValueEnum> {
    let arguments = 0..call.get_num_operands() - 1;
    arguments.filter_map(|index| call.get_operand(index)?.value()).collect()
}

fn expand<'c>(
    context: &'c Context,
    module: &Module<'c>,
    printf: FunctionValue<'c>,
    call: InstructionValue<'c>,
) -> Result<()> {
    let mut given = operands(call).into_iter();
    let address = given.next();
    let variable = module.get_globals().find(|each| Some(each.as_basic_value_enum()) == address);
    let literal = variable.and_then(|it| Some((it, raw::string(it.get_initializer()?)?)));
    let (variable, mut rest) = literal.context("printf of a vector needs a literal format")?;
    let builder = context.create_builder();
    builder.position_before(&call);
    let mut format = Vec::new();
    let mut arguments = Vec::new();
    while let Some((text, specifier, after)) = next_specifier(rest) {
        rest = after;
        format.extend(text);
        let value = if specifier.ends_with(b"%") { None } else { given.next() };
        let Some(BasicValueEnum::VectorValue(vector)) = value else {
            format.extend(specifier);
            arguments.extend(value.map(BasicMetadataValueEnum::from));
            continue;
        };
        let size = vector.get_type().get_size();
        let (layout, conversion) = scalar_parts(specifier, size)?;
        for index in 0..size {
            let position = context.i32_type().const_int(index.into(), false);
            let element = builder.build_extract_element(vector, position, "")?;
            let (value, length) = promote(context, &builder, element, conversion)?;
            format.extend((index > 0).then_some(b','));
            format.extend([layout, length.as_bytes(), &[conversion]].concat());
            arguments.push(value);
        }
    }
    format.extend(rest);

    let text = context.const_string(&format, false);
    let space = variable.as_pointer_value().get_type().get_address_space();
    let expanded = module.add_global(text.get_type(), Some(space), ".format");
    expanded.set_initializer(&text);
    expanded.set_constant(true);
    expanded.set_linkage(Linkage::Private);
    arguments.insert(0, expanded.as_pointer_value().into());
    let status = builder.build_call(printf, &arguments, "")?.try_as_basic_value().basic();
    let replacement = status.and_then(|status| status.as_instruction_value());
    call.replace_all_uses_with(&replacement.context("printf is declared without a result")?);
    call.erase_from_basic_block();
    Ok(())
}

/// Splits a format before and after its first specifier.
fn next_specifier(format: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let (text, rest) = format.split_at(format.iter().position(|&byte| byte == b'%')?);
    let last = rest[1..].iter().position(|byte| CONVERSIONS.contains(byte))? + 1;
    Some((text, &rest[..=last], &rest[last + 1..]))
}

/// Of `%5.1v4hlf`, these are `%5.1` and `f`.
fn scalar_parts(specifier: &[u8], size: u32) -> Result<(&[u8], u8)> {
    let layout = specifier.split(|&byte| byte == b'v').next().unwrap_or_default();
    ensure!(
        specifier[layout.len()..].starts_with(format!("v{size}").as_bytes()),
        "printf is given a vector of {size} for {}",
        specifier.escape_ascii()
    );
    Ok((layout, specifier[specifier.len() - 1]))
}

/// Widens an element as C does a variadic argument. Also returns the length modifier that fits.
fn promote<'c>(
    context: &'c Context,
    builder: &Builder<'c>,
    element: BasicValueEnum<'c>,
    conversion: u8,
) -> Result<(BasicMetadataValueEnum<'c>, &'static str)> {
    Ok(match element {
        BasicValueEnum::FloatValue(value) => {
            (builder.build_float_cast(value, context.f64_type(), "")?.into(), "")
        }
        BasicValueEnum::IntValue(value) if value.get_type().get_bit_width() <= 32 => {
            let is_signed = b"di".contains(&conversion);
            (builder.build_int_cast_sign_flag(value, context.i32_type(), is_signed, "")?.into(), "")
        }
        wide => (wide.into(), "l"),
    })
}
