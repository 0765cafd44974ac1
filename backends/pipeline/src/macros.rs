//! The macros that tell a source about its target, under libfloor's names.

use shadercache_compilers::occ::{
    Architecture, Device, Family, Request, Switch, Target, Tier, Version,
};

/// `-D` flags.
#[derive(Default)]
struct Macros(Vec<String>);

impl Macros {
    fn define(&mut self, name: &str, value: impl std::fmt::Display) {
        self.0.push(format!("-DFLOOR_{name}={value}"));
    }

    /// Also as a name that holds the value, for `#ifdef`.
    fn info(&mut self, name: &str, value: impl Into<u32>) {
        let value = value.into();
        self.define(&format!("COMPUTE_INFO_{name}"), value);
        self.define(&format!("COMPUTE_INFO_{name}_{value}"), 1);
    }

    fn marks(&mut self, names: &[&str]) {
        names.iter().for_each(|name| self.define(&format!("COMPUTE_{name}"), 1));
    }

    fn version(&mut self, api: &str, Version(major, minor): Version) {
        self.define(&format!("COMPUTE_{api}_MAJOR"), major);
        self.define(&format!("COMPUTE_{api}_MINOR"), minor);
    }
}

/// What the device can do: by the flags, or because every device of the target can.
pub(crate) fn supports(request: &Request, capability: Switch) -> bool {
    use Family::{Air, Host, Ptx, Vulkan};
    let always: &[Family] = match capability {
        Switch::Atomics64 | Switch::ExtendedAtomics64 => &[Ptx, Host],
        Switch::FloatAtomics => &[Ptx, Air],
        Switch::SubGroups => &[Ptx, Air, Vulkan],
        _ => &[],
    };
    request.has(capability) || always.contains(&request.target.family())
}

pub(crate) fn definitions(request: &Request) -> Vec<String> {
    let mut macros = Macros::default();
    describe_target(&mut macros, request);
    for (name, capability) in [
        ("HAS_64_BIT_ATOMICS", Switch::Atomics64),
        ("HAS_NATIVE_EXTENDED_64_BIT_ATOMICS", Switch::ExtendedAtomics64),
        ("HAS_32_BIT_FLOAT_ATOMICS", Switch::FloatAtomics),
        ("HAS_SUB_GROUPS", Switch::SubGroups),
        ("HAS_BARYCENTRIC_COORD", Switch::Barycentric),
        ("HAS_MESH_SHADING", Switch::MeshShading),
    ] {
        macros.info(name, supports(request, capability));
    }
    macros.info("HAS_IMAGE_READ_WRITE_SUPPORT", request.read_write_images);
    macros.info("HAS_IMAGE_DEPTH_COMPARE_SUPPORT", request.depth_compare);
    let width = simd_width(request);
    macros.info("SIMD_WIDTH", width);
    macros.define("COMPUTE_INFO_SIMD_WIDTH_MIN", width);
    macros.define("COMPUTE_INFO_SIMD_WIDTH_MAX", width);
    let assert = u8::from(request.has(Switch::Assert));
    macros.define("ASSERT", assert);
    macros.define(&format!("ASSERT_{assert}"), 1);
    let marked = [
        ("NO_DOUBLE", request.has(Switch::NoDouble) || request.target.family() == Family::Air),
        ("PARAM_WORKAROUND", request.has(Switch::Workarounds)),
        ("HAS_SOFT_PRINTF", request.has(Switch::SoftPrintf)),
    ];
    marked.iter().filter(|(_, on)| *on).for_each(|(name, _)| macros.marks(&[name]));
    macros.0
}

fn describe_target(macros: &mut Macros, request: &Request) {
    match request.target {
        Target::Spir(_) => macros.marks(&["OPENCL", "SPIR"]),
        Target::OpenCl(_) => macros.marks(&["OPENCL", "SPIRV"]),
        Target::Host(_) => macros.marks(&["HOST", "HOST_DEVICE"]),
        Target::Vulkan(version) => {
            macros.marks(&["VULKAN", "SPIRV"]);
            macros.version("VULKAN", version);
        }
        Target::Air(_, version) => {
            macros.marks(&["METAL"]);
            macros.version("METAL", version);
        }
        Target::Ptx(sm, version) => {
            macros.marks(&["CUDA"]);
            macros.define("COMPUTE_INFO_CUDA_SM", sm.number);
            macros.define("COMPUTE_INFO_CUDA_PTX", version);
            macros.info("CUDA_SM_AA", sm.specific);
        }
    }
    if let Some(version) = request.opencl {
        macros.version("OPENCL", version);
    }
    let cpu = matches!(
        request.target,
        Target::Host(_) | Target::Spir(Device::Cpu) | Target::OpenCl(Device::Cpu)
    );
    let kind = if cpu { "CPU" } else { "GPU" };
    macros.define("COMPUTE_INFO_TYPE", kind);
    macros.define(&format!("COMPUTE_INFO_TYPE_{kind}"), 1);
    macros.info("HAS_FMA", !cpu);
}

fn simd_width(request: &Request) -> u8 {
    match request.target {
        Target::Ptx(..) => 32,
        Target::Host(Tier(Architecture::X86, 4..)) => 16,
        Target::Host(Tier(Architecture::X86, 2..)) => 8,
        Target::Host(_) => 4,
        _ => request.simd_width,
    }
}
