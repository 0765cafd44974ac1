//! What a stamp is on every Unix. Each kernel's folder says how one is read, and what it proves.

use std::io;
use std::time::Duration;

pub use crate::types::FileType;

pub(crate) const NANOS: i128 = 1_000_000_000;

/// A write sets the change time when it begins, and may still be copying a little later.
pub(crate) const QUIET_TIME: Duration = Duration::from_millis(100);

/// Longer than any tick of the kernel's coarse clock.
const LONGEST_TICK: Duration = Duration::from_millis(25);

/// A file's place, size and times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub(crate) device: u64,
    pub(crate) inode: u64,
    pub size: u64,
    pub(crate) modified: i128,
    pub(crate) changed: i128,
    pub(crate) mount: Option<u64>,
    pub kind: FileType,
}

/// What a script can test of a file beside its content: its mode, its owners and its time.
pub fn attributes(path: &[u8]) -> io::Result<Vec<u8>> {
    let found = rustix::fs::stat(path)?;
    let (seconds, nanos) = (found.st_mtime as u64, found.st_mtime_nsec as u64);
    let fields = [found.st_mode.into(), found.st_uid.into(), found.st_gid.into(), seconds, nanos];
    Ok(fields.map(u64::to_le_bytes).concat())
}

pub(crate) fn file_type(mode: rustix::fs::RawMode) -> FileType {
    match rustix::fs::FileType::from_raw_mode(mode) {
        rustix::fs::FileType::RegularFile => FileType::File,
        rustix::fs::FileType::Directory => FileType::Folder,
        rustix::fs::FileType::Symlink => FileType::Link,
        _ => FileType::Other,
    }
}

impl Stamp {
    /// Equal for two names of one file, and never zero.
    pub fn identity(&self) -> u64 {
        (self.inode ^ self.device.wrapping_mul(0x9e37_79b9_7f4a_7c15)).max(1)
    }

    /// Equal for every mount of the file. Other bytes show a change, but equal ones prove nothing.
    pub fn to_bytes(self) -> [u8; 40] {
        let fields =
            [self.device, self.inode, self.size, self.modified as u64, self.changed as u64];
        let mut bytes = [0; 40];
        bytes.copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
        bytes
    }

    /// The builders of images write whole seconds.
    pub(crate) fn is_dated_by_kernel(&self) -> bool {
        self.changed % NANOS != 0
    }

    /// How long until the file's last change is `margin` older than the clock tick in which it
    /// happened. Within that tick, another write would leave the stamp as it is.
    pub(crate) fn unsettled_for(&self, margin: Duration) -> Option<Duration> {
        // Some file systems round their times down.
        let rounding = [(NANOS, 2 * NANOS), (NANOS / 100, NANOS / 100), (1000, 1000)];
        let tick = rounding.iter().find(|(unit, _)| self.changed % unit == 0).map_or(1, |r| r.1);
        let left = self.changed + tick + margin.as_nanos() as i128 - Self::file_clock();
        (left > 0).then(|| Duration::from_nanos(left.try_into().unwrap_or(u64::MAX)))
    }

    /// Waits until a write would change the stamp. False if that would take too long.
    pub fn settle(&self) -> bool {
        // The clock was set back, so a write would give the file an earlier time.
        if self.changed > Self::file_clock() + LONGEST_TICK.as_nanos() as i128 {
            return true;
        }
        while let Some(left) = self.unsettled_for(Duration::ZERO) {
            if left > LONGEST_TICK {
                return false;
            }
            std::thread::sleep(left.min(Duration::from_micros(500)));
        }
        true
    }
}
