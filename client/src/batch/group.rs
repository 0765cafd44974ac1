//! What both kinds of manifest are read into: groups of jobs, or a mistake.

use super::job::Job;
use super::shadermake_options::ShaderMakeOptions;
use shadercache_model::BatchError;
use shadercache_settings::ProgramSettings;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Something wrong in a manifest.
#[derive(Debug, PartialEq, Eq)]
pub struct Mistake {
    pub line: usize,
    pub problem: Problem,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    /// The file does not follow its grammar.
    #[error("{0}")]
    Syntax(&'static str),
    #[error("{0}")]
    Toml(String),
    #[error("{0} lacks its value")]
    MissingValue(String),
    #[error("`{word}` is not {expected}")]
    Unknown { word: String, expected: &'static str },
    #[error("no file matches `{0}`")]
    NoMatch(String),
    #[error("cannot search for `{pattern}`: {cause}")]
    Search { pattern: String, cause: String },
    #[error("`exclude` names {name} = {value}, which no job has")]
    IdleExclusion { name: String, value: String },
    #[error("`output` has {{{0}}}, but this shader has no such key or matrix macro")]
    UnknownPlaceholder(String),
    #[error("{0} is the output of two of these jobs")]
    SharedOutput(PathBuf),
    #[error("{0} is also an output of line {1}")]
    EarlierOutput(PathBuf, usize),
    #[error("{0} is an input, and would be overwritten")]
    OverwritesInput(PathBuf),
    #[error("with these, the jobs pass the limit of {0} (--max-jobs)")]
    TooManyJobs(u64),
    #[error(transparent)]
    Compiler(#[from] BatchError),
}

impl Problem {
    pub fn at(self, line: usize) -> Mistake {
        Mistake { line, problem: self }
    }

    pub fn unknown(word: &str, expected: &'static str) -> Self {
        Self::Unknown { word: word.into(), expected }
    }
}

/// What the command line adds to every job.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Common {
    /// The folder of the outputs [default: the manifest's `out_dir`, or `out` beside the manifest]
    #[arg(short, long, alias = "out", value_name = "DIR")]
    pub out_dir: Option<PathBuf>,
    /// The compiler of the jobs that name none, such as glslc or dxc [default: as for --src]
    #[arg(long, value_name = "PROGRAM")]
    pub compiler: Option<String>,
    /// The target of the jobs that name none
    #[arg(long)]
    pub target: Option<String>,
    /// A macro for every job
    #[arg(short = 'D', long = "define", value_name = "NAME[=VALUE]")]
    pub defines: Vec<String>,
    /// An include folder for every job
    #[arg(short = 'I', long, value_name = "DIR")]
    pub include: Vec<PathBuf>,
    /// More arguments for every job
    #[arg(last = true)]
    pub args: Vec<String>,
    #[command(flatten)]
    pub shadermake: ShaderMakeOptions,
    #[arg(skip)]
    pub programs: BTreeMap<String, ProgramSettings>,
}

impl Common {
    /// The known compiler that the settings name for a program.
    pub fn like(&self, program: Option<&str>) -> Option<String> {
        self.programs.get(program?.rsplit('/').next()?)?.like.clone()
    }
}

/// The jobs that one table or line stands for: one for each way to pick a value on every axis.
pub trait Group: Send + Sync {
    fn line(&self) -> usize;
    fn axes(&self) -> Vec<usize>;
    /// `None` if this combination is excluded.
    fn job(&self, picks: &[usize]) -> Result<Option<Job>, Problem>;
}

/// What all groups of a manifest share.
pub struct Setting {
    pub folder: PathBuf,
    pub out_dir: PathBuf,
    pub common: Common,
}

pub struct Parsed {
    pub groups: Vec<Box<dyn Group>>,
    pub out_dir: PathBuf,
    /// The folders in which a new file could match one of the manifest's patterns.
    pub searched_folders: Vec<PathBuf>,
}

/// `bytes` start in this line of the file.
pub fn as_text(bytes: &[u8], line: usize) -> Result<&str, Mistake> {
    str::from_utf8(bytes).map_err(|error| Mistake {
        line: line - 1 + line_at(bytes, error.valid_up_to()),
        problem: Problem::Syntax("this is not UTF-8 text"),
    })
}

pub fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}
