//! What only Linux does with files.

use crate::{as_path, folders::FileId};
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

/// The folder that lists this process's descriptors.
pub const OWN_DESCRIPTORS: &str = "/proc/self/fd";

/// The variables that steer the dynamic loader.
pub const LOADER_VARIABLES: [&str; 3] = ["LD_AUDIT", "LD_LIBRARY_PATH", "LD_PRELOAD"];

/// The file of the running program. Without `/proc`, the path that it was started by leads there.
pub fn own_path() -> Option<PathBuf> {
    let started_by = || as_path(rustix::param::linux_execfn().to_bytes()).canonicalize();
    std::env::current_exe().or_else(|_| started_by()).ok()
}

pub fn own_id() -> Option<FileId> {
    FileId::at("/proc/self/exe")
}

/// What stands behind a memory file.
pub struct Backing(File);

impl Backing {
    pub fn new() -> io::Result<Self> {
        Ok(Self(memfd_create("shadercache", MemfdFlags::CLOEXEC)?.into()))
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    pub fn path(&self) -> PathBuf {
        format!("{OWN_DESCRIPTORS}/{}", self.0.as_raw_fd()).into()
    }
}
