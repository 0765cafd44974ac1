//! SPIR-V for Vulkan.

use crate::call::Call;
use crate::failure::Failure;
use crate::steps::{Products, Steps};
use crate::tool::Tool;
use crate::{macros, spirv};
use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_compilers::occ::{DebugInfo, Language, Request, Switch, Version};
use shadercache_model::Word;
use spirv_tools::TargetEnv;

pub(crate) fn build(
    steps: &mut Steps,
    request: &Request,
    version: Version,
) -> Result<Products, Failure> {
    let environment = environment(version);
    let module = compile(steps, request, environment)?;
    spirv::finish(steps, request, module, environment)
}

fn environment(version: Version) -> TargetEnv {
    match version.1 {
        0 => TargetEnv::Vulkan_1_0,
        1 => TargetEnv::Vulkan_1_1,
        2 => TargetEnv::Vulkan_1_2,
        3 => TargetEnv::Vulkan_1_3,
        _ => TargetEnv::Vulkan_1_4,
    }
}

/// The module is not validated yet.
pub(crate) fn compile(
    steps: &mut Steps,
    request: &Request,
    environment: TargetEnv,
) -> Result<Bytes, Failure> {
    match request.language {
        Language::SpirvAssembly => spirv::assemble(steps, request, environment),
        Language::Glsl | Language::Hlsl => steps.front_end(&glslc(request, environment)),
        _ => steps.front_end(&clspv(request, environment)?),
    }
}

fn glslc(request: &Request, environment: TargetEnv) -> Call {
    Call::new(Tool::Glslc)
        .arg(format!("--target-env={environment}"))
        .args(["-x", if request.language == Language::Hlsl { "hlsl" } else { "glsl" }])
        .args(macros::definitions(request))
        .args(request.shader_options.iter().cloned().map(Word::into_spelling))
        .arg(&request.source)
        .output("-o", "module.spv")
}

fn clspv(request: &Request, environment: TargetEnv) -> Result<Call, Failure> {
    let options = &request.kernel_options;
    let foreign = [
        ("-U", options.macros.iter().any(|flag| flag.starts_with_str("-U"))),
        ("-include", !options.includes.is_empty()),
        ("-cl-ext", !options.extensions.is_empty()),
        ("-W", options.warnings.iter().any(|flag| flag != "-Werror")),
    ];
    if let Some((flag, _)) = foreign.iter().find(|(_, given)| *given) {
        return Err(Failure::NotForClspv(flag));
    }
    let standard = options.standard.as_deref().unwrap_or("CL1.2");
    let (major, minor) = environment.spirv_version();
    Ok(Call::new(Tool::Clspv)
        .arg(format!(
            "--cl-std={}",
            standard.strip_suffix("1.0").filter(|s| *s == "CLC++").unwrap_or(standard)
        ))
        .arg(format!("--spv-version={major}.{minor}"))
        // It lowers the generic address space by inlining.
        .args((!standard.starts_with("CL1")).then_some("--inline-entry-points"))
        .args(request.has(Switch::NoDouble).then_some("--fp64=0"))
        .args((options.debug != DebugInfo::None).then_some("-g"))
        .args(options.level.map(|level| format!("-O={level}")))
        .args(macros::definitions(request))
        .args(&options.macros)
        .args(options.folders.iter().map(|folder| [b"-I", folder.as_ref()].concat()))
        .args(&options.switches)
        .args(&options.warnings)
        .arg(&request.source)
        .output("-o", "module.spv"))
}
