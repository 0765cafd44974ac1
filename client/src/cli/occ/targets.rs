//! The command line that builds one target of an archive.

use anyhow::{Result, ensure};
use shadercache_compilers::occ::{Args, Backend, Emulation, Family, Language, Switch, Version};
use shadercache_fubar::{Arch, Cuda, Metal, OpenCl, OpenClDevice, Pair, Target, Vulkan};

/// The flags that a target's own fields replace.
const CAPABILITIES: [Switch; 8] = [
    Switch::NoDouble,
    Switch::Atomics64,
    Switch::ExtendedAtomics64,
    Switch::FloatAtomics,
    Switch::SubGroups,
    Switch::Workarounds,
    Switch::Barycentric,
    Switch::MeshShading,
];

/// The targets of a built-in set that a language is built for. Each language gets the back ends
/// that it is written for, whichever tools are installed.
pub fn is_in_set(target: &Target, language: Language) -> bool {
    let family = match target {
        Target::OpenCl(opencl) if opencl.is_spir => Family::Spir,
        Target::OpenCl(_) => Family::OpenCl,
        Target::Cuda(_) => Family::Ptx,
        Target::Metal(_) => Family::Air,
        Target::Host(_) => Family::Host,
        Target::Vulkan(_) => Family::Vulkan,
    };
    match language {
        Language::Glsl | Language::Hlsl | Language::SpirvAssembly => family == Family::Vulkan,
        Language::OpenClC => !matches!(family, Family::Vulkan | Family::Air),
        // SPIR 1.2 has no generic address space.
        Language::OpenClCpp => match target {
            Target::OpenCl(opencl) => opencl.version.0 >= 2,
            _ => matches!(family, Family::Ptx | Family::Host),
        },
        Language::LlvmIr => matches!(family, Family::Ptx | Family::Host),
        _ => language.families().contains(&family),
    }
}

/// Removes the flags that select or describe one target, and returns those that were given.
pub fn take_target_flags(args: &mut Args) -> Vec<String> {
    let given = [
        ("target", args.target.take().is_some()),
        ("sub-target", args.sub_target.take().is_some()),
        ("vulkan-std", args.vulkan_std.take().is_some()),
        ("metal-std", args.metal_std.take().is_some()),
        ("ptx-version", args.ptx_version.take().is_some()),
        ("simd-width", args.simd_width.take().is_some()),
        ("depth-compare", args.depth_compare.take().is_some()),
        ("image-rw", args.image_rw.take().is_some()),
        ("spirv-text", args.spirv_text.take().is_some()),
        ("cuda-sass", args.cuda_sass.take().is_some()),
    ];
    let switches = CAPABILITIES.map(|switch| (switch.name(), args.switches.0.remove(&switch)));
    given
        .into_iter()
        .chain(switches)
        .filter(|(_, given)| *given)
        .map(|(name, _)| format!("--{name}"))
        .collect()
}

/// Puts the flags that hold for a whole archive into the target, where its word states them.
pub fn with_flags(mut target: Target, args: &Args) -> Target {
    let soft_printf = args.switches.has(Switch::SoftPrintf);
    match &mut target {
        Target::Cuda(cuda) => {
            cuda.max_registers = args.cuda_max_registers.unwrap_or(cuda.max_registers)
        }
        Target::Metal(metal) => metal.soft_printf |= soft_printf,
        Target::Vulkan(vulkan) => vulkan.soft_printf |= soft_printf,
        _ => {}
    }
    target
}

pub fn command_line(target: &Target, common: &Args) -> Result<Args> {
    let mut args = common.clone();
    match target {
        Target::OpenCl(opencl) => for_opencl(&mut args, opencl)?,
        Target::Cuda(cuda) => for_cuda(&mut args, cuda)?,
        Target::Metal(metal) => for_metal(&mut args, metal),
        Target::Vulkan(vulkan) => for_vulkan(&mut args, vulkan)?,
        Target::Host(host) => {
            let architecture = if host.arch == Arch::X86 { "x86" } else { "arm" };
            select(&mut args, Backend::Host, &format!("{architecture}-{}", host.tier));
        }
    }
    Ok(args)
}

fn select(args: &mut Args, backend: Backend, sub_target: &str) {
    (args.target, args.sub_target) = (Some(backend), Some(sub_target.into()));
}

fn version(Pair(major, minor): Pair) -> Option<Version> {
    Some(Version(major, minor))
}

fn emulation(in_hardware: bool) -> Option<Emulation> {
    Some(if in_hardware { Emulation::Hw } else { Emulation::Sw })
}

fn for_opencl(args: &mut Args, opencl: &OpenCl) -> Result<()> {
    use OpenClDevice::{AmdCpu, GenericCpu, IntelCpu};
    let device =
        if matches!(opencl.target, GenericCpu | IntelCpu | AmdCpu) { "cpu" } else { "gpu" };
    select(args, if opencl.is_spir { Backend::Spir } else { Backend::Spirv }, device);
    let Pair(major, minor) = opencl.version;
    ensure!(
        matches!((major, minor), (1, 2) | (2, 0..=2) | (3, 0)),
        "OpenCL {major}.{minor} is not supported"
    );
    args.cl_std = version(opencl.version);
    args.image_rw = emulation(opencl.image_read_write_support);
    args.simd_width = Some(opencl.simd_width);
    args.switches.set(Switch::NoDouble, !opencl.double_support);
    args.switches.set(Switch::Atomics64, opencl.basic_64_bit_atomics_support);
    args.switches.set(Switch::ExtendedAtomics64, opencl.extended_64_bit_atomics_support);
    args.switches.set(Switch::SubGroups, opencl.sub_group_support);
    Ok(())
}

fn for_cuda(args: &mut Args, cuda: &Cuda) -> Result<()> {
    let Cuda { sm, ptx, .. } = cuda;
    select(
        args,
        Backend::Ptx,
        &format!("sm_{}{}{}", sm.0, sm.1, if cuda.sm_aa { "a" } else { "" }),
    );
    let stated = u32::from(ptx.0) * 10 + u32::from(ptx.1);
    let sm: shadercache_compilers::occ::Sm =
        args.sub_target.as_deref().unwrap_or_default().parse()?;
    // Raising it, as a single build does, would make the target word untrue.
    ensure!(
        stated >= sm.least_ptx(),
        "{sm} needs PTX {} or later",
        f64::from(sm.least_ptx()) / 10.0
    );
    args.ptx_version = Some(stated);
    args.depth_compare = emulation(cuda.image_depth_compare_support);
    args.cuda_max_registers = Some(cuda.max_registers);
    args.cuda_sass = (!cuda.is_ptx).then(|| "-".into());
    Ok(())
}

fn for_metal(args: &mut Args, metal: &Metal) {
    select(args, Backend::Air, metal.platform.name());
    args.metal_std = version(metal.version);
    args.simd_width = Some(metal.simd_width);
    args.switches.set(Switch::SoftPrintf, metal.soft_printf);
    args.switches.set(Switch::Barycentric, metal.barycentric_coord_support);
    args.switches.set(Switch::MeshShading, metal.mesh_shading_support);
}

fn for_vulkan(args: &mut Args, vulkan: &Vulkan) -> Result<()> {
    select(args, Backend::Spirv, "vulkan");
    args.vulkan_std = version(vulkan.version);
    if args.language()?.is_shader() {
        args.options.push(format!("--target-spv=spv{}.{}", vulkan.spirv.0, vulkan.spirv.1).into());
    }
    args.simd_width = Some(vulkan.simd_width);
    args.switches.set(Switch::NoDouble, !vulkan.double_support);
    args.switches.set(Switch::Atomics64, vulkan.basic_64_bit_atomics_support);
    args.switches.set(Switch::ExtendedAtomics64, vulkan.extended_64_bit_atomics_support);
    args.switches.set(Switch::FloatAtomics, vulkan.basic_32_bit_float_atomics_support);
    args.switches.set(Switch::SoftPrintf, vulkan.soft_printf);
    args.switches.set(Switch::Barycentric, vulkan.barycentric_coord_support);
    args.switches.set(Switch::MeshShading, vulkan.mesh_shading_support);
    Ok(())
}
