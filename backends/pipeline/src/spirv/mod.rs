//! The stages that all SPIR-V goes through, and a reader for its interface.

mod module;
mod reflect;
mod select;

pub use crate::failure::Malformed;
pub use module::Module;
pub use reflect::{Descriptor, DescriptorKind, EntryPoint};

use crate::call::Call;
use crate::failure::Failure;
use crate::steps::{Products, Steps};
use crate::tool::Tool;
use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_compilers::occ::{Product, Request, Switch};
use shadercache_fubar::Function;
use spirv::Capability;
use spirv_tools::TargetEnv;

pub(crate) fn assemble(
    steps: &mut Steps,
    request: &Request,
    environment: TargetEnv,
) -> Result<Bytes, Failure> {
    let source = steps.read(request.source.as_bstr())?;
    // A disassembly states its version, and may not assemble to a valid module under another.
    let stated = source.lines().take(4).find_map(|line| line.strip_prefix(b"; Version: "));
    let stated =
        stated.and_then(|version| format!("spv{}", version.trim_ascii().as_bstr()).parse().ok());
    let call = Call::new(Tool::SpirvAs)
        .args(["--target-env", &stated.unwrap_or(environment).to_string()])
        .input("source.spvasm", source);
    steps.stage(&call.output("-o", "module.spv")).map(|[module]| module)
}

pub(crate) fn validate(
    steps: &mut Steps,
    module: &Bytes,
    environment: TargetEnv,
) -> Result<(), Failure> {
    // Block layouts are a feature of the device, which the source has already asked for.
    let call = Call::new(Tool::SpirvVal)
        .args(["--target-env", &environment.to_string(), "--scalar-block-layout"])
        .input("module.spv", module.clone());
    steps.stage(&call).map(|[]| ())
}

/// Optimises, strips and validates a module.
pub(crate) fn finish(
    steps: &mut Steps,
    request: &Request,
    mut module: Bytes,
    environment: TargetEnv,
) -> Result<Products, Failure> {
    let strings = Module::parse(&module).map(|module| module.byte_arrays()).unwrap_or_default();
    let strip =
        ["--strip-debug", "--strip-nonsemantic"].into_iter().filter(|_| request.has(Switch::Strip));
    let passes: Vec<&str> = request.spirv_passes.iter().map(String::as_str).chain(strip).collect();
    if !passes.is_empty() {
        let call = Call::new(Tool::SpirvOpt)
            .args([&format!("--target-env={environment}"), "--scalar-block-layout"])
            .args(passes)
            .input("module.spv", module);
        [module] = steps.stage(&call.output("-o", "optimised.spv"))?;
    }
    validate(steps, &module, environment)?;
    if request.has(Switch::NoDouble) && Module::parse(&module)?.has_capability(Capability::Float64)
    {
        return Err(Failure::Double);
    }
    let mut products = vec![
        (Product::Functions, function_list(&module, false)?),
        (Product::Strings, strings.into()),
    ];
    if request.wants_text {
        let call = Call::new(Tool::SpirvDis).input("module.spv", module.clone());
        let [text] = steps.stage(&call.output("-o", "module.spvasm"))?;
        products.push((Product::Text, text));
    }
    products.insert(0, (Product::Binary, module));
    Ok(products)
}

/// For Metal, SPIRV-Cross renames `main`.
pub(crate) fn function_list(module: &[u8], for_metal: bool) -> Result<Bytes, Failure> {
    let mut functions = Module::parse(module)?.functions();
    for function in functions.iter_mut().filter(|function| for_metal && function.name == "main") {
        function.name.push('0');
    }
    Ok(Function::write_list(&functions)?.into())
}
