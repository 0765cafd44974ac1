//! What the file system says of a file, and when that can stand for the file's content.
//!
//! A write sets a file's change time. Unlike on Unix, a program can set that time back, and copying
//! carries it over. So a stamp also holds the number of the file's last record in the volume's
//! journal, which no program can set. [`Stamp::proves_content`] rules out the rest: any file system
//! but a local NTFS, and a writer who still has the file open or mapped, as its times lag until then.

use super::api::{control, file_system, information, open_to_examine, open_with, owned};
use super::folders::{FileId, details};
use super::paths::as_path;
use std::fs::File;
use std::io;
use std::os::windows::fs::MetadataExt;
use std::os::windows::io::AsRawHandle;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use windows_sys::Win32::Foundation::GENERIC_READ;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_BASIC_INFO, FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, FILE_REMOTE_PROTOCOL_INFO,
    FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_TYPE_DISK, FileBasicInfo, FileRemoteProtocolInfo,
    GetFileType, ReOpenFile,
};
use windows_sys::Win32::System::Ioctl::FSCTL_READ_FILE_USN_DATA;

pub use crate::types::FileType;

/// Times count units of 100 ns from the year 1601.
const MILLISECOND: i64 = 10_000;
const UNIX_EPOCH_TIME: i64 = 11_644_473_600_000 * MILLISECOND;

/// The clock of file systems moves every 16 ms.
const TICK: i64 = 17 * MILLISECOND;
const QUIET_TIME: i64 = 100 * MILLISECOND;

/// A file's place, size and times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    id: FileId,
    pub size: u64,
    modified: i64,
    changed: i64,
    /// Zero on a volume without a journal.
    journal_record: u64,
    pub kind: FileType,
}

/// What a script can test of a file beside its content: its attributes and its time.
pub fn attributes(path: &[u8]) -> io::Result<Vec<u8>> {
    let found = as_path(path).metadata()?;
    Ok([found.file_attributes().into(), found.last_write_time()].map(u64::to_le_bytes).concat())
}

impl Stamp {
    const DEVICE: Self = Self {
        id: FileId(0, 0),
        size: 0,
        modified: 0,
        changed: 0,
        journal_record: 0,
        kind: FileType::Other,
    };

    /// Follows links.
    pub fn of(path: &[u8]) -> io::Result<Self> {
        Self::of_file(&open_to_examine(as_path(path))?)
    }

    pub fn of_link(path: &[u8]) -> io::Result<Self> {
        Self::of_file(&open_with(
            as_path(path),
            FILE_READ_ATTRIBUTES,
            FILE_FLAG_OPEN_REPARSE_POINT,
        )?)
    }

    pub fn of_file(file: &File) -> io::Result<Self> {
        // SAFETY: the handle is open.
        if unsafe { GetFileType(file.as_raw_handle()) } != FILE_TYPE_DISK {
            return Ok(Self::DEVICE);
        }
        let found = file.metadata()?;
        // SAFETY: that is the class's structure.
        let times: FILE_BASIC_INFO = unsafe { information(file, FileBasicInfo)? };
        // A `USN_RECORD_V2` with the file's name. Its number is the fourth word.
        let mut record = [0; 80];
        let _ = control(file, FSCTL_READ_FILE_USN_DATA, &mut record);
        Ok(Self {
            id: FileId::of(&details(file)?),
            size: found.len(),
            modified: times.LastWriteTime,
            // FAT has no change time.
            changed: if times.ChangeTime == 0 { times.LastWriteTime } else { times.ChangeTime },
            journal_record: record[3],
            kind: match found.file_type() {
                kind if kind.is_symlink() => FileType::Link,
                kind if kind.is_dir() => FileType::Folder,
                _ => FileType::File,
            },
        })
    }

    /// Equal for two names of one file, and never zero.
    pub fn identity(&self) -> u64 {
        (self.id.1 ^ self.id.0.wrapping_mul(0x9e37_79b9_7f4a_7c15)).max(1)
    }

    /// Other bytes show a change, but equal ones prove nothing.
    pub fn to_bytes(self) -> [u8; 48] {
        let (FileId(volume, index), record) = (self.id, self.journal_record);
        let fields = [volume, index, self.size, self.modified as u64, self.changed as u64, record];
        let mut bytes = [0; 48];
        bytes.copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
        bytes
    }

    /// The name under which to remember what [`Self::proves_content`] has vouched for.
    pub fn name(&self) -> Option<Vec<u8>> {
        Some(self.to_bytes().into())
    }

    /// Whether the content of `file`, as read from now on, stays the same for as long as its
    /// [`Self::name`] does. `file` is open for reading only, and this is its stamp.
    pub fn proves_content(&self, file: &File) -> bool {
        // SAFETY: that is the class's structure.
        let share =
            unsafe { information::<FILE_REMOTE_PROTOCOL_INFO>(file, FileRemoteProtocolInfo) };
        self.changed + TICK + QUIET_TIME < now()
            && share.is_err()
            && file_system(file).is_ok_and(|(name, _)| name == "NTFS")
            && has_no_writer(file)
    }

    /// Waits until a write would change the stamp. False if that would take too long.
    pub fn settle(&self) -> bool {
        // FAT and some servers round their times, by up to two seconds.
        let tick = if self.changed % (10 * MILLISECOND) == 0 { 2000 * MILLISECOND } else { TICK };
        let left = self.changed + tick - now();
        // The clock was set back, so a write would give the file an earlier time.
        if left <= 0 || left > tick + TICK {
            return true;
        }
        if tick == TICK {
            std::thread::sleep(Duration::from_nanos(left as u64 * 100));
        }
        tick == TICK
    }
}

fn now() -> i64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    UNIX_EPOCH_TIME + (since.as_nanos() / 100) as i64
}

/// An open that admits no writer is refused while there is one. It is closed again at once.
fn has_no_writer(file: &File) -> bool {
    let sharing = FILE_SHARE_READ | FILE_SHARE_DELETE;
    // SAFETY: the handle is open, and the call gives a new one.
    unsafe { owned(ReOpenFile(file.as_raw_handle(), GENERIC_READ, sharing, 0)) }.is_ok()
}
