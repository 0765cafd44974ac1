//! The store's folder, held open and locked.

use rustix::fs::{AtFlags, Mode, OFlags};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Raise it when a release could misread what an older one wrote, or the other way round. It stands
/// in a folder's name, where damage to a file cannot turn it into another number.
pub const FORMAT: u32 = 1;

/// The newest format that has a folder in `dir`.
pub fn newest_format(dir: &Path) -> Option<u32> {
    names_in(dir).ok()?.iter().filter_map(|name| name.strip_prefix('v')?.parse().ok()).max()
}

pub fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn names_in(dir: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

/// Files are opened through the handle, so a daemon whose folder was deleted cannot write into the
/// one that another daemon has made in its place.
pub struct Folder {
    pub path: PathBuf,
    handle: File,
}

impl Folder {
    pub fn path_in(dir: &Path) -> PathBuf {
        dir.join(format!("v{FORMAT}"))
    }

    pub fn lock(path: PathBuf) -> io::Result<Self> {
        let handle = File::open(&path)?;
        match handle.try_lock() {
            Err(fs::TryLockError::WouldBlock) => Err(io::Error::other("another daemon has it")),
            // Some network file systems cannot lock a folder.
            Ok(()) | Err(fs::TryLockError::Error(_)) => Ok(Self { path, handle }),
        }
    }

    pub fn is_in_place(&self) -> bool {
        let identity = |found: io::Result<fs::Metadata>| found.ok().map(|m| (m.dev(), m.ino()));
        identity(fs::metadata(&self.path)) == identity(self.handle.metadata())
    }

    pub fn names(&self) -> io::Result<Vec<String>> {
        names_in(&self.path)
    }

    pub fn open(&self, name: &str, access: OFlags) -> io::Result<File> {
        let flags = access | OFlags::CLOEXEC | OFlags::NONBLOCK;
        Ok(rustix::fs::openat(&self.handle, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    pub fn length_of(&self, name: &str) -> io::Result<u64> {
        Ok(rustix::fs::statat(&self.handle, name, AtFlags::empty())?.st_size as u64)
    }

    pub fn delete(&self, name: &str) -> io::Result<()> {
        match rustix::fs::unlinkat(&self.handle, name, AtFlags::empty()) {
            Ok(()) | Err(rustix::io::Errno::NOENT) => Ok(()),
            Err(rustix::io::Errno::ISDIR) if self.is_in_place() => {
                fs::remove_dir_all(self.path.join(name))
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // A child between fork and exec shares the handle, and would keep the lock.
        let _ = self.handle.unlock();
    }
}
