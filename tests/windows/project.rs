//! A checkout with a cache of its own, and the compilers that run in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

pub const TEST_TOOL: &str = r"examples\test-tool.exe";

pub fn program(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("TEST_PROGRAMS").unwrap()).join(name)
}

pub struct Subject {
    file: &'static str,
    pub source: &'static str,
    /// It takes the number `VALUE` from the header `value.h`.
    pub text: &'static str,
    /// The words before the search folders, and the flag of the output.
    flags: &'static str,
    output_flag: &'static str,
}

const HLSL: &str = "#include \"value.h\"\nfloat4 main() : SV_Target { return VALUE; }\n";

pub const GLSLANG: Subject = Subject {
    file: r"glslang\glslangValidator.exe",
    source: "a.frag",
    text: "#version 450\n#extension GL_GOOGLE_include_directive : require\n#include \"value.h\"\n\
        layout(location = 0) out vec4 colour;\nvoid main() { colour = vec4(VALUE); }\n",
    flags: "-V",
    output_flag: "-o",
};
pub const SLANGC: Subject = Subject {
    file: r"slang\slangc.exe",
    source: "a.slang",
    text: HLSL,
    flags: "-target spirv -O0 -entry main -stage fragment",
    output_flag: "-o",
};
pub const DXC: Subject = Subject {
    file: r"dxc\dxc.exe",
    source: "a.hlsl",
    text: HLSL,
    flags: "-T ps_6_0",
    output_flag: "-Fo",
};
pub const FXC: Subject = Subject {
    file: r"fxc\fxc.exe",
    source: "a.hlsl",
    text: HLSL,
    flags: "/nologo /T ps_5_0",
    output_flag: "/Fo",
};

impl Subject {
    pub fn program(&self) -> String {
        format!(r"{}\{}", std::env::var("TEST_COMPILERS").unwrap(), self.file)
    }

    /// The program and its arguments. The output is `out.spv`.
    pub fn line(&self, source: &str, folders: &[&str]) -> Vec<String> {
        let mut line = vec![self.program(), source.into()];
        line.extend(self.flags.split(' ').map(String::from));
        line.extend(folders.iter().map(|folder| format!("-I{folder}")));
        line.extend([self.output_flag.into(), "out.spv".into()]);
        line
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Served {
    Hit,
    Miss,
    Uncached,
}

pub struct Project {
    pub root: PathBuf,
    /// The working folder, under the root.
    pub here: PathBuf,
    pub variables: Vec<(&'static str, String)>,
    counts: [u64; 2],
}

impl Project {
    pub fn new() -> Self {
        let name = std::thread::current().name().unwrap().replace("::", "-");
        let root = std::env::temp_dir().join(format!("{}-{name:.30}", std::process::id()));
        let mut project =
            Self { here: PathBuf::new(), root, variables: Vec::new(), counts: [0; 2] };
        project.enter("checkout");
        project
    }

    pub fn enter(&mut self, folder: &str) {
        self.here = self.root.join(folder);
        fs::create_dir_all(&self.here).unwrap();
    }

    pub fn write(&self, path: &str, content: &str) {
        let path = self.here.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn define(&self, header: &str, value: u32) {
        self.write(header, &format!("#define VALUE {value}.0\n"));
    }

    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        fs::read(self.here.join(path)).ok()
    }

    pub fn remove(&self, path: &str) {
        let _ = fs::remove_file(self.here.join(path));
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env("SHADERCACHE_DIR", self.root.join("cache")).envs(self.variables.clone());
        command.current_dir(&self.here).stdin(Stdio::null());
        command
    }

    pub fn client(&self, args: &[impl AsRef<str>]) -> Command {
        let mut command = self.command(program("shadercache.exe"));
        command.args(args.iter().map(AsRef::as_ref));
        command
    }

    /// What a command that has to succeed prints.
    pub fn text(&self, args: &[&str]) -> String {
        let output = self.client(args).output().unwrap();
        assert!(output.status.success(), "{args:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into()
    }

    /// How the one call since the last time was served.
    pub fn served(&mut self) -> Served {
        let stats = self.text(&["stats", "--json"]);
        let now = ["hits", "misses"].map(|key| number_in(&stats, key));
        let before = std::mem::replace(&mut self.counts, now);
        match [now[0] > before[0], now[1] > before[1]] {
            [_, true] => Served::Miss,
            [true, false] => Served::Hit,
            [false, false] => Served::Uncached,
        }
    }

    fn outcome(&self, mut command: Command) -> (Output, Option<Vec<u8>>) {
        self.remove("out.spv");
        (command.output().unwrap(), self.read("out.spv"))
    }

    /// Requires the status, the text and `out.spv` of the bare program, and returns that file.
    #[track_caller]
    pub fn compare(&self, cached: Command, line: &[String]) -> Option<Vec<u8>> {
        let mut bare = self.command(&line[0]);
        bare.args(&line[1..]);
        let expected = self.outcome(bare);
        assert_eq!(self.outcome(cached), expected, "{line:?}");
        expected.1
    }

    /// For a compile that succeeds.
    #[track_caller]
    pub fn expect(&mut self, expected: Served, line: &[String]) {
        assert!(self.compare(self.client(line), line).is_some(), "{line:?}");
        self.expect_served(expected);
    }

    #[track_caller]
    pub fn expect_served(&mut self, expected: Served) {
        let served = self.served();
        assert_eq!(served, expected, "{:?}", self.client(&["explain"]).output());
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        self.here = std::env::temp_dir();
        let _ = self.client(&["stop"]).output();
        let _ = fs::remove_dir_all(&self.root);
    }
}

pub fn number_in(json: &str, key: &str) -> u64 {
    let after = json.split_once(&format!("\"{key}\":")).unwrap().1.trim_start();
    after.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
}

#[track_caller]
pub fn wait_until(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "it did not happen");
        std::thread::sleep(Duration::from_millis(20));
    }
}
