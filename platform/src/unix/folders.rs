//! The user's standard folders, and whose a file is.

use etcetera::base_strategy::{BaseStrategy, Xdg};
use rustix::process::geteuid;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub use crate::types::Owner;

pub fn home() -> Option<PathBuf> {
    absolute_variable("HOME")
}

pub fn cache() -> Option<PathBuf> {
    standard("XDG_CACHE_HOME", Xdg::cache_dir)
}

pub fn config() -> Option<PathBuf> {
    standard("XDG_CONFIG_HOME", Xdg::config_dir)
}

/// Without `HOME`, etcetera would ask the user database. That is slow, and gives service accounts a
/// folder that does not exist.
fn standard(variable: &str, folder: fn(&Xdg) -> PathBuf) -> Option<PathBuf> {
    match home() {
        Some(_) => Xdg::new().ok().as_ref().map(folder),
        None => absolute_variable(variable),
    }
}

fn absolute_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Folders for temporary files, the usual one first. A container may have only one that it can write.
pub fn temporary() -> [PathBuf; 3] {
    [std::env::temp_dir(), "/tmp".into(), "/dev/shm".into()]
}

/// Opens a file, and the folders between it and `ancestor`, to those who may use `ancestor`.
pub fn share_like_ancestor(file: &Path, ancestor: &Path) -> io::Result<()> {
    let mode = fs::metadata(ancestor)?.mode() & 0o2777;
    fs::set_permissions(file, fs::Permissions::from_mode(mode & 0o666))?;
    for folder in file.ancestors().skip(1).take_while(|&folder| folder != ancestor) {
        let found = fs::metadata(folder)?;
        if found.mode() & 0o077 == 0 && owner(folder, &found) == Owner::ThisUser {
            fs::set_permissions(folder, fs::Permissions::from_mode(mode))?;
        }
    }
    Ok(())
}

/// Tells this user's files from others' in a folder that all share.
pub fn user_id() -> u32 {
    geteuid().as_raw()
}

/// `found` is what lies at the path.
pub fn owner(_path: &Path, found: &Metadata) -> Owner {
    match found.uid() {
        owner if owner == user_id() => Owner::ThisUser,
        0 => Owner::System,
        _ => Owner::OtherUser,
    }
}

/// Gives a folder's owner all rights to it, and nobody else any.
pub fn reserve_for_owner(path: &Path, found: &Metadata) -> io::Result<()> {
    if found.mode() & 0o777 == 0o700 {
        return Ok(());
    }
    fs::set_permissions(path, fs::Permissions::from_mode(0o700))
}

/// Equal for two paths or handles of one file. Unlike `same_file`, it need not open it, which a
/// socket does not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct FileId(pub(crate) u64, pub(crate) u64);

impl FileId {
    pub fn of_file(file: &File) -> Option<Self> {
        file.metadata().ok().as_ref().map(Self::of)
    }

    pub(crate) fn of(found: &Metadata) -> Self {
        Self(found.dev(), found.ino())
    }

    pub fn at(path: impl AsRef<Path>) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::of)
    }
}
