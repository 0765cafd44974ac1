//! What a caller asks for, and what it gets.

use crate::stop::Stopped;
use bstr::BString;
use bytes::Bytes;
use shadercache_model::{BadCommand, Digest, FilePath, FileTable, Priority};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

pub(super) type Callback = Arc<dyn Fn(&[u8]) -> Option<Bytes> + Send + Sync>;

/// Where a compile finds its files: in the tables, then by the callback, then in the folders.
/// Clones share their tables, so that a file is hashed once for all compiles.
#[derive(Clone, Default)]
pub struct Files {
    pub(super) tables: Vec<Arc<FileTable>>,
    pub(super) callback: Option<Callback>,
    pub(super) folders: Vec<PathBuf>,
}

impl Files {
    /// A later table goes before the earlier ones.
    pub fn with_table(mut self, table: impl Into<Arc<FileTable>>) -> Self {
        self.tables.push(table.into());
        self
    }

    /// Adds a table of one file.
    pub fn with_file(self, path: impl AsRef<[u8]>, content: impl Into<Bytes>) -> Self {
        self.with_table(FileTable::from_iter([(path, content)]))
    }

    /// The callback gives the content at a path, or `None`. A compile asks it at most once for
    /// each path, on a hit too, and may ask for paths that it then does not read.
    pub fn with_callback(
        self,
        callback: impl Fn(&[u8]) -> Option<Bytes> + Send + Sync + 'static,
    ) -> Self {
        Self { callback: Some(Arc::new(callback)), ..self }
    }

    /// Lets the compile read what is on the disk under this folder.
    pub fn with_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folders.push(folder.into());
        self
    }
}

/// One run of a compiler.
#[derive(Clone)]
pub struct Request {
    /// The compiler, by its path or its name on `PATH`, and its arguments.
    pub command: Vec<BString>,
    pub files: Files,
    /// Where relative paths start, if not in this process's working folder. It need not exist.
    pub working_folder: Option<PathBuf>,
    pub priority: Priority,
    pub deadline: Option<Instant>,
}

impl Request {
    pub fn new(command: impl IntoIterator<Item = impl AsRef<[u8]>>, files: Files) -> Self {
        let command = command.into_iter().map(|word| word.as_ref().into()).collect();
        Self { command, files, working_folder: None, priority: Priority::Normal, deadline: None }
    }
}

/// What the compiler did, now or earlier, whether or not it succeeded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compiled {
    /// The exit status, or 128 plus the signal.
    pub status: i32,
    pub hit: bool,
    pub stdout: Bytes,
    pub stderr: Bytes,
    /// What it wrote, by the paths of the command line. Nothing is written to a disk.
    pub outputs: Vec<(FilePath, Bytes)>,
    /// The caller's files that it read, in that order.
    pub inputs: Vec<FilePath>,
    /// The compiler that answered.
    pub program: FilePath,
    /// The digest of that program and of all that it loads, if it could be identified.
    pub toolchain_digest: Option<Digest>,
    /// A line for the user, such as why the compile was not cached, or nothing.
    pub notice: String,
}

impl Compiled {
    pub fn output(&self, path: impl AsRef<[u8]>) -> Option<&Bytes> {
        let found = self.outputs.iter().find(|(written, _)| written == path.as_ref());
        found.map(|(_, content)| content)
    }
}

/// Why there is no result. A compile that fails is a result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is malformed, or past a limit.
    #[error("{0}")]
    Invalid(String),
    /// The compiler is missing, or cannot be started.
    #[error("{0}")]
    Failed(String),
    #[error("the call was cancelled")]
    Cancelled,
    #[error("the deadline has passed")]
    TimedOut,
}

impl From<Stopped> for Error {
    fn from(stopped: Stopped) -> Self {
        match stopped {
            Stopped::Cancelled => Self::Cancelled,
            Stopped::TimedOut => Self::TimedOut,
        }
    }
}

impl From<BadCommand> for Error {
    fn from(mistake: BadCommand) -> Self {
        Self::Invalid(mistake.to_string())
    }
}
