//! How a batch spells a job on occ's command line, ours or libfloor's.

use super::language::{Family, Language};
use crate::compilers::glslc;
use shadercache_model::{BatchError, BatchSyntax, FileSyntax, ShaderMakeSyntax};
use shadercache_model::{TargetRequest, TargetSyntax};

pub const BATCH_SYNTAX: BatchSyntax = BatchSyntax {
    entry: Some("-fentry-point="),
    stage: Some("--stage"),
    files: FileSyntax::BeforeOptions { source: "--src", output: "--out" },
    has_preprocessor: true,
    target,
    shadermake: Some(ShaderMakeSyntax {
        default_target: None,
        translate: |job| {
            let mut translated = glslc::shadermake(job)?;
            translated.flags.insert(0, "--".into());
            Ok(translated)
        },
    }),
};

/// A target is written `TARGET` or `TARGET:SUB_TARGET`.
fn target(target: &TargetRequest) -> Result<TargetSyntax, BatchError> {
    let parts: Vec<_> = target.name.iter().flat_map(|name| name.splitn(2, ':')).collect();
    let by_language = || Language::of(target.source.into())?.families().first().copied();
    let extension = match parts.first().copied() {
        None => by_language().unwrap_or(Family::Vulkan).extension(),
        Some("spirv") => Family::Vulkan.extension(),
        Some("spir") => Family::Spir.extension(),
        Some("air") => Family::Air.extension(),
        Some("host") => Family::Host.extension(),
        Some(other) => other,
    };
    let flags = ["--target", "--sub-target"].into_iter().zip(parts).flat_map(<[&str; 2]>::from);
    Ok(TargetSyntax::new(flags, extension))
}
