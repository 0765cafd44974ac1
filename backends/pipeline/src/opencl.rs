//! SPIR, and SPIR-V for OpenCL.

use crate::call::Call;
use crate::clang;
use crate::failure::Failure;
use crate::spirv::{self, Module};
use crate::steps::{Products, Steps};
use crate::tool::Tool;
use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_compilers::occ::{Language, Product, Request, Version};
use spirv_tools::TargetEnv;

pub(crate) fn spir(steps: &mut Steps, request: &Request) -> Result<Products, Failure> {
    let bitcode = compile(steps, request)?;
    let mut products = vec![(Product::Binary, bitcode.clone())];
    if request.wants_text {
        let call = on_ir(steps, request, "-emit-llvm")?.input("module.bc", bitcode.clone());
        let [text] = steps.stage(&call.output("-o", "module.ll"))?;
        products.push((Product::Text, text));
    }
    if request.wants_spir_functions {
        let call = Call::new(Tool::Worker).input("module.bc", bitcode);
        let [functions] = steps.stage(&call.output("--functions", "functions"))?;
        products.push((Product::Functions, functions));
    }
    Ok(products)
}

pub(crate) fn spirv(steps: &mut Steps, request: &Request) -> Result<Products, Failure> {
    let module = match request.language {
        Language::SpirvAssembly => spirv::assemble(steps, request, TargetEnv::OpenCL_1_2)?,
        _ => translate(steps, request)?,
    };
    // spirv-val's OpenCL environments refuse capabilities that extensions allow.
    let environment = Module::parse(&module)?.universal_environment();
    spirv::finish(steps, request, module, environment)
}

fn translate(steps: &mut Steps, request: &Request) -> Result<Bytes, Failure> {
    let call = Call::new(Tool::LlvmSpirv)
        .args(request.translator.args())
        .input("module.bc", compile(steps, request)?);
    let [translated] = steps.stage(&call.output("-o", "module.spv"))?;
    let translated = Module::parse(&translated)?.with_vector_conditions().unwrap_or(translated);
    let module = Module::parse(&translated)?;
    if request.has_debug_info()
        && let Err(Failure::Tool { .. }) =
            spirv::validate(steps, &translated, module.universal_environment())
    {
        if request.kernel_options.debug == shadercache_compilers::occ::DebugInfo::Full {
            steps.say("llvm-spirv's debug info is not valid, so only the line numbers are kept");
        }
        return Ok(module.without_debug_instructions());
    }
    Ok(translated)
}

fn compile(steps: &mut Steps, request: &Request) -> Result<Bytes, Failure> {
    if request.language == Language::LlvmIr {
        let call = on_ir(steps, request, "-emit-llvm-bc")?.arg(&request.source);
        return steps.front_end(&call.output("-o", "module.bc"));
    }
    let base = spir_clang(steps, request)?;
    clang::compile(steps, request, base, "-emit-llvm-bc")
}

fn on_ir(steps: &mut Steps, request: &Request, emit: &str) -> Result<Call, Failure> {
    Ok(spir_clang(steps, request)?.args(["-x", "ir", "-disable-llvm-passes", emit]))
}

fn spir_clang(steps: &mut Steps, request: &Request) -> Result<Call, Failure> {
    let about = steps.stage_text(&Call::new(Tool::SpirClang).args(["-cc1", "-version"]))?;
    let number = about.split_str("LLVM version ").nth(1).unwrap_or_default();
    let release = number.splitn_str(3, ".").take(2).collect::<Vec<_>>().join(&b'.');
    // Drivers that read SPIR, and the translator of these releases, need typed pointers.
    let typed = matches!(release.to_str_lossy().parse(), Ok(Version(15 | 16, _)));
    let architecture = if request.kernel_options.narrow { "spir" } else { "spir64" };
    let call = clang::cc1(Tool::SpirClang, &format!("{architecture}-unknown-unknown"));
    Ok(call.args(typed.then_some("-no-opaque-pointers")))
}
