//! A scratch project with a cache of its own, and the bare compiler as the oracle.

pub mod processes;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use tempfile::TempDir;

pub const CLIENT: &str = env!("CARGO_BIN_EXE_shadercache");
pub const DAEMON: &str = env!("CARGO_BIN_EXE_shadercached");

/// Version 310 has smaller built-in tables than 450, which shortens bare runs.
pub const FRAGMENT: &str = "#version 310 es\nprecision highp float;\n\
    layout(location = 0) out vec4 colour;\nvoid main() { colour = vec4(1.0); }\n";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Something that `scripts/setup` installed, such as `shaderc/bin/glslc`.
pub fn tool(path: &str) -> String {
    let tools =
        std::env::var_os("TEST_TOOLS").map_or_else(|| repository().join(".tools"), PathBuf::from);
    let tool = tools.join(path);
    assert!(tool.exists(), "{} is missing: run scripts/setup", tool.display());
    tool.to_str().unwrap().into()
}

/// Debian's and conda-forge's.
pub fn both_glslc() -> [String; 2] {
    ["glslc".into(), tool("shaderc/bin/glslc")]
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// Its daemon is stopped when it is dropped.
pub struct Project {
    scratch: TempDir,
    /// The working folder of its commands.
    pub root: PathBuf,
    pub cache: PathBuf,
    /// Set for every command, bare ones too.
    pub env: BTreeMap<String, String>,
}

/// All that a command did.
#[derive(Debug, PartialEq, Eq)]
pub struct Effect {
    pub status: Option<i32>,
    pub stdout: bstr::BString,
    pub stderr: bstr::BString,
    /// Files under the project's root that it made or changed; `None` for one that it removed.
    pub files: BTreeMap<PathBuf, Option<bstr::BString>>,
}

impl Project {
    pub fn new() -> Self {
        let scratch = tempfile::Builder::new().prefix("sc").tempdir().unwrap();
        let (root, cache) = (scratch.path().join("project"), scratch.path().join("cache"));
        fs::create_dir(&root).unwrap();
        Self { scratch, root, cache, env: BTreeMap::new() }
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// A place beside the project's root, which [`Effect`] does not cover.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    /// Makes the folders that lead to it.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(&name))
            .unwrap_or_else(|error| panic!("{}: {error}", name.as_ref().display()))
    }

    /// Any program, in the project's folder and with nothing of the tester's environment but `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command
            .env("HOME", self.scratch.path())
            .env("SHADERCACHE_DIR", &self.cache)
            .envs(&self.env);
        command.current_dir(&self.root).stdin(Stdio::null());
        command
    }

    pub fn client(&self, args: &[&str]) -> Command {
        let mut command = self.command(CLIENT);
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.client(args).output().unwrap()
    }

    /// Runs `shadercache`, which must succeed, and returns what it printed.
    #[track_caller]
    pub fn succeed(&self, args: &[&str]) -> String {
        let output = self.run(args);
        assert!(
            output.status.success(),
            "{args:?}: {}{}",
            text(&output.stdout),
            text(&output.stderr)
        );
        text(&output.stdout)
    }

    /// Runs `shadercache`, which must fail, and returns its standard error.
    #[track_caller]
    pub fn fail(&self, args: &[&str]) -> String {
        let output = self.run(args);
        assert!(!output.status.success(), "{args:?} succeeded");
        text(&output.stderr)
    }

    pub fn stats(&self) -> serde_json::Value {
        serde_json::from_str(&self.succeed(&["stats", "--json"])).unwrap()
    }

    pub fn counter(&self, name: &str) -> u64 {
        self.stats()[name].as_u64().unwrap()
    }

    /// Hits, misses and uncacheable calls.
    #[track_caller]
    pub fn assert_counts(&self, expected: [u64; 3]) {
        let stats = self.stats();
        assert_eq!(
            ["hits", "misses", "uncacheable"].map(|name| stats[name].as_u64().unwrap()),
            expected,
            "{stats:#}"
        );
    }

    /// Runs a command and then takes back what it did to the project's files.
    pub fn effect_of(&self, command: &mut Command) -> Effect {
        let before = files_under(&self.root);
        let output = command.output().unwrap();
        let after = files_under(&self.root);
        let changed =
            before.keys().chain(after.keys()).filter(|&path| before.get(path) != after.get(path));
        let files: BTreeMap<_, _> =
            changed.map(|path| (path.clone(), after.get(path).cloned())).collect();
        for path in files.keys() {
            before
                .get(path)
                .map_or_else(|| fs::remove_file(path), |old| fs::write(path, old))
                .unwrap();
        }
        Effect {
            status: output.status.code(),
            stdout: output.stdout.into(),
            stderr: output.stderr.into(),
            files,
        }
    }

    /// Runs the command line bare and then `times` through the cache. Each must do the same.
    #[track_caller]
    pub fn assert_like_bare(&self, line: &[&str], times: usize) -> Effect {
        let bare = self.effect_of(self.command(line[0]).args(&line[1..]));
        for round in 0..times {
            assert_eq!(self.effect_of(&mut self.client(line)), bare, "round {round} of {line:?}");
        }
        bare
    }

    /// Builds a C or C++ program with the system's compiler. Returns its path.
    pub fn build_program(&self, name: &str, source: &Path, flags: &[&str]) -> String {
        let program = self.outside("programs").join(name);
        fs::create_dir_all(program.parent().unwrap()).unwrap();
        let compiler = if source.extension().is_some_and(|end| end == "c") { "cc" } else { "c++" };
        let built = self
            .command(compiler)
            .arg(source)
            .arg("-o")
            .arg(&program)
            .args(flags)
            .output()
            .unwrap();
        assert!(built.status.success(), "{}", text(&built.stderr));
        program.to_str().unwrap().into()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        // Without the test's own settings, which may be wrong on purpose.
        let _ = Command::new(CLIENT)
            .arg("stop")
            .env_clear()
            .env("SHADERCACHE_DIR", &self.cache)
            .output();
    }
}

/// Links are not followed.
fn files_under(folder: &Path) -> BTreeMap<PathBuf, bstr::BString> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let kind = entry.file_type().unwrap();
        if kind.is_dir() {
            files.extend(files_under(&entry.path()));
        } else if kind.is_file() {
            files.insert(entry.path(), fs::read(entry.path()).unwrap().into());
        }
    }
    files
}
