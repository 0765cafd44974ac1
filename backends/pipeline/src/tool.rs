//! The programs and libraries that pipelines use.

use shadercache_compilers::compilers::clang_search;
use shadercache_model::Compiler;
use shadercache_model::{ForkServer, PersistentWorker, PortableRules, Samples};

macro_rules! tools {
    ($($variant:ident $name:literal [$($file:literal),*], $purpose:literal, $remedy:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Tool { $($variant),* }

        impl Tool {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// As messages and the settings name it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// Where it is looked for unless the settings say: names on PATH, or absolute paths.
            pub fn candidates(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &[$($file),*]),* }
            }

            pub fn purpose(self) -> &'static str {
                match self { $(Self::$variant => $purpose),* }
            }

            /// Where to get it.
            pub fn remedy(self) -> &'static str {
                match self { $(Self::$variant => $remedy),* }
            }
        }
    };
}

tools! {
    Glslc "glslc" ["glslc"], "GLSL and HLSL", "the package glslc, or the Vulkan SDK";
    SpirvVal "spirv-val" ["spirv-val"], "all SPIR-V", "the package spirv-tools";
    SpirvOpt "spirv-opt" ["spirv-opt"], "optimising and stripping SPIR-V", "the package spirv-tools";
    SpirvAs "spirv-as" ["spirv-as"], "SPIR-V assembly", "the package spirv-tools";
    SpirvDis "spirv-dis" ["spirv-dis"], "SPIR-V as text", "the package spirv-tools";
    SpirClang "spir-clang" ["clang-15"], "SPIR, and SPIR-V for OpenCL", "the package clang-15";
    LlvmSpirv "llvm-spirv" ["llvm-spirv-15"], "SPIR-V for OpenCL", "the package llvm-spirv-15";
    Clang "clang" ["clang-22"], "PTX and host objects", "the package clang-22";
    Libclc "libclc" ["/usr/lib/clc/nvptx64--.bc", "/usr/share/clc/nvptx64--.bc"],
        "the built-in functions of PTX and host objects", "the package libclc-22";
    Worker "shadercache-llvm" ["shadercache-llvm"], "PTX and host objects",
        "shadercache itself, when it is built with the package llvm-22-dev installed";
    Ptxas "ptxas" ["ptxas"], "--cuda-sass", "the CUDA toolkit (see --cuda-sdk)";
    Cuobjdump "cuobjdump" ["cuobjdump"], "--cuda-sass", "the CUDA toolkit (see --cuda-sdk)";
    Nvdisasm "nvdisasm" ["nvdisasm"], "--cuda-sass", "the CUDA toolkit (see --cuda-sdk)";
    SpirvCross "spirv-cross" ["spirv-cross"], "air from GLSL and HLSL", "the package spirv-cross";
    Metal "metal" ["metal"], "air", "Apple's Metal developer tools";
    Clspv "clspv" ["clspv"], "OpenCL C for Vulkan (for OpenCL, add --sub-target opencl)",
        "Google's clspv project";
}

impl Tool {
    pub fn is_program(self) -> bool {
        self != Self::Libclc
    }

    /// How it is identified and kept alive.
    pub fn compiler(self) -> &'static Compiler {
        match self {
            Self::Clang | Self::SpirClang => &CLANG,
            Self::Worker => &WORKER,
            Self::Cuobjdump => &CUOBJDUMP,
            other => shadercache_compilers::named(other.name()).unwrap_or(&OTHER),
        }
    }
}

/// The setting that names tools, as `NAME=PATH` pairs.
pub const TOOLS_SETTING: &str = "SHADERCACHE_TOOLS";

/// cuobjdump starts nvdisasm, which it looks for in this folder.
pub const NVDISASM_FOLDER: &str = "NVDISASM_PATH";

static OTHER: Compiler = Compiler { names: &["tool"], ..Compiler::CAUTIOUS };

static CUOBJDUMP: Compiler =
    Compiler { names: &["cuobjdump"], variables: &[NVDISASM_FOLDER], ..Compiler::CAUTIOUS };

/// The probe reads OpenCL's headers, which makes them parts of the tool.
static CLANG: Compiler = Compiler {
    names: &["clang -cc1"],
    probe: &[
        "-cc1",
        "-triple",
        "spir64",
        "-nostdsysteminc",
        "-finclude-default-header",
        "-Eonly",
        "-x",
        "cl",
        "-",
    ],
    fork_server: Some(ForkServer {
        late_libraries: &[],
        start_args: &[],
        samples: Samples {
            files: &[("k.cl", b"#warning mind\nkernel void k(global int *o) { *o *= 3; }\n")],
            lines: &[&["-cc1", "-triple", "spir64", "-emit-llvm-bc", "k.cl", "-o", "k.bc"]],
        },
    }),
    portable: Some(clang_search::FRONT_END),
    ..Compiler::CAUTIOUS
};

/// Loading LLVM takes longer than most kernels do. A fork for each job keeps them apart.
static WORKER: Compiler = Compiler {
    names: &["shadercache-llvm"],
    persistent: PersistentWorker::forked(
        &[(
            "check.ll",
            b"define ptx_kernel void @k(ptr %p) {\n store i32 1, ptr %p\n ret void\n}\n",
        )],
        &[&["--triple=nvptx64-nvidia-cuda", "check.ll", "--assembly", "check.ptx"]],
    ),
    portable: Some(PortableRules::without_includes("shadercache")),
    ..Compiler::CAUTIOUS
};
