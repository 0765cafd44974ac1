//! Digests of files, remembered by their stamps in a table that all of a user's clients share.
//!
//! ```text
//! file   = bucket{65536}          sparse
//! bucket = slot{4}
//! slot   = digest[32] check[16]   check = BLAKE3(stamp's name, digest), cut
//! ```
//! There is no lock: a torn or damaged slot fails its check, and the file is hashed again.

use shadercache_model::Digest;
use shadercache_platform::inputs::SharedFile;
use shadercache_platform::stamp::Stamp;
use std::path::Path;

const BUCKET_BITS: u32 = 16;
const SLOT_BYTES: usize = 48;
const SLOTS: usize = 4;

pub struct DigestTable(SharedFile);

impl DigestTable {
    pub fn open(folder: &Path) -> Option<Self> {
        SharedFile::open(&folder.join("digests-1")).ok().map(Self)
    }

    pub fn get(&self, stamp: &Stamp) -> Option<Digest> {
        let name = stamp.name()?;
        let bucket = self.bucket(stamp);
        let mut slots = bucket.chunks(SLOT_BYTES).filter(|slot| slot[32..] != [0; 16]);
        slots
            .find_map(|slot| Digest::from_slice(&slot[..32]).filter(|d| slot_for(&name, d) == slot))
    }

    /// The stamp must prove the content. The newest slot comes first, as it is the likeliest to be
    /// asked for.
    pub fn put(&self, stamp: &Stamp, digest: &Digest) {
        let Some(name) = stamp.name() else { return };
        let mut bucket = self.bucket(stamp);
        let slot = slot_for(&name, digest);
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

fn slot_for(name: &[u8], digest: &Digest) -> [u8; SLOT_BYTES] {
    let check = Digest::of(&[name, &digest.0].concat());
    let mut slot = [0; SLOT_BYTES];
    slot[..32].copy_from_slice(&digest.0);
    slot[32..].copy_from_slice(&check.0[..16]);
    slot
}
