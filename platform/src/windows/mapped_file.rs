//! A file that is written through memory. A write takes no system call, and outlives a killed process.

use super::folders::FileId;
use memmap2::MmapMut;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub struct MappedFile {
    path: PathBuf,
    id: Option<FileId>,
    memory: MmapMut,
}

impl MappedFile {
    /// Replaces any file at `path` with zeroes. They have their room on the disk, so no write fails.
    pub fn create(path: &Path, length: usize) -> io::Result<Self> {
        let _ = fs::remove_file(path);
        let file = File::create_new(path)?;
        file.set_len(length as u64)?;
        // SAFETY: the memory is only written, and the system lets nobody shorten a mapped file.
        let memory = unsafe { MmapMut::map_mut(&file)? };
        Ok(Self { path: path.into(), id: FileId::of_file(&file), memory })
    }

    /// Bytes past the end are left out.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let room = self.memory.get_mut(offset..).unwrap_or_default();
        let count = bytes.len().min(room.len());
        room[..count].copy_from_slice(&bytes[..count]);
    }

    /// Whether writes still reach the file at its path.
    pub fn is_intact(&self) -> bool {
        FileId::at(&self.path) == self.id
    }
}
