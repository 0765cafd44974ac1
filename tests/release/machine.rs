//! A machine whose compilers are all the stand-in, and the work that it does.

use crate::support::{Project, repository, text};
use shadercache_client::harness::{
    Address, Blocking, KeyedValue, Shader, SpirvModule, Verdict, Work,
};
use shadercache_settings::Settings;
use std::fmt::Write;
use std::fs;
use std::hash::Hasher;
use std::path::{Path, PathBuf};
use std::process::Command;

const PROGRAMS: &str = "glslc glslang glslangValidator dxc slangc clang clang-15 clang-22 \
    llvm-spirv llvm-spirv-15 spirv-as spirv-dis spirv-opt spirv-val spirv-cross clspv metal \
    ptxas cuobjdump nvdisasm shadercache-llvm";

pub fn fixture(name: &str) -> PathBuf {
    repository().join("tests/release/fixtures").join(name)
}

/// The lines of a fixture.
pub fn lines(name: &str) -> Vec<String> {
    fs::read_to_string(fixture(name)).unwrap().lines().map(String::from).collect()
}

/// Merges a folder into another, which only its owner can then read.
pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    assert!(Command::new("cp").arg("-RT").args([from, to]).status().unwrap().success());
    assert!(Command::new("chmod").args(["-R", "go="]).arg(to).status().unwrap().success());
}

pub struct Machine {
    pub project: Project,
    /// The folder of `shadercache` and `shadercached`.
    programs: PathBuf,
}

impl Machine {
    /// Its sources are in `src`.
    pub fn new(programs: &Path) -> Self {
        let project = Project::new();
        let tools = project.outside("tools");
        fs::create_dir(&tools).unwrap();
        // A copy that this process wrote could still be open in another test's child, and not run.
        for name in PROGRAMS.split(' ') {
            let mut install = Command::new("install");
            assert!(
                install.arg(fixture("stand-in")).arg(tools.join(name)).status().unwrap().success()
            );
        }
        fs::write(tools.join("glslc.so"), "a library of glslc").unwrap();
        fs::write(tools.join("libclc"), "the built-in functions").unwrap();
        copy(&fixture("sources"), &project.path("src"));
        let tools = tools.to_str().unwrap();
        let named = format!("libclc={tools}/libclc,shadercache-llvm={tools}/shadercache-llvm");
        let project = project
            .with_env("PATH", tools)
            .with_env("SHADERCACHE_TOOLS", &named)
            .with_env("CUDA_HOME", tools)
            .with_env("SHADERCACHE_COLD", "1");
        Self { project, programs: programs.into() }
    }

    pub fn with_farm(mut self, url: &str, token: &str) -> Self {
        let settings = [("SERVER", url), ("TOKEN", token), ("SERVER_TIMEOUT", "30s")];
        let variables = settings.map(|(name, value)| (format!("SHADERCACHE_{name}"), value.into()));
        self.project.env.extend(variables);
        self
    }

    /// Runs `shadercache`, which must succeed. Returns all that it printed and wrote.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        fs::create_dir_all(self.project.path("out")).unwrap();
        let mut client = self.project.command(self.programs.join("shadercache"));
        let effect = self.project.effect_of(client.args(line.split(' ')));
        assert_eq!(effect.status, Some(0), "{line}: {}", effect.stderr);
        // With -v, occ says whether it was a hit.
        let is_report = |line: &&str| line.contains(": hit") || line.contains(": miss");
        let mut transcript = format!("$ {line}\n");
        for printed in [&effect.stdout, &effect.stderr] {
            let shown = shown(printed);
            transcript.extend(shown.split_inclusive('\n').filter(|line| !is_report(line)));
        }
        for (path, content) in &effect.files {
            let name = path.strip_prefix(&self.project.root).unwrap().display();
            write!(transcript, "{name}: {}", shown(content.as_ref().unwrap())).unwrap();
        }
        transcript
    }

    /// Runs the command lines of a fixture.
    pub fn run_all(&self, name: &str) -> String {
        lines(name).iter().map(|line| self.run(line)).collect()
    }

    pub fn harness(&self) -> Blocking {
        self.run("stats");
        let mut settings = Settings::in_folder(self.project.cache.clone());
        let names = ["glslc", "spirv-as", "spirv-dis", "spirv-opt", "spirv-val"];
        let tools = self.project.outside("tools");
        settings.tools.extend(names.map(|name| (name.into(), tools.join(name))));
        Blocking::new(Address::With { settings: settings.into(), start: false })
    }

    /// Makes calls that between them have each value of each field.
    pub fn run_harness(&self) -> String {
        let plain = Shader { source: "#version 450\n".into(), ..Shader::default() };
        let checked = Shader { validate: true, strip: true, ..plain.clone() };
        let assembly = Shader { language: 2, ..plain.clone() };
        let flags = (0..6).chain(16..20).map(|bit| 1 << bit).chain([0xF_003F]);
        let mut shaders = Vec::from_iter((0..14).map(|stage| Shader { stage, ..plain.clone() }));
        shaders.extend((0..7).map(|spirv| Shader { spirv, recipe: 1, ..plain.clone() }));
        shaders.extend((0..7).map(|spirv| Shader { spirv, ..assembly.clone() }));
        shaders.extend((0..6).map(|vulkan| Shader { vulkan, ..checked.clone() }));
        shaders.extend(flags.map(|flags| Shader { flags, vulkan: 1, ..checked.clone() }));
        shaders.push(Shader { language: 1, recipe: 2, ..checked });
        let binary = self.project.read("src/vulkan.spv").into();
        let module = SpirvModule { binary, ..SpirvModule::default() };
        let on_module = [Work::Validate(module.clone()), Work::Disassemble(module)];
        let harness = self.harness();
        let calls = shaders.into_iter().map(Work::Build).chain(on_module);
        calls.map(|work| call(&harness, work)).collect()
    }
}

#[track_caller]
pub fn call(harness: &Blocking, work: Work) -> String {
    let reply = harness.call(work).unwrap();
    assert_eq!(reply.verdict(), Verdict::Ok, "{}", reply.log);
    format!("$ harness\n{}data: {}", reply.log, shown(&reply.data))
}

pub fn put() -> Work {
    Work::Put(KeyedValue { key: "a key".into(), value: "a value\n".into() })
}

pub fn get() -> Work {
    Work::Get("a key".into())
}

/// Text as it is, and anything else by its size and a hash.
fn shown(content: &[u8]) -> String {
    if content.is_empty() || content.ends_with(b"\n") && !content.contains(&0) {
        return text(content);
    }
    #[expect(deprecated, reason = "its successor may change between releases of Rust")]
    let mut hasher = std::hash::SipHasher::new();
    hasher.write(content);
    format!("{} bytes, {:016x}\n", content.len(), hasher.finish())
}
