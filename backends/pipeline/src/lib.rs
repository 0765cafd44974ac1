//! The stages that build each of occ's targets.
//!
//! ```text
//! GLSL, HLSL ── glslc ────┬─ spirv-opt ─ spirv-val ─ Vulkan SPIR-V ─ spirv-cross ─ metal ─ air
//! assembly ──── spirv-as ─┤
//!             ┌ clspv ────┘
//! OpenCL ─────┼ clang 15 ─ SPIR ─ llvm-spirv ─ spirv-val ─ OpenCL SPIR-V
//! CUDA ───────┴ clang 22 ─ shadercache-llvm, with libclc ─ host object, or PTX ─ ptxas
//! ```
//!
//! Nothing here starts a program or opens a file: a [`StageRunner`] does. Only a front end sees the
//! user's files. Every later stage is closed, so it is cached under its inputs.

mod air;
mod atomics;
mod bitcode;
mod builtins;
mod call;
mod clang;
mod dialect;
mod failure;
pub mod harness;
mod macros;
mod native;
mod opencl;
pub mod spirv;
mod steps;
mod targets;
mod tool;
mod vulkan;

pub use call::{Call, Fault, Input, SCRATCH, StageRunner, scratch};
pub use targets::{build, is_outdated, tools};
pub use tool::{NVDISASM_FOLDER, TOOLS_SETTING, Tool};

/// The version of the pipelines, which enters the key of every occ build and harness build.
///
/// Replace it with any new value when an equal request with equal tools would give another result:
/// other arguments for a tool, another built-in library, other handling of an output. All those
/// entries then miss, so say it in the changelog.
pub const VERSION: &[u8] = b"\xe4\xb8\xdd\x0b\x1e\x79\x43\x30\xaf\x10\x94\x08\xc0\xb4\x48\x23\
    \xf0\xf7\x3c\x58\x2e\x7f\x77\xa7\x08\x5a\x47\x99\x06\xa2\x88\xf3";
