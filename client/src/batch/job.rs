//! One compile of a batch, and how each compiler spells it.

use shadercache_compilers::occ::{Family, Language};
use shadercache_platform::as_bytes;
use std::path::{Component, Path, PathBuf};

/// A compile, in the manifest's terms. Paths are as seen from the working folder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Job {
    /// The manifest's line that asks for it.
    pub line: usize,
    /// With none, occ's command line is used, and the daemon picks the tools.
    pub compiler: Option<String>,
    pub source: PathBuf,
    pub output: PathBuf,
    pub entry: Option<String>,
    pub stage: Option<String>,
    pub target: Option<String>,
    /// `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    pub include: Vec<PathBuf>,
    pub args: Vec<String>,
}

/// The families of command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Occ,
    Glslc,
    Glslang,
    Dxc,
    Slang,
    Clang,
    SpirvCross,
    /// spirv-as, spirv-opt and llvm-spirv.
    SpirvTool,
    /// Whatever else takes `-D`, `-I` and `-o`.
    Plain,
}

impl Dialect {
    pub fn of(compiler: Option<&str>) -> Self {
        let Some(compiler) = compiler else { return Self::Occ };
        let name = compiler.rsplit('/').next().unwrap_or(compiler);
        let known = [
            ("glslc", Self::Glslc),
            ("glslang", Self::Glslang),
            ("dxc", Self::Dxc),
            ("slangc", Self::Slang),
            ("occ", Self::Occ),
            ("clang", Self::Clang),
            ("spirv-cross", Self::SpirvCross),
            ("spirv-", Self::SpirvTool),
            ("llvm-spirv", Self::SpirvTool),
        ];
        known
            .into_iter()
            .find(|(start, _)| name.starts_with(start))
            .map_or(Self::Plain, |(_, dialect)| dialect)
    }

    /// The flags for entry point, stage and target. One that ends in `=` is joined to its value.
    fn flags(self) -> [Option<&'static str>; 3] {
        match self {
            Self::Occ => [Some("-fentry-point="), Some("--stage"), Some("--target")],
            Self::Glslc => [Some("-fentry-point="), Some("-fshader-stage="), Some("--target-env=")],
            Self::Glslang => [Some("-e"), Some("-S"), Some("--target-env")],
            Self::Dxc => [Some("-E"), Some("-T"), None],
            Self::Slang => [Some("-entry"), Some("-stage"), Some("-target")],
            Self::SpirvCross => [Some("--entry"), Some("--stage"), None],
            Self::SpirvTool => [None, None, None],
            Self::Clang | Self::Plain => [None, None, Some("--target=")],
        }
    }

    /// The usual extension of a result.
    pub fn extension<'a>(self, source: &Path, target: Option<&'a str>) -> &'a str {
        let by_language = || Language::of(as_bytes(source).into())?.families().first().copied();
        match (self, target.and_then(|target| target.split(':').next())) {
            (_, Some("spirv")) | (Self::Glslc | Self::Glslang | Self::SpirvTool, _) => "spv",
            (Self::Slang, None) => "spv",
            (Self::Occ, None) => by_language().map_or("spv", Family::extension),
            (Self::Occ, Some("spir")) | (Self::Clang, Some("spir" | "spir64")) => "bc",
            (Self::Occ, Some("air")) => "metallib",
            (Self::Occ, Some("host")) | (Self::Clang | Self::Plain, _) => "o",
            (Self::Dxc, _) => "dxil",
            (Self::SpirvCross, None) => "glsl",
            (Self::SpirvCross, Some("msl")) => "metal",
            (Self::Occ | Self::Slang | Self::SpirvCross, Some(target)) => target,
        }
    }
}

impl Job {
    pub fn dialect(&self) -> Dialect {
        Dialect::of(self.compiler.as_deref())
    }

    /// Refuses what the compiler has no flag for.
    pub fn check(&self) -> Result<(), String> {
        let [entry, stage, _] = self.dialect().flags();
        if entry.is_none() && self.entry.is_some() || stage.is_none() && self.stage.is_some() {
            return Err("this compiler has no flag for `entry` or `stage`; use `args`".into());
        }
        match (self.dialect(), self.target.as_deref()) {
            (Dialect::Dxc, Some(target)) if !matches!(target, "spirv" | "dxil") => {
                Err(format!("dxc's targets are spirv and dxil, not {target}"))
            }
            (Dialect::SpirvCross, Some(target)) if !matches!(target, "glsl" | "hlsl" | "msl") => {
                Err(format!("spirv-cross's targets are glsl, hlsl and msl, not {target}"))
            }
            (Dialect::SpirvTool, Some(_)) => Err("this tool has no `target`; use `args`".into()),
            _ => Ok(()),
        }
    }

    /// The arguments after the program's name.
    pub fn arguments(&self) -> Vec<bstr::BString> {
        let dialect = self.dialect();
        let [entry, stage, target] = dialect.flags();
        let mut line = Words::default();
        line.option(stage, self.stage.as_deref());
        if dialect == Dialect::Occ {
            let mut parts = self.target.iter().flat_map(|target| target.splitn(2, ':'));
            line.option(target, parts.next());
            line.option(Some("--sub-target"), parts.next());
            line.word("--src").path(&self.source).word("--out").path(&self.output);
            line.words(&self.args);
            if !self.args.iter().any(|word| word == "--") {
                line.word("--");
            }
        } else {
            line.option(target, self.target.as_deref());
            match (dialect, self.target.as_deref()) {
                (Dialect::Dxc, Some("spirv")) => line.word("-spirv"),
                (Dialect::Glslang, None) => line.word("-V"),
                (Dialect::Clang, Some("spir" | "spir64")) => line.word("-emit-llvm"),
                (Dialect::SpirvCross, Some(target @ ("hlsl" | "msl"))) => {
                    line.word(format!("--{target}"))
                }
                _ => &mut line,
            };
            if dialect == Dialect::Clang && !self.args.iter().any(|word| word == "-S") {
                line.word("-c");
            }
            line.words(&self.args);
        }
        line.option(entry, self.entry.as_deref());
        // These have no preprocessor, and the defaults may be meant for other jobs.
        if !matches!(dialect, Dialect::SpirvCross | Dialect::SpirvTool) {
            line.words(self.defines.iter().map(|define| format!("-D{define}")));
            line.words(self.include.iter().map(|folder| [b"-I", as_bytes(folder)].concat()));
        }
        if dialect != Dialect::Occ {
            let output_flag = match dialect {
                Dialect::Dxc => "-Fo",
                Dialect::SpirvCross => "--output",
                _ => "-o",
            };
            line.path(&self.source).word(output_flag).path(&self.output);
        }
        line.0
    }
}

#[derive(Default)]
struct Words(Vec<bstr::BString>);

impl Words {
    fn word(&mut self, word: impl AsRef<[u8]>) -> &mut Self {
        self.0.push(word.as_ref().into());
        self
    }

    fn words(&mut self, words: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        words.into_iter().fold(self, Self::word);
    }

    /// A name that starts like a flag or a response file stays a name.
    fn path(&mut self, path: &Path) -> &mut Self {
        let guard: &[u8] = if matches!(as_bytes(path), [b'-' | b'@', ..]) { b"./" } else { b"" };
        self.word([guard, as_bytes(path)].concat())
    }

    fn option(&mut self, flag: Option<&str>, value: Option<&str>) {
        match flag.zip(value) {
            Some((flag, value)) if flag.ends_with('=') => self.words([[flag, value].concat()]),
            Some((flag, value)) => self.words([flag, value]),
            None => {}
        }
    }
}

/// A source's path without its root and `..`, so that a name made from it stays in the output folder.
pub fn contained(source: &Path) -> PathBuf {
    source.components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compiler_gets_its_own_spelling() {
        let spell = |compiler: Option<&str>, target: &str| {
            let job = Job {
                compiler: compiler.map(String::from),
                source: "-a.hlsl".into(),
                output: "out".into(),
                entry: Some("run".into()),
                stage: Some("S".into()),
                target: Some(target.into()),
                defines: vec!["A=1".into()],
                include: vec!["inc".into()],
                args: vec!["-x".into()],
                line: 1,
            };
            String::from_utf8(bstr::join(" ", job.arguments())).unwrap()
        };
        assert_eq!(
            spell(None, "air:ios"),
            "--stage S --target air --sub-target ios --src ./-a.hlsl --out out -x -- \
             -fentry-point=run -DA=1 -Iinc"
        );
        assert_eq!(
            spell(Some("/sdk/glslc"), "vulkan1.2"),
            "-fshader-stage=S --target-env=vulkan1.2 -x -fentry-point=run -DA=1 -Iinc ./-a.hlsl -o out"
        );
        assert_eq!(
            spell(Some("dxc"), "spirv"),
            "-T S -spirv -x -E run -DA=1 -Iinc ./-a.hlsl -Fo out"
        );
        assert_eq!(
            spell(Some("slangc"), "spirv"),
            "-stage S -target spirv -x -entry run -DA=1 -Iinc ./-a.hlsl -o out"
        );
    }
}
