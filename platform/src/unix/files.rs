//! The steps of which the code for every system makes its work on files.

use crate::folders::FileId;
use crate::types::Access;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags, renameat_with};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Metadata, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

pub use super::kernel::files::{own_id, own_path};
pub use std::os::unix::fs::FileExt;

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
pub fn allocated_bytes(_path: &Path, found: &fs::Metadata) -> u64 {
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

/// Unlike [`File::open`], it lets Ctrl-C end the wait for a pipe's reader.
pub fn open_to_write(path: &Path) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::from_raw_mode(0o666))?.into())
}

pub fn require_writable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?)
}

pub fn keep_to_owner(file: &File) -> io::Result<()> {
    Ok(rustix::fs::fchmod(file, Mode::RUSR | Mode::WUSR)?)
}

pub fn has_one_name(_path: &Path, found: &Metadata) -> bool {
    found.nlink() == 1
}

pub fn mode_of(found: &Metadata) -> u32 {
    found.mode() & 0o777
}

pub fn create_draft(
    names: &mut tempfile::Builder,
    folder: &Path,
    mode: u32,
) -> io::Result<NamedTempFile> {
    names.permissions(Permissions::from_mode(mode)).tempfile_in(folder)
}

pub fn persist(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    draft.persist(path).map(drop).map_err(|failed| failed.error)
}

/// The name by which a program is called.
pub fn program_name(program: &Path) -> &OsStr {
    program.file_name().unwrap_or_default()
}

pub fn make_link(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

pub fn read_link(link: &Path) -> Option<PathBuf> {
    fs::read_link(link).ok()
}

pub fn remove_link(link: &Path) -> io::Result<()> {
    fs::remove_file(link)
}

/// Whether the link is what [`make_link`] would make now.
pub fn is_link_to(link: &Path, target: &Path) -> bool {
    read_link(link).as_deref() == Some(target)
}

/// The file at the end of all links, if this is one. Any other file takes one system call.
pub fn behind_link(path: &Path) -> Option<PathBuf> {
    path.is_symlink().then(|| path.canonicalize().ok())?
}

/// An open folder, whose files are reached through its handle.
pub struct LockedFolder {
    pub(crate) handle: File,
    pub(crate) id: FileId,
}

impl LockedFolder {
    pub fn open(path: &Path) -> io::Result<Self> {
        let handle = File::open(path)?;
        Ok(Self { id: FileId::of(&handle.metadata()?), handle })
    }

    /// False if another process has it. Some network file systems cannot lock a folder.
    pub fn try_lock(&self) -> bool {
        !matches!(self.handle.try_lock(), Err(TryLockError::WouldBlock))
    }

    pub(crate) fn open_file(&self, name: &str, access: Access) -> io::Result<File> {
        let access = match access {
            Access::Read => OFlags::RDONLY,
            Access::ReadWrite => OFlags::RDWR,
            Access::CreateNew => OFlags::RDWR | OFlags::CREATE | OFlags::EXCL,
        };
        let flags = access | OFlags::CLOEXEC | OFlags::NONBLOCK;
        Ok(rustix::fs::openat(&self.handle, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    pub(crate) fn length_of(&self, name: &str) -> io::Result<u64> {
        Ok(rustix::fs::statat(&self.handle, name, AtFlags::empty())?.st_size as u64)
    }

    pub(crate) fn remove_file(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.handle, name, AtFlags::empty())?)
    }
}

impl Drop for LockedFolder {
    fn drop(&mut self) {
        // A child between fork and exec shares the handle, and would keep the lock.
        let _ = self.handle.unlock();
    }
}

/// Swaps the names of two files. Some file systems cannot.
pub fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    Ok(renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?)
}
