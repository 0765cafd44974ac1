//! What only Linux does with files.

use crate::{as_path, folders::FileId};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use std::io;
use std::path::{Path, PathBuf};

/// The folder that lists this process's descriptors.
pub const OWN_DESCRIPTORS: &str = "/proc/self/fd";

/// Swaps the names of two files. Some file systems cannot.
pub fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    Ok(renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?)
}

/// The file of the running program. Without `/proc`, the path that it was started by leads there.
pub fn own_path() -> Option<PathBuf> {
    let started_by = || as_path(rustix::param::linux_execfn().to_bytes()).canonicalize();
    std::env::current_exe().or_else(|_| started_by()).ok()
}

pub fn own_id() -> Option<FileId> {
    FileId::at("/proc/self/exe")
}
