//! Digests of files, remembered by their stamps in a table that all of a user's clients share.
//!
//! ```text
//! file   = bucket{65536}          sparse
//! bucket = slot{4}
//! slot   = digest[32] check[16]   check = BLAKE3(stamp digest), cut
//! ```
//! There is no lock: a torn or damaged slot fails its check, and the file is hashed again.

use shadercache_model::Digest;
use shadercache_platform::stamp::Stamp;
use std::fs::{File, OpenOptions};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

const BUCKET_BITS: u32 = 16;
const SLOT_BYTES: usize = 48;
const SLOTS: usize = 4;

/// A write sets the change time when it begins, and may still be copying a little later.
const QUIET_TIME: Duration = Duration::from_millis(100);

/// ext2 to ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS, F2FS, bcachefs, SquashFS and EROFS. Network
/// file systems answer `stat` from a cache, and FUSE and FAT need not keep a change time.
const TRUSTED_FILE_SYSTEMS: [u32; 10] = [
    0xef53,
    0x5846_5342,
    0x9123_683e,
    0x0102_1994,
    0x794c_7630,
    0x2fc1_2fc1,
    0xf2f5_2010,
    0xca45_1a4e,
    0x7371_7368,
    0xe0f5_e1e2,
];

pub struct DigestTable(File);

impl DigestTable {
    pub fn open(folder: &Path) -> Option<Self> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).truncate(false).mode(0o600);
        options.open(folder.join("digests-1")).ok().map(Self)
    }

    pub fn get(&self, stamp: &Stamp) -> Option<Digest> {
        let bucket = self.bucket(stamp);
        let mut slots = bucket.chunks(SLOT_BYTES).filter(|slot| slot[32..] != [0; 16]);
        slots
            .find_map(|slot| Digest::from_slice(&slot[..32]).filter(|d| slot_for(stamp, d) == slot))
    }

    /// Whether a digest of this file, read from now on, stays right for as long as its stamp does.
    pub fn can_trust(file: &File, stamp: &Stamp) -> bool {
        let is_trusted =
            |system: rustix::fs::StatFs| TRUSTED_FILE_SYSTEMS.contains(&(system.f_type as u32));
        stamp.unsettled_for(QUIET_TIME).is_none() && rustix::fs::fstatfs(file).is_ok_and(is_trusted)
    }

    /// The newest slot comes first, as it is the likeliest to be asked for.
    pub fn put(&self, stamp: &Stamp, digest: &Digest) {
        let mut bucket = self.bucket(stamp);
        let slot = slot_for(stamp, digest);
        if !bucket.starts_with(&slot) {
            bucket.rotate_right(SLOT_BYTES);
            bucket[..SLOT_BYTES].copy_from_slice(&slot);
            // On a full disk the file is only hashed again.
            let _ = self.0.write_at(&bucket, offset(stamp));
        }
    }

    fn bucket(&self, stamp: &Stamp) -> [u8; SLOT_BYTES * SLOTS] {
        let mut bucket = [0; SLOT_BYTES * SLOTS];
        // What cannot be read stays empty.
        let _ = self.0.read_at(&mut bucket, offset(stamp));
        bucket
    }
}

/// Neighbouring inodes share pages, which keeps the table's disk use near that of its slots.
fn offset(stamp: &Stamp) -> u64 {
    (stamp.identity() % (1 << BUCKET_BITS)) * (SLOT_BYTES * SLOTS) as u64
}

fn slot_for(stamp: &Stamp, digest: &Digest) -> [u8; SLOT_BYTES] {
    let check = Digest::of(&[&stamp.to_bytes()[..], &digest.0].concat());
    let mut slot = [0; SLOT_BYTES];
    slot[..32].copy_from_slice(&digest.0);
    slot[32..].copy_from_slice(&check.0[..16]);
    slot
}
