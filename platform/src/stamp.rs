//! What the file system says of a file, as a stand-in for its content.

use rustix::fs::{FileType, Stat};
use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;

const NANOS: i128 = 1_000_000_000;

/// Changes with every write, once it has settled. Nobody can set the change time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    device: u64,
    inode: u64,
    pub size: u64,
    modified: i128,
    changed: i128,
    pub kind: FileType,
}

impl From<Stat> for Stamp {
    fn from(stat: Stat) -> Self {
        Self {
            device: stat.st_dev,
            inode: stat.st_ino,
            size: stat.st_size as u64,
            modified: i128::from(stat.st_mtime) * NANOS + i128::from(stat.st_mtime_nsec),
            changed: i128::from(stat.st_ctime) * NANOS + i128::from(stat.st_ctime_nsec),
            kind: FileType::from_raw_mode(stat.st_mode),
        }
    }
}

impl Stamp {
    pub fn of(path: &[u8]) -> rustix::io::Result<Self> {
        rustix::fs::stat(path).map(Self::from)
    }

    /// Equal for two names of one file, and never zero.
    pub fn identity(&self) -> u64 {
        (self.inode ^ self.device.wrapping_mul(0x9e37_79b9_7f4a_7c15)).max(1)
    }

    pub fn to_bytes(self) -> [u8; 40] {
        let fields =
            [self.device, self.inode, self.size, self.modified as u64, self.changed as u64];
        let mut bytes = [0; 40];
        bytes.copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
        bytes
    }

    /// How long until the file's last change is `margin` older than the clock tick in which it
    /// happened. Within that tick, another write would leave the stamp as it is.
    pub fn unsettled_for(&self, margin: Duration) -> Option<Duration> {
        // File systems take their times from this clock, and some round them down.
        let now = clock_gettime(ClockId::RealtimeCoarse);
        let now = i128::from(now.tv_sec) * NANOS + i128::from(now.tv_nsec);
        let rounding = [(NANOS, 2 * NANOS), (NANOS / 100, NANOS / 100), (1000, 1000)];
        let tick = rounding.iter().find(|(unit, _)| self.changed % unit == 0).map_or(1, |r| r.1);
        let left = self.changed + tick + margin.as_nanos() as i128 - now;
        (left > 0).then(|| Duration::from_nanos(left.try_into().unwrap_or(u64::MAX)))
    }

    /// Waits for the tick of the last change to pass. False if that would take too long.
    pub fn settle(&self) -> bool {
        const PATIENCE: Duration = Duration::from_millis(25);
        while let Some(left) = self.unsettled_for(Duration::ZERO) {
            if left > PATIENCE {
                return false;
            }
            std::thread::sleep(left.min(Duration::from_micros(500)));
        }
        true
    }
}
