//! A folder that is held open and locked, and its files, which are read and written at offsets.

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Makes a folder, and those that lead to it, for its owner alone.
pub fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Takes away all rights but the owner's.
pub fn make_private(path: &Path, found: &fs::Metadata) -> io::Result<()> {
    if found.mode() & 0o077 == 0 {
        return Ok(());
    }
    fs::set_permissions(path, fs::Permissions::from_mode(found.mode() & 0o700))
}

/// The bytes of the disk blocks that a file takes.
pub fn allocated_bytes(found: &fs::Metadata) -> u64 {
    found.blocks() * 512
}

/// Whether an error says that the process lacks descriptors or memory, and nothing about the file.
pub fn is_out_of_resources(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM))
}

pub fn is_mounted_read_only(path: &Path) -> bool {
    let found = rustix::fs::statvfs(path);
    found.is_ok_and(|found| found.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY))
}

pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    fs::read_dir(folder)?.map(name).collect()
}

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    ReadWrite,
    /// As `ReadWrite`, for a private file that does not exist yet.
    CreateNew,
}

/// Files are opened through the handle, so a process whose folder was deleted cannot write into the
/// one that another has made in its place.
pub struct HeldFolder {
    pub path: PathBuf,
    /// Whether its file system is mounted so.
    pub is_read_only: bool,
    handle: File,
    identity: (u64, u64),
}

impl HeldFolder {
    /// Fails with [`io::ErrorKind::ResourceBusy`] if another process holds it. A read-only folder
    /// is not locked, as any number of processes may share it.
    pub fn lock(path: PathBuf) -> io::Result<Self> {
        let handle = File::open(&path)?;
        let identity = identity(&handle.metadata()?);
        let is_read_only = is_mounted_read_only(&path);
        match if is_read_only { Ok(()) } else { handle.try_lock() } {
            Err(fs::TryLockError::WouldBlock) => Err(io::ErrorKind::ResourceBusy.into()),
            // Some network file systems cannot lock a folder.
            Ok(()) | Err(fs::TryLockError::Error(_)) => {
                Ok(Self { path, is_read_only, handle, identity })
            }
        }
    }

    /// Whether its path still leads to it.
    pub fn is_in_place(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|found| identity(&found) == self.identity)
    }

    /// When a file was last added or removed.
    pub fn modified(&self) -> Option<SystemTime> {
        self.handle.metadata().and_then(|found| found.modified()).ok()
    }

    pub fn names(&self) -> io::Result<Vec<String>> {
        names_in(&self.path)
    }

    pub fn open(&self, name: &str, access: Access) -> io::Result<OffsetFile> {
        let access = match access {
            Access::Read => OFlags::RDONLY,
            Access::ReadWrite => OFlags::RDWR,
            Access::CreateNew => OFlags::RDWR | OFlags::CREATE | OFlags::EXCL,
        };
        let flags = access | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let file = rustix::fs::openat(&self.handle, name, flags, Mode::RUSR | Mode::WUSR)?;
        Ok(OffsetFile(file.into()))
    }

    pub fn length_of(&self, name: &str) -> io::Result<u64> {
        Ok(rustix::fs::statat(&self.handle, name, AtFlags::empty())?.st_size as u64)
    }

    /// Deletes a file or a whole folder, if it is there.
    pub fn delete(&self, name: &str) -> io::Result<()> {
        match rustix::fs::unlinkat(&self.handle, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(Errno::ISDIR) if self.is_in_place() => fs::remove_dir_all(self.path.join(name)),
            Err(error) => Err(error.into()),
        }
    }
}

impl Drop for HeldFolder {
    fn drop(&mut self) {
        // A child between fork and exec shares the handle, and would keep the lock.
        let _ = self.handle.unlock();
    }
}

fn identity(found: &fs::Metadata) -> (u64, u64) {
    (found.dev(), found.ino())
}

/// A file without a position, which threads can therefore share.
pub struct OffsetFile(File);

impl OffsetFile {
    pub fn length(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    pub fn set_length(&self, length: u64) -> io::Result<()> {
        self.0.set_len(length)
    }

    pub fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(bytes, offset)
    }

    pub fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.read_exact_at(bytes, offset)
    }

    pub fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }
}
