//! What only macOS does with files.

use crate::folders::FileId;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use tempfile::NamedTempFile;

/// The folder that lists this process's descriptors.
pub const OWN_DESCRIPTORS: &str = "/dev/fd";

/// The variables that steer the dynamic loader.
pub const LOADER_VARIABLES: [&str; 3] =
    ["DYLD_FALLBACK_LIBRARY_PATH", "DYLD_INSERT_LIBRARIES", "DYLD_LIBRARY_PATH"];

/// The file of the running program, and not the link that it was started by.
pub fn own_path() -> Option<PathBuf> {
    std::env::current_exe().ok()?.canonicalize().ok()
}

pub fn own_id() -> Option<FileId> {
    FileId::at(std::env::current_exe().ok()?)
}

/// What stands behind a memory file. Only a file with a name can be opened with a new position.
pub struct Backing(NamedTempFile);

impl Backing {
    pub fn new() -> io::Result<Self> {
        NamedTempFile::new().map(Self)
    }

    pub fn file(&self) -> &File {
        self.0.as_file()
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().into()
    }
}
