//! Picks the tools and the pipeline for a request's target.

use crate::call::StageRunner;
use crate::steps::Steps;
use crate::tool::Tool;
use crate::{air, atomics, native, opencl, vulkan};
use bytes::Bytes;
use shadercache_compilers::occ::{Family, Language, Product, Request, Switch, Target};
use shadercache_model::{OutputFile, Run};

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
        Ok(mut products) => {
            atomics::mark(request, &mut products);
            (0, products.into_iter().map(written).collect())
        }
        Err(failure) => {
            steps.report(failure);
            (1, Vec::new())
        }
    };
    Run { status, stdout: Bytes::new(), stderr: steps.into_log(), files }
}

/// Whether a stored result must not be served, because a fault of the release that built it may
/// have made it wrong. This spares the results that a new version of the pipelines would void.
pub fn is_outdated(request: &Request, stored: &Run) -> bool {
    let content = |product: Product| {
        let file = stored.files.iter().find(|file| file.output == product as u32);
        file.map_or(&[][..], |file| &file.content)
    };
    atomics::is_unchecked(request, content(Product::Binary), content(Product::Strings))
}
