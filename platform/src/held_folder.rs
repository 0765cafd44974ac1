//! A folder that is held open and locked, and its files, which are read and written at offsets.

use crate::folders::FileId;
use crate::system::files::FileExt;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use crate::system::files::{
    LockedFolder, allocated_bytes, create_private, is_mounted_read_only, is_out_of_resources,
    make_private,
};
pub use crate::types::Access;

pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    fs::read_dir(folder)?.map(name).collect()
}

/// Files are opened through the handle, so a process whose folder was deleted cannot write into the
/// one that another has made in its place.
pub struct HeldFolder {
    pub path: PathBuf,
    /// Whether its file system is mounted so.
    pub is_read_only: bool,
    folder: LockedFolder,
}

impl HeldFolder {
    /// Fails with [`io::ErrorKind::ResourceBusy`] if another process holds it. A read-only folder
    /// is not locked, as any number of processes may share it.
    pub fn lock(path: PathBuf) -> io::Result<Self> {
        let folder = LockedFolder::open(&path)?;
        let is_read_only = is_mounted_read_only(&path);
        if !is_read_only && !folder.try_lock() {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        Ok(Self { path, is_read_only, folder })
    }

    /// Whether its path still leads to it.
    pub fn is_in_place(&self) -> bool {
        FileId::at(&self.path) == Some(self.folder.id)
    }

    /// When a file was last added or removed.
    pub fn modified(&self) -> Option<SystemTime> {
        self.folder.handle.metadata().and_then(|found| found.modified()).ok()
    }

    pub fn names(&self) -> io::Result<Vec<String>> {
        names_in(&self.path)
    }

    pub fn open(&self, name: &str, access: Access) -> io::Result<OffsetFile> {
        self.folder.open_file(name, access).map(OffsetFile)
    }

    pub fn length_of(&self, name: &str) -> io::Result<u64> {
        self.folder.length_of(name)
    }

    /// Deletes a file or a whole folder, if it is there.
    pub fn delete(&self, name: &str) -> io::Result<()> {
        match self.folder.remove_file(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(_) if self.is_in_place() && self.path.join(name).is_dir() => {
                fs::remove_dir_all(self.path.join(name))
            }
            removed => removed,
        }
    }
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
