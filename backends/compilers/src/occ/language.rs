//! Source languages, and the targets that each can reach.

use bstr::{BStr, ByteSlice};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Language {
    Glsl,
    Hlsl,
    #[value(name = "spvasm")]
    SpirvAssembly,
    #[value(name = "cl", alias = "opencl")]
    OpenClC,
    #[value(name = "clcpp", alias = "clc++")]
    OpenClCpp,
    #[value(alias = "cu")]
    Cuda,
    #[value(name = "llvm", alias = "ir")]
    LlvmIr,
    Metal,
    /// libfloor's C++ dialect, which only a real occ compiles.
    #[value(hide = true)]
    Libfloor,
}

/// A target without its details.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Spir,
    OpenCl,
    Vulkan,
    Ptx,
    Air,
    Host,
}

/// The shader stages, as glslc and file extensions name them.
pub const STAGES: [&str; 14] = [
    "vert", "frag", "comp", "geom", "tesc", "tese", "task", "mesh", "rgen", "rint", "rahit",
    "rchit", "rmiss", "rcall",
];

/// The extensions of a path in lower case, the last one first.
fn extensions(path: &BStr) -> impl Iterator<Item = Vec<u8>> {
    let name = shadercache_model::file_name(path);
    let count = name.split_str(".").count() - 1;
    name.rsplit_str(".").take(count).map(<[u8]>::to_ascii_lowercase)
}

/// The stage in a name such as `a.frag` or `a.frag.hlsl`.
pub fn stage_of(path: &BStr) -> Option<&'static str> {
    let stage = |extension: Vec<u8>| STAGES.into_iter().find(|s| s.as_bytes() == extension);
    extensions(path).take(2).find_map(stage)
}

impl Language {
    pub fn of(path: &BStr) -> Option<Self> {
        let extension = extensions(path).next()?;
        Some(match extension.to_str().ok()? {
            "glsl" => Self::Glsl,
            stage if STAGES.contains(&stage) => Self::Glsl,
            "hlsl" => Self::Hlsl,
            "spvasm" => Self::SpirvAssembly,
            "cl" | "ocl" => Self::OpenClC,
            "clcpp" => Self::OpenClCpp,
            "cu" => Self::Cuda,
            "ll" | "bc" => Self::LlvmIr,
            "metal" => Self::Metal,
            "cpp" | "cc" | "cxx" | "hpp" => Self::Libfloor,
            _ => return None,
        })
    }

    /// The first is the default.
    pub fn families(self) -> &'static [Family] {
        use Family::{Air, Host, OpenCl, Ptx, Spir, Vulkan};
        match self {
            Self::Glsl | Self::Hlsl => &[Vulkan, Air],
            Self::SpirvAssembly => &[Vulkan, OpenCl, Air],
            Self::OpenClC | Self::OpenClCpp => &[Spir, OpenCl, Ptx, Host, Vulkan],
            Self::LlvmIr => &[Spir, OpenCl, Ptx, Host],
            Self::Cuda => &[Ptx],
            Self::Metal => &[Air],
            Self::Libfloor => &[],
        }
    }

    pub fn is_opencl(self) -> bool {
        matches!(self, Self::OpenClC | Self::OpenClCpp)
    }

    /// Whether glslc compiles it.
    pub fn is_shader(self) -> bool {
        matches!(self, Self::Glsl | Self::Hlsl)
    }

    pub fn has_preprocessor(self) -> bool {
        !matches!(self, Self::SpirvAssembly | Self::LlvmIr)
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Glsl => "GLSL",
            Self::Hlsl => "HLSL",
            Self::SpirvAssembly => "SPIR-V assembly",
            Self::OpenClC => "OpenCL C",
            Self::OpenClCpp => "C++ for OpenCL",
            Self::Cuda => "CUDA",
            Self::LlvmIr => "LLVM IR",
            Self::Metal => "Metal",
            Self::Libfloor => "libfloor C++",
        })
    }
}

impl Family {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Spir => "bc",
            Self::OpenCl | Self::Vulkan => "spv",
            Self::Ptx => "ptx",
            Self::Air => "metallib",
            Self::Host => "o",
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Spir => "spir",
            Self::OpenCl => "spirv (opencl)",
            Self::Vulkan => "spirv (vulkan)",
            Self::Ptx => "ptx",
            Self::Air => "air",
            Self::Host => "host",
        })
    }
}
