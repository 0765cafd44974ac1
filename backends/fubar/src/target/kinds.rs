//! The kinds of target, with the fields of each.

use super::field::{self, Pair, choices};

choices!(Backend {
    OpenCl = "OpenCL", Cuda = "CUDA", Metal = "Metal", Host = "Host", Vulkan = "Vulkan",
});
choices!(OpenClDevice {
    Generic = "generic", GenericCpu = "generic_cpu", GenericGpu = "generic_gpu",
    IntelCpu = "intel_cpu", IntelGpu = "intel_gpu", AmdCpu = "amd_cpu", AmdGpu = "amd_gpu",
});
choices!(MetalPlatform {
    MacOs = "macos", Ios = "ios", VisionOs = "visionos", IosSimulator = "ios_simulator",
    VisionOsSimulator = "visionos_simulator",
});
choices!(MetalDevice { Generic = "generic", Apple = "apple", Amd = "amd", Intel = "intel" });
choices!(VulkanDevice { Generic = "generic", Nvidia = "nvidia", Amd = "amd", Intel = "intel" });
choices!(Arch { X86 = "x86", Arm = "ARM" });

/// In all of them, a SIMD width of 0 means any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    OpenCl(OpenCl),
    Cuda(Cuda),
    Metal(Metal),
    Host(Host),
    Vulkan(Vulkan),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct OpenCl {
    pub version: Pair,
    /// Otherwise SPIR-V.
    pub is_spir: bool,
    pub target: OpenClDevice,
    pub image_depth_support: bool,
    pub image_msaa_support: bool,
    pub image_mipmap_support: bool,
    pub image_mipmap_write_support: bool,
    pub image_read_write_support: bool,
    pub double_support: bool,
    pub basic_64_bit_atomics_support: bool,
    pub extended_64_bit_atomics_support: bool,
    pub sub_group_support: bool,
    pub simd_width: u8,
    pub sub_group_ballot_support: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cuda {
    pub sm: Pair,
    /// The `a` of `sm_90a`.
    pub sm_aa: bool,
    pub ptx: Pair,
    /// Otherwise a CUBIN.
    pub is_ptx: bool,
    pub image_depth_compare_support: bool,
    /// 0 is no limit.
    pub max_registers: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Metal {
    pub version: Pair,
    pub platform: MetalPlatform,
    pub target: MetalDevice,
    pub simd_width: u8,
    pub soft_printf: bool,
    pub barycentric_coord_support: bool,
    pub mesh_shading_support: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Host {
    pub arch: Arch,
    /// From 1 to [`Arch::tiers`].
    pub tier: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Vulkan {
    pub version: Pair,
    pub spirv: Pair,
    pub target: VulkanDevice,
    pub double_support: bool,
    pub basic_64_bit_atomics_support: bool,
    pub extended_64_bit_atomics_support: bool,
    pub soft_printf: bool,
    pub basic_32_bit_float_atomics_support: bool,
    pub primitive_id_support: bool,
    pub barycentric_coord_support: bool,
    pub tessellation_support: bool,
    pub simd_width: u8,
    /// 0 stands for libfloor's default, 16, in the versions that have the field.
    pub max_mip_levels: u8,
    pub subgroup_uniform_cf_support: bool,
    pub low_iub_count: bool,
    pub low_desc_set_count: bool,
    pub untyped_pointers_support: bool,
    pub mesh_shading_support: bool,
}

impl Arch {
    pub fn tiers(self) -> u8 {
        match self {
            Self::X86 => 5,
            Self::Arm => 7,
        }
    }
}

impl Target {
    pub fn backend(&self) -> Backend {
        match self {
            Self::OpenCl(_) => Backend::OpenCl,
            Self::Cuda(_) => Backend::Cuda,
            Self::Metal(_) => Backend::Metal,
            Self::Host(_) => Backend::Host,
            Self::Vulkan(_) => Backend::Vulkan,
        }
    }

    pub(super) fn blank(backend: Backend) -> Self {
        match backend {
            Backend::OpenCl => Self::OpenCl(OpenCl::default()),
            Backend::Cuda => Self::Cuda(Cuda::default()),
            Backend::Metal => Self::Metal(Metal::default()),
            Backend::Host => Self::Host(Host::default()),
            Backend::Vulkan => Self::Vulkan(Vulkan::default()),
        }
    }
}
