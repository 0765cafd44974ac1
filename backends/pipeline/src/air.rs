//! Metal libraries, which only Apple's compiler can make.

use crate::call::Call;
use crate::failure::Failure;
use crate::steps::{Products, Steps};
use crate::tool::Tool;
use crate::{macros, spirv, vulkan};
use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_compilers::occ::{Language, Platform, Product, Request, Switch, Version};
use spirv_tools::TargetEnv;

/// Releases of SPIRV-Cross that are still in use do not read SPIR-V 1.6.
const CROSSING: TargetEnv = TargetEnv::Vulkan_1_2;

pub(crate) fn build(
    steps: &mut Steps,
    request: &Request,
    platform: Platform,
    version: Version,
) -> Result<Products, Failure> {
    let debug = ["-gline-tables-only", "-frecord-sources"];
    let metal = Call::new(Tool::Metal)
        .args([format!("-std=metal{version}"), format!("--target={}", triple(platform, version))])
        .args(debug.iter().filter(|_| request.has_debug_info()))
        .args(["-x", "metal"]);
    let mut products = Products::new();
    let closed = match request.language {
        Language::Metal if request.has(Switch::Condense) && request.has_debug_info() => {
            let comments = request.has(Switch::KeepComments).then_some("-C");
            let call = on_source(metal.clone().args(["-E", "-P"]).args(comments), request);
            Some(steps.front_end(&call.output("-o", "source.metal"))?)
        }
        Language::Metal => None,
        _ => {
            let module = vulkan::compile(steps, request, CROSSING)?;
            spirv::validate(steps, &module, CROSSING)?;
            products.push((Product::Functions, spirv::function_list(&module, true)?));
            Some(cross(steps, module, platform, version)?)
        }
    };
    let level = request.kernel_options.level.map(|level| format!("-O{level}"));
    let metal = metal.args(level);
    let mut run = |flags: &[&str], name| match &closed {
        Some(source) => {
            let call = metal.clone().args(flags).input("source.metal", source.clone());
            steps.stage(&call.output("-o", name)).map(|[output]| output)
        }
        None => steps.front_end(&on_source(metal.clone().args(flags), request).output("-o", name)),
    };
    let library = run(&[], "library.metallib")?;
    if !library.starts_with_str("MTLB") {
        return Err(Failure::NotMetalLibrary);
    }
    products.push((Product::Binary, library));
    if request.wants_text {
        products.push((Product::Text, run(&["-S"], "library.ll")?));
    }
    Ok(products)
}

fn on_source(metal: Call, request: &Request) -> Call {
    crate::clang::with_user_options(metal.args(macros::definitions(request)), request)
        .args(request.kernel_options.switches.iter().filter(|switch| **switch != "-w"))
        .arg(&request.source)
}

fn cross(
    steps: &mut Steps,
    module: Bytes,
    platform: Platform,
    version: Version,
) -> Result<Bytes, Failure> {
    let call = Call::new(Tool::SpirvCross)
        .input("module.spv", module)
        .args(["--msl", "--msl-version", &format!("{}{:02}00", version.0, version.1)])
        .args((platform != Platform::MacOs).then_some("--msl-ios"))
        .output("--output", "source.metal");
    steps.stage(&call).map(|[source]| source)
}

/// With the first release of the system that has the language version.
fn triple(platform: Platform, Version(major, minor): Version) -> String {
    let release = |first_for_metal_3: u8| match major {
        3 => first_for_metal_3 + minor,
        _ => 26 + minor,
    };
    let (system, release, suffix) = match platform {
        Platform::MacOs => ("macosx", release(13), ""),
        Platform::Ios => ("ios", release(16), ""),
        Platform::IosSimulator => ("ios", release(16), "-simulator"),
        Platform::VisionOs => ("xros", release(0), ""),
        Platform::VisionOsSimulator => ("xros", release(0), "-simulator"),
    };
    format!("air64-apple-{system}{release}.0.0{suffix}")
}
