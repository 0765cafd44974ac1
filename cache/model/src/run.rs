//! What a compiler did, and what it was seen to depend on.

use crate::entry::Entry;
use crate::file::Observation;
use crate::invocation::Uncacheable;
use crate::limits::LimitExceeded;
use bytes::Bytes;

/// One run of a compiler, whether or not it succeeded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Run {
    /// The exit status, or 128 plus the signal.
    pub status: i32,
    /// What it printed on standard output.
    pub stdout: Bytes,
    /// What it printed on standard error.
    pub stderr: Bytes,
    /// What it wrote.
    pub files: Vec<OutputFile>,
}

/// One file that a compiler wrote.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OutputFile {
    /// Which of the command line's outputs it is, counted from 0.
    pub output: u32,
    /// The file's name, if that output is a folder.
    pub name: Bytes,
    /// All of its bytes.
    pub content: Bytes,
}

impl Run {
    /// The bytes of all that it wrote and printed.
    pub fn size(&self) -> usize {
        let files: usize = self.files.iter().map(|file| file.content.len()).sum();
        files + self.stdout.len() + self.stderr.len()
    }
}

/// A run together with what a recorder saw of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// A client leaves it out if the compile failed or cannot be stored.
    pub run: Option<Run>,
    /// In the order of their first occurrence.
    pub observations: Vec<Observation>,
    /// Whether a file that was read may have brought the caller's paths into the result.
    pub mentions_paths: bool,
    /// How long the compiler ran.
    pub compile_micros: u64,
    /// Why a successful compile cannot be stored.
    pub not_stored: Option<NotStored>,
    /// Whether a persistent worker or a fork server ran it.
    pub warm: bool,
    /// The signal of which the compiler itself died. It does not cross to the daemon.
    pub signal: Option<i32>,
    /// The stored remainders that stood in for a part of the compile. Only the daemon knows them.
    pub cutoffs: Vec<Entry>,
}

impl Report {
    /// The time that its cutoffs saved, if it had any.
    pub fn cutoff_micros(&self) -> Option<u64> {
        self.cutoffs.iter().map(|entry| entry.compile_micros).reduce(u64::saturating_add)
    }
}

/// Why a successful compile is not stored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum NotStored {
    #[error("a file changed during the compile")]
    Changed,
    #[error("the source uses the date or time")]
    Clock,
    #[error("the compiler read a device, a pipe or an unreadable file")]
    OddInput,
    #[error("the compiler wrote a file that its command line does not name")]
    UnknownOutput,
    #[error("the compiler did not write its output")]
    NoOutput,
    #[error("the compiler printed an error, and exited with 0")]
    HiddenFailure,
    #[error("the compiler's file accesses cannot be followed")]
    Untraceable,
    #[error("the compiler used the network, or another socket")]
    Network,
    #[error("the compiler made a link, set a mode or a time, or moved a file of another's")]
    Unrepeatable,
    #[error("the tool used a terminal, a random device, /proc or /sys")]
    Machine,
    #[error("the tool left a process running")]
    Survivor,
    #[error("the tool read, examined or appended to a file that it writes")]
    OwnOutput,
    #[error("the compiler ran a script that it does not run for --version")]
    HiddenScript,
    #[error("the result names a temporary file")]
    TemporaryName,
    #[error("the portable recorder cannot follow {0}")]
    Unsure(&'static str),
    /// The compile went on past a limit of size.
    #[error(transparent)]
    TooLarge(LimitExceeded),
    /// The compiler's status was not 0.
    #[error("the compile failed")]
    Failed,
    /// The disk is full or read-only.
    #[error("the store cannot be written")]
    Unwritable,
    /// The caller has set `read_only`, or its cache folder is mounted so.
    #[error("the cache is read-only")]
    ReadOnly,
    /// A pipeline's tools ran as plain subprocesses, for this reason.
    #[error("{0}")]
    NoSandbox(String),
    /// The reason that another process gave.
    #[error("{0}")]
    Reported(String),
}

impl From<Uncacheable> for NotStored {
    fn from(reason: Uncacheable) -> Self {
        Self::Reported(reason.to_string())
    }
}
