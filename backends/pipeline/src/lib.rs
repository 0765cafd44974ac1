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
mod builtins;
mod call;
mod clang;
pub mod harness;
mod macros;
mod native;
mod opencl;
pub mod spirv;
mod steps;
mod tool;
mod vulkan;

pub use call::{Call, Fault, Input, SCRATCH, StageRunner, scratch};
pub use tool::{NVDISASM_FOLDER, Tool};

use bytes::Bytes;
use shadercache_compilers::occ::{Family, Language, Product, Request, Switch, Target};
use shadercache_model::Digest;
use shadercache_model::{OutputFile, Run};
use steps::Steps;

/// The setting that names tools, as `NAME=PATH` pairs.
pub const TOOLS_SETTING: &str = "SHADERCACHE_TOOLS";

type Products = Vec<(Product, Bytes)>;

/// The version of the pipelines, which enters the key of every occ build and harness build.
///
/// Replace it with any new value when an equal request with equal tools would give another result:
/// other arguments for a tool, another built-in library, other handling of an output. All those
/// entries then miss, so say it in the changelog.
pub fn recipe_digest() -> Digest {
    Digest(
        *b"\xe4\xb8\xdd\x0b\x1e\x79\x43\x30\xaf\x10\x94\x08\xc0\xb4\x48\x23\
           \xf0\xf7\x3c\x58\x2e\x7f\x77\xa7\x08\x5a\x47\x99\x06\xa2\x88\xf3",
    )
}

/// Every tool that [`build`] may use for the request.
pub fn tools(request: &Request) -> Vec<Tool> {
    use Family::{Air, Host, OpenCl, Ptx, Spir, Vulkan};
    let mut tools = match (request.language, request.target.family()) {
        (Language::Glsl | Language::Hlsl, _) => vec![Tool::Glslc],
        (Language::SpirvAssembly, _) => vec![Tool::SpirvAs],
        (_, Vulkan) => vec![Tool::Clspv],
        (_, Spir) => vec![Tool::SpirClang],
        (_, OpenCl) => vec![Tool::SpirClang, Tool::LlvmSpirv],
        (_, Ptx | Host) => vec![Tool::Worker, Tool::Clang, Tool::Libclc],
        (_, Air) => vec![],
    };
    let spirv = matches!(request.target.family(), Vulkan | OpenCl);
    let crosses = request.target.family() == Air && request.language != Language::Metal;
    let further = [
        (Tool::SpirvVal, spirv || crosses),
        (Tool::SpirvOpt, !request.spirv_passes.is_empty() || request.has(Switch::Strip)),
        (Tool::SpirvDis, spirv && request.wants_text),
        (Tool::SpirvCross, crosses),
        (Tool::Metal, request.target.family() == Air),
        (Tool::Worker, request.wants_spir_functions),
        (Tool::Ptxas, request.wants_sass),
        (Tool::Cuobjdump, request.wants_sass),
    ];
    tools.extend(further.into_iter().filter_map(|(tool, needed)| needed.then_some(tool)));
    tools
}

/// Builds a request. Its files are numbered as [`Product`]s; a failed run has none.
pub fn build(request: &Request, runner: &dyn StageRunner) -> Run {
    let mut steps = Steps::new(runner);
    let products = match request.target {
        Target::Vulkan(version) => vulkan::build(&mut steps, request, version),
        Target::Spir(_) => opencl::spir(&mut steps, request),
        Target::OpenCl(_) => opencl::spirv(&mut steps, request),
        Target::Ptx(sm, version) => native::ptx(&mut steps, request, sm, version),
        Target::Host(tier) => native::host(&mut steps, request, tier),
        Target::Air(platform, version) => air::build(&mut steps, request, platform, version),
    };
    let written = |(product, content)| OutputFile {
        output: product as u32,
        content,
        ..OutputFile::default()
    };
    let (status, files) = match products {
        Ok(products) => (0, products.into_iter().map(written).collect()),
        Err(failure) => {
            steps.report(failure);
            (1, Vec::new())
        }
    };
    Run { status, stdout: Bytes::new(), stderr: steps.into_log(), files }
}
