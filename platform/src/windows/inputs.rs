//! What a recorder and the file hasher need to know of the system's files.

use super::api::{make_sparse, open_with};
use super::paths::as_path;
use std::fs::File;
use std::io;
use std::os::windows::fs::FileExt;
use std::path::Path;
use windows_sys::Win32::Foundation::GENERIC_READ;

pub const NULL_DEVICE: &str = "NUL";

/// The loader keeps no index in a file, and no file has this path.
pub const LOADER_CACHE: &str = "";

/// The variables that steer the loader.
pub const LOADER_VARIABLES: [&str; 1] = ["PATH"];

/// The time zone is in the registry, and in no file.
pub const TIME_ZONES: [&str; 0] = [];

/// Without these a program finds no sockets, shell or temporary folder. They are in the order that
/// a process's variables must have.
pub(crate) const SYSTEM_VARIABLES: [&str; 7] =
    ["COMPUTERNAME", "ComSpec", "PATHEXT", "SystemDrive", "SystemRoot", "TEMP", "TMP"];

pub fn open_to_read(path: &[u8]) -> io::Result<File> {
    open_with(as_path(path), GENERIC_READ, 0)
}

/// A file in a private folder, which several processes read and write in place.
pub struct SharedFile(File);

impl SharedFile {
    /// Makes the file if there is none.
    pub fn open(path: &Path) -> io::Result<Self> {
        let opened = || File::options().read(true).write(true).open(path);
        opened()
            .or_else(|_| File::create_new(path).inspect(make_sparse))
            .or_else(|_| opened())
            .map(Self)
    }

    pub fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.seek_read(bytes, offset)
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.0.seek_write(bytes, offset)
    }
}
