//! What a recorder and the file hasher need to know of the system's files.

use rustix::fs::{Mode, OFlags};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

pub use super::kernel::files::LOADER_VARIABLES;

pub const NULL_DEVICE: &str = "/dev/null";

/// The dynamic loader's index of libraries. It differs between machines.
pub const LOADER_CACHE: &str = "/etc/ld.so.cache";

/// The C library reads files at or under these paths to turn the clock into a date.
pub const TIME_ZONES: [&str; 2] = ["/etc/localtime", "/usr/share/zoneinfo"];

/// Does not wait if a pipe has taken the file's place.
pub fn open_to_read(path: &[u8]) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// A file of this user's alone, which several processes read and write in place.
pub struct SharedFile(File);

impl SharedFile {
    /// Makes the file if there is none.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false).mode(0o600);
        options.open(path).map(Self)
    }

    pub fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(bytes, offset)
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.0.write_at(bytes, offset)
    }
}
