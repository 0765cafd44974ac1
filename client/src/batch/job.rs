//! One compile of a batch, and its command line.

use bstr::BString;
use shadercache_compilers::{batch_syntax, occ};
use shadercache_model::{BatchError, BatchSyntax, FileSyntax, TargetRequest, TargetSyntax};
use shadercache_platform::program::program_name;
use shadercache_platform::{as_bytes, as_native};
use std::path::{Component, Path, PathBuf};

/// A compile, in the manifest's terms. Paths are as seen from the working folder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Job {
    /// The manifest's line that asks for it.
    pub line: usize,
    /// With none, occ's command line is used, and the daemon picks the tools.
    pub compiler: Option<String>,
    /// The known compiler that the settings say it is.
    pub like: Option<String>,
    pub source: PathBuf,
    pub output: PathBuf,
    pub entry: Option<String>,
    pub stage: Option<String>,
    pub target: Option<String>,
    /// `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    pub include: Vec<PathBuf>,
    pub args: Vec<String>,
    /// A folder for further outputs, which the compiler does not make by itself.
    pub side_folder: Option<PathBuf>,
    /// Set for a line of a ShaderMake config.
    pub permutation: Option<Permutation>,
    /// If there are any, these run one after the other in its place.
    pub chain: Vec<Job>,
}

/// Where in the output folder a step of a chain leaves the source of the next.
pub const INTERMEDIATE_FOLDER: &str = ".shadercache-steps";

/// What ShaderMake's headers and blobs say of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permutation {
    /// The line's own defines, sorted, with spaces between them.
    pub defines: String,
    /// The name of the C array that holds the output.
    pub array: String,
    /// The file that holds all permutations of the shader.
    pub blob: PathBuf,
    /// The name of the C array that holds the blob.
    pub blob_array: String,
}

impl Job {
    /// The jobs that run for it: its chain, or else itself.
    pub fn steps(&self) -> &[Self] {
        if self.chain.is_empty() { std::slice::from_ref(self) } else { &self.chain }
    }

    pub fn syntax(&self) -> &'static BatchSyntax {
        match self.like.as_ref().or(self.compiler.as_ref()) {
            Some(program) => batch_syntax(&program_name(program.as_ref()).to_string_lossy()),
            None => &occ::BATCH_SYNTAX,
        }
    }

    pub fn target_syntax(&self) -> Result<TargetSyntax, BatchError> {
        let (name, source) = (self.target.as_deref(), as_bytes(&self.source));
        (self.syntax().target)(&TargetRequest { name, source, args: &self.args })
    }

    /// Refuses what the compiler has no flag for.
    pub fn check(&self) -> Result<(), BatchError> {
        let syntax = self.syntax();
        if syntax.entry.is_none() && self.entry.is_some() {
            return Err(BatchError::NoFlag("`entry`"));
        }
        if syntax.stage.is_none() && self.stage.is_some() {
            return Err(BatchError::NoFlag("`stage`"));
        }
        self.target_syntax().map(drop)
    }

    /// The arguments after the program's name, for a job that has passed [`Self::check`].
    pub fn arguments(&self) -> Vec<BString> {
        let syntax = self.syntax();
        let mut line = Words::default();
        line.option(syntax.stage, self.stage.as_deref());
        line.words(self.target_syntax().into_iter().flat_map(|target| target.flags));
        match syntax.files {
            FileSyntax::Last(_) => line.words(&self.args),
            FileSyntax::BeforeOptions { source, output } => {
                line.word(source).path(&self.source).word(output).path(&self.output);
                line.words(merge_args(self.args.clone(), &["--".into()]));
            }
        }
        line.option(syntax.entry, self.entry.as_deref());
        // The manifest's defaults may be meant for other jobs.
        if syntax.has_preprocessor {
            line.words(self.defines.iter().map(|define| format!("-D{define}")));
            line.words(
                self.include.iter().map(|folder| [b"-I", as_native(as_bytes(folder))].concat()),
            );
        }
        if let FileSyntax::Last(output) = syntax.files {
            line.path(&self.source).word(output).path(&self.output);
        }
        line.0
    }
}

/// Joins two lists of arguments, keeping each word on its side of `--`.
pub fn merge_args(mut first: Vec<String>, second: &[String]) -> Vec<String> {
    let divider = |args: &[String]| args.iter().position(|word| word == "--");
    let Some(at) = divider(&first) else { return [first, second.into()].concat() };
    let (flags, options) = second.split_at(divider(second).unwrap_or(second.len()));
    first.splice(at..at, flags.iter().cloned());
    first.extend(options.iter().skip(1).cloned());
    first
}

#[derive(Default)]
struct Words(Vec<BString>);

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
        self.word([guard, as_native(as_bytes(path))].concat())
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
                ..Job::default()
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
