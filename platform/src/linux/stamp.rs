//! What the file system says of a file, and when that can stand for the file's content.
//!
//! A write sets a file's change time, and no program can set it back. That argument fails in three
//! ways, which [`Stamp::proves_content`] rules out. The builder of an image chooses all of its
//! times. A write through a mapping sets the time only when it makes a clean page dirty, and on
//! tmpfs not even then. A network file system or FUSE reports whatever its server says.

use rustix::fs::{AtFlags, CWD, StatxFlags, StatxTimestamp};
use rustix::time::{ClockId, clock_gettime};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::LazyLock;

pub use crate::unix::stamps::*;

/// ext2 to ext4, XFS, Btrfs, ZFS, F2FS and bcachefs.
const DISKS: [u32; 6] = [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0xf2f5_2010, 0xca45_1a4e];
/// SquashFS and EROFS, which cannot be written.
const IMAGES: [u32; 2] = [0x7371_7368, 0xe0f5_e1e2];
const OVERLAY: u32 = 0x794c_7630;

/// The major numbers of devices that pass from one file system to the next: anonymous ones, loop
/// devices and network block devices.
const REUSED_DEVICES: [u32; 3] = [0, 7, 43];

/// Linux 6.8 and later give each mount a number that is not used again until the next boot.
const UNIQUE_MOUNT: StatxFlags = StatxFlags::from_bits_retain(0x4000);

impl Stamp {
    /// Follows links.
    pub fn of(path: &[u8]) -> io::Result<Self> {
        Self::at(CWD, path, AtFlags::empty())
    }

    pub fn of_link(path: &[u8]) -> io::Result<Self> {
        Self::at(CWD, path, AtFlags::SYMLINK_NOFOLLOW)
    }

    pub fn of_file(file: impl AsFd) -> io::Result<Self> {
        Self::at(file, b"", AtFlags::EMPTY_PATH)
    }

    pub(super) fn at(folder: impl AsFd, path: &[u8], flags: AtFlags) -> io::Result<Self> {
        let wanted = StatxFlags::BASIC_STATS | UNIQUE_MOUNT;
        let found = rustix::fs::statx(folder, path, flags | AtFlags::NO_AUTOMOUNT, wanted)?;
        let nanos = |t: StatxTimestamp| i128::from(t.tv_sec) * NANOS + i128::from(t.tv_nsec);
        Ok(Self {
            device: rustix::fs::makedev(found.stx_dev_major, found.stx_dev_minor),
            inode: found.stx_ino,
            size: found.stx_size,
            modified: nanos(found.stx_mtime),
            changed: nanos(found.stx_ctime),
            mount: (found.stx_mask & UNIQUE_MOUNT.bits() != 0).then_some(found.stx_mnt_id),
            kind: file_type(found.stx_mode.into()),
        })
    }

    /// The name under which to remember what [`Self::proves_content`] has vouched for. Where
    /// another image could bring the same stamp, the name holds for this mount only.
    pub fn name(&self) -> Option<Vec<u8>> {
        static BOOT: LazyLock<Option<Vec<u8>>> =
            LazyLock::new(|| std::fs::read("/proc/sys/kernel/random/boot_id").ok());
        let (mount, boot) = match self.is_unique() {
            true => (0, &[][..]),
            false => (self.mount.unwrap_or(0), BOOT.as_deref()?),
        };
        Some([&self.to_bytes()[..], &mount.to_le_bytes(), boot].concat())
    }

    fn is_unique(&self) -> bool {
        self.is_dated_by_kernel() && !REUSED_DEVICES.contains(&rustix::fs::major(self.device))
    }

    /// Whether the content of `file`, as read from now on, stays the same for as long as its
    /// [`Self::name`] does. `file` is open for reading only, and this is its stamp.
    pub fn proves_content(&self, file: &File) -> bool {
        let Ok(system) = rustix::fs::fstatfs(file).map(|found| found.f_type as u32) else {
            return false;
        };
        let is_mount_known = self.mount.is_some();
        if IMAGES.contains(&system) {
            return is_mount_known && !self.is_unique();
        }
        if self.unsettled_for(QUIET_TIME).is_some() {
            return false;
        }
        if system == OVERLAY {
            // EROFS has nanoseconds, but only one time.
            let is_no_image = self.is_dated_by_kernel() && self.changed != self.modified;
            return (is_mount_known || is_no_image) && write_back_from_disk(file);
        }
        DISKS.contains(&system)
            && (is_mount_known || self.is_dated_by_kernel())
            && has_no_writer(file).unwrap_or_else(|_| file.sync_data().is_ok())
    }

    /// The same for the names in a folder, which no mapping can change. An overlay's folder shows
    /// the stamp of one layer and the names of all, so its stamp counts for one mount only.
    pub(super) fn proves_names(&self, folder: impl AsFd) -> bool {
        let system = rustix::fs::fstatfs(folder).map_or(0, |found| found.f_type as u32);
        let is_known = DISKS.contains(&system) || (system == OVERLAY && !self.is_unique());
        is_known
            && (self.mount.is_some() || self.is_unique())
            && self.unsettled_for(QUIET_TIME).is_none()
    }

    /// File systems take their times from this clock.
    pub(crate) fn file_clock() -> i128 {
        let now = clock_gettime(ClockId::RealtimeCoarse);
        i128::from(now.tv_sec) * NANOS + i128::from(now.tv_nsec)
    }
}

/// A read lease is refused while anyone has the file open or mapped for writing. Only the owner
/// may ask. Anyone else has to write the dirty pages back, after which a write sets the time again.
#[allow(unsafe_code)]
fn has_no_writer(file: &File) -> io::Result<bool> {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: each of these commands takes a plain number.
    let control = |command, value: libc::c_int| match unsafe {
        libc::fcntl(file.as_raw_fd(), command, value)
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    };
    // A writer that came during the lease would end us by SIGIO. This signal is ignored.
    control(F_SETSIG, libc::SIGURG)?;
    match control(libc::F_SETLEASE, libc::F_RDLCK) {
        Ok(()) => control(libc::F_SETLEASE, libc::F_UNLCK).map(|()| true),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
        Err(error) => Err(error),
    }
}

/// An overlay hides what it is made of, and its leases miss mappings. But it passes `FIEMAP` on to
/// the real file. That writes the dirty pages back, and fails on tmpfs, NFS and FUSE.
#[allow(unsafe_code)]
fn write_back_from_disk(file: &File) -> bool {
    #[repr(C)]
    struct Request {
        start: u64,
        length: u64,
        flags: u32,
        extent_counts: [u32; 3],
    }
    const FIEMAP: libc::Ioctl = 0xc020_660b_u32 as libc::Ioctl;
    const SYNC: u32 = 1;
    let mut request = Request { start: 0, length: 1, flags: SYNC, extent_counts: [0; 3] };
    // SAFETY: this is the kernel's `fiemap`. It offers no room for extents, so none are written.
    unsafe { libc::ioctl(file.as_raw_fd(), FIEMAP, &raw mut request) == 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dated(major: u32, changed: i128, mount: u64) -> Stamp {
        let (device, kind) = (rustix::fs::makedev(major, 0), FileType::File);
        Stamp { device, inode: 2, size: 3, modified: 0, changed, mount: Some(mount), kind }
    }

    #[test]
    fn a_stamp_that_an_image_could_repeat_is_named_for_its_mount() {
        let outlives_mount =
            |major, changed| dated(major, changed, 1).name() == dated(major, changed, 2).name();
        assert!(outlives_mount(8, NANOS + 1));
        assert!(!outlives_mount(8, NANOS));
        assert!(!outlives_mount(7, NANOS + 1));
    }

    #[test]
    fn a_time_in_the_future_is_not_waited_for_and_not_relied_on() {
        let stamp = dated(8, Stamp::file_clock() + 3600 * NANOS, 1);
        assert!(stamp.settle());
        assert!(!stamp.proves_content(&File::open(std::env::current_exe().unwrap()).unwrap()));
    }
}
