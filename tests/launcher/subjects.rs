//! The compilers that have a preprocessor, each with a small shader that depends on `VALUE`.

use crate::support::{Effect, Project, tool};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Glslc,
    NewGlslc,
    Glslang,
    NewGlslang,
    DxcSpirv,
    Dxil,
    /// Asked for a depfile, dxc writes nothing else.
    DxcDepfile,
    Slangc,
    Clang,
    ClangCuda,
    ClangHip,
    Hipcc,
    Nvcc,
}

use Subject::*;

/// One of each family that starts quickly.
pub const QUICK: [Subject; 4] = [Glslc, Glslang, DxcSpirv, Clang];

impl Subject {
    pub fn program(self) -> String {
        match self {
            Glslc => "/usr/bin/glslc".into(),
            NewGlslc => tool("shaderc/bin/glslc"),
            Glslang => "/usr/bin/glslangValidator".into(),
            NewGlslang => tool("shaderc/bin/glslang"),
            DxcSpirv | Dxil | DxcDepfile => tool("dxc/bin/dxc"),
            Slangc => tool("slang/slangtorch/bin/slangc"),
            Clang | ClangHip => "/usr/bin/clang-15".into(),
            ClangCuda => "/usr/bin/clang-22".into(),
            Hipcc => "/usr/bin/hipcc".into(),
            Nvcc => tool("nvcc/bin/nvcc"),
        }
    }

    pub fn is_glsl(self) -> bool {
        matches!(self, Glslc | NewGlslc | Glslang | NewGlslang)
    }

    /// Whether it knows `__has_include` and include names from macros.
    pub fn is_clang_based(self) -> bool {
        !self.is_glsl() && self != Slangc
    }

    pub fn file(self, stem: &str) -> String {
        let extension = match self {
            _ if self.is_glsl() => "comp",
            Slangc => "slang",
            Clang => "cl",
            ClangCuda | Nvcc => "cu",
            ClangHip | Hipcc => "hip",
            _ => "hlsl",
        };
        format!("{stem}.{extension}")
    }

    /// `directives` have to define `VALUE`.
    pub fn source(self, directives: &str) -> String {
        match self {
            _ if self.is_glsl() => format!(
                "#version 310 es\n#extension GL_GOOGLE_include_directive : enable\n{directives}\n\
                 layout(binding = 0) buffer B {{ int o; }};\nvoid main() {{ o = VALUE; }}\n"
            ),
            ClangCuda | ClangHip | Hipcc | Nvcc => {
                format!("{directives}\n__attribute__((global)) void k(int *o) {{ *o = VALUE; }}\n")
            }
            Clang => format!("{directives}\nkernel void k(global int *o) {{ *o = VALUE; }}\n"),
            _ => format!(
                "{directives}\nRWStructuredBuffer<int> o;\n[shader(\"compute\")]\n\
                 [numthreads(1, 1, 1)] void main() {{ o[0] = VALUE; }}\n"
            ),
        }
    }

    /// A line that gives a warning.
    pub fn warning(self) -> &'static str {
        if self.is_glsl() { "#extension GL_EXT_not_there : warn\n" } else { "#warning mind\n" }
    }

    pub fn debug_flag(self) -> &'static str {
        match self {
            DxcSpirv | Dxil | DxcDepfile => "-Zi",
            Nvcc => "-lineinfo",
            _ => "-g",
        }
    }

    pub fn optimising_flag(self) -> &'static str {
        match self {
            Glslc | NewGlslc => "-O",
            Glslang | NewGlslang => "-Os",
            _ => "-O2",
        }
    }

    /// Compiles to `OUT.bin`, with the depfile `OUT.d`.
    pub fn line(self, source: &str, out: &str, more: &[&str]) -> Vec<String> {
        let flags = match self {
            Glslc | NewGlslc => "-o OUT.bin -MD -MF OUT.d",
            Glslang | NewGlslang => "-V -o OUT.bin --depfile OUT.d",
            DxcSpirv => "-T cs_6_0 -spirv -O0 -Fo OUT.bin",
            Dxil => "-T cs_6_0 -Fo OUT.bin",
            DxcDepfile => "-T cs_6_0 -Fo OUT.bin -MD -MF OUT.d",
            Slangc => "-O0 -target spirv -o OUT.bin.spv -depfile OUT.d",
            Clang => "-c -emit-llvm --target=spir64 -O0 -o OUT.bin -MD -MF OUT.d",
            // These do without their runtime's headers, which take most of a small compile.
            ClangCuda => {
                "--cuda-device-only --offload-arch=sm_80 --cuda-feature=+ptx80 -nogpuinc -nogpulib \
                 -S -o OUT.bin -MD -MF OUT.d"
            }
            ClangHip => {
                "--cuda-device-only --offload-arch=gfx900 -nogpuinc -nogpulib -S -o OUT.bin -MD -MF \
                 OUT.d"
            }
            Hipcc => "--genco --offload-arch=gfx900 -nogpuinc -nogpulib -o OUT.bin -MD -MF OUT.d",
            Nvcc => "-cubin -arch=sm_80 -D__CUDA_RUNTIME_H__ -o OUT.bin -MD -MF OUT.d",
        };
        let flags = flags.split(' ').map(|word| word.replace("OUT", out));
        let rest = more.iter().chain([&source]).map(|&word| word.into());
        [self.program()].into_iter().chain(flags).chain(rest).collect()
    }
}

pub fn value(number: usize) -> String {
    format!("#define VALUE {number}\n")
}

pub fn words(line: &[impl AsRef<str>]) -> Vec<&str> {
    line.iter().map(AsRef::as_ref).collect()
}

impl Project {
    /// The command must do what the bare compiler does. Returns that, and whether it was a hit.
    #[track_caller]
    pub fn compare(&self, line: &[impl AsRef<str>]) -> (Effect, bool) {
        let (line, hits) = (words(line), self.counter("hits"));
        let bare = self.effect_of(self.command(line[0]).args(&line[1..]));
        let cached = self.effect_of(&mut self.client(&line));
        match bare.status {
            Some(_) => assert_eq!(cached, bare, "{line:?}"),
            // The launcher adds a line about the crash.
            None => assert!(cached.status.is_none_or(|code| code > 128), "{line:?}: {cached:?}"),
        }
        (bare, self.counter("hits") > hits)
    }

    /// As [`Self::compare`], and the command must succeed, miss, and then hit.
    #[track_caller]
    pub fn miss_then_hit(&self, line: &[impl AsRef<str>]) -> Effect {
        let (effect, is_hit) = self.compare(line);
        assert_eq!((effect.status, is_hit), (Some(0), false), "{:?}: {effect:?}", words(line));
        self.assert_hit(line, &effect);
        effect
    }

    #[track_caller]
    pub fn assert_hit(&self, line: &[impl AsRef<str>], expected: &Effect) {
        let (line, hits) = (words(line), self.counter("hits"));
        assert_eq!(&self.effect_of(&mut self.client(&line)), expected, "{line:?}");
        assert_eq!(self.counter("hits"), hits + 1, "{line:?}: {}", self.succeed(&["explain"]));
    }

    /// Replaces whatever is there.
    pub fn link(&self, name: &str, target: &str) {
        self.delete(name);
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    pub fn delete(&self, name: &str) {
        let path = self.path(name);
        let _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
    }

    /// A shell script outside the project. Returns its path.
    pub fn script(&self, name: &str, body: &str) -> String {
        let path = self.outside("scripts").join(name);
        let text = self.write(self.outside("script.txt"), format!("#!/bin/sh\n{body}\n"));
        self.install(text.to_str().unwrap(), path.to_str().unwrap())
    }

    /// By another process: while this one has a program open, its other threads' children do too.
    pub fn install(&self, from: &str, to: &str) -> String {
        assert!(self.command("install").args(["-D", from, to]).status().unwrap().success());
        to.into()
    }
}
