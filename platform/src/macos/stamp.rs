//! What macOS says of a file, and when that can stand for the file's content.
//!
//! Only APFS on a local disk is trusted. Its change times have nanoseconds, and only the kernel
//! sets them. A write through a mapping shows when its pages are written back.

use rustix::fs::{AtFlags, Stat};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::time::{SystemTime, UNIX_EPOCH};

pub use crate::unix::stamps::*;

impl Stamp {
    /// Follows links.
    pub fn of(path: &[u8]) -> io::Result<Self> {
        Ok(Self::from_stat(rustix::fs::stat(path)?))
    }

    pub fn of_link(path: &[u8]) -> io::Result<Self> {
        Ok(Self::from_stat(rustix::fs::statat(rustix::fs::CWD, path, AtFlags::SYMLINK_NOFOLLOW)?))
    }

    pub fn of_file(file: impl AsFd) -> io::Result<Self> {
        Ok(Self::from_stat(rustix::fs::fstat(file)?))
    }

    fn from_stat(found: Stat) -> Self {
        let nanos = |seconds: i64, nanos: i64| i128::from(seconds) * NANOS + i128::from(nanos);
        Self {
            device: found.st_dev as u64,
            inode: found.st_ino,
            size: found.st_size as u64,
            modified: nanos(found.st_mtime, found.st_mtime_nsec),
            changed: nanos(found.st_ctime, found.st_ctime_nsec),
            mount: None,
            kind: file_type(found.st_mode),
        }
    }

    /// The name under which to remember what [`Self::proves_content`] has vouched for.
    pub fn name(&self) -> Option<Vec<u8>> {
        Some(self.to_bytes().into())
    }

    /// Whether the content of `file`, as read from now on, stays the same for as long as its
    /// [`Self::name`] does. `file` is open for reading only, and this is its stamp.
    pub fn proves_content(&self, file: &File) -> bool {
        let Ok(system) = rustix::fs::fstatfs(file) else { return false };
        system.f_fstypename.map(|letter| letter as u8).starts_with(b"apfs\0")
            && system.f_flags & libc::MNT_LOCAL as u32 != 0
            && self.is_dated_by_kernel()
            && self.unsettled_for(QUIET_TIME).is_none()
            && rustix::fs::fsync(file).is_ok()
    }

    /// File systems take their times from this clock.
    pub(crate) fn file_clock() -> i128 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i128)
    }
}
