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
const BUCKET_BYTES: usize = 4 * SLOT_BYTES;
/// Copying this much takes as long as one more read would.
const WINDOW_BYTES: usize = 64 * BUCKET_BYTES;

pub struct DigestTable(SharedFile);

impl DigestTable {
    pub fn open(folder: &Path) -> Option<Self> {
        SharedFile::open(&folder.join("digests-1")).ok().map(Self)
    }

    pub fn get(&self, stamp: &Stamp) -> Option<Digest> {
        find(&self.bucket(offset(stamp)), &stamp.name()?)
    }

    /// Calls `found` for each file, in any order. Files that were installed together have
    /// neighbouring buckets, which one read brings.
    pub fn get_all<T>(
        &self,
        mut files: Vec<(T, Stamp)>,
        mut found: impl FnMut(&T, &Stamp, Option<Digest>),
    ) {
        files.sort_by_cached_key(|(_, stamp)| offset(stamp));
        let mut buckets = Vec::new();
        for near in files.chunk_by(|(_, one), (_, next)| window(one) == window(next)) {
            let start = offset(&near[0].1);
            let place = |stamp| (offset(stamp) - start) as usize;
            buckets.resize(place(&near[near.len() - 1].1) + BUCKET_BYTES, 0);
            // What an earlier read has left there fails its check.
            let _ = self.0.read_at(&mut buckets, start);
            for (file, stamp) in near {
                found(
                    file,
                    stamp,
                    stamp
                        .name()
                        .and_then(|name| find(&buckets[place(stamp)..][..BUCKET_BYTES], &name)),
                );
            }
        }
    }

    /// The stamp must prove the content.
    pub fn put(&self, stamp: &Stamp, digest: &Digest) {
        if let Some(name) = stamp.name() {
            self.put_at(offset(stamp), &name, digest);
        }
    }

    /// The newest slot comes first, as it is the likeliest to be asked for.
    fn put_at(&self, offset: u64, name: &[u8], digest: &Digest) {
        let mut bucket = self.bucket(offset);
        let slot = slot_for(name, digest);
        if !bucket.starts_with(&slot) {
            bucket.rotate_right(SLOT_BYTES);
            bucket[..SLOT_BYTES].copy_from_slice(&slot);
            // On a full disk the file is only hashed again.
            let _ = self.0.write_at(&bucket, offset);
        }
    }

    fn bucket(&self, offset: u64) -> [u8; BUCKET_BYTES] {
        let mut bucket = [0; BUCKET_BYTES];
        // What cannot be read stays empty.
        let _ = self.0.read_at(&mut bucket, offset);
        bucket
    }
}

/// Says which of up to 256 names a folder lacks. It has the same slots, with a bit for each name
/// in place of the digest, and a key for the folder's stamp and the names.
pub struct AbsenceTable(DigestTable);

impl AbsenceTable {
    const BUCKETS: u64 = 4096;

    pub fn open(folder: &Path) -> Option<Self> {
        SharedFile::open(&folder.join("absences-1")).ok().map(DigestTable).map(Self)
    }

    pub fn get(&self, key: &Digest) -> Option<[u8; 32]> {
        find(&self.0.bucket(Self::offset(key)), &key.0).map(|bits| bits.0)
    }

    pub fn put(&self, key: &Digest, bits: [u8; 32]) {
        self.0.put_at(Self::offset(key), &key.0, &Digest(bits));
    }

    fn offset(key: &Digest) -> u64 {
        u64::from(u16::from_le_bytes([key.0[0], key.0[1]])) % Self::BUCKETS * BUCKET_BYTES as u64
    }
}

/// Neighbouring inodes share pages, which keeps the table's disk use near that of its slots.
fn offset(stamp: &Stamp) -> u64 {
    (stamp.identity() % (1 << BUCKET_BITS)) * BUCKET_BYTES as u64
}

fn window(stamp: &Stamp) -> u64 {
    offset(stamp) / WINDOW_BYTES as u64
}

fn find(bucket: &[u8], name: &[u8]) -> Option<Digest> {
    let mut slots = bucket.chunks(SLOT_BYTES).filter(|slot| slot[32..] != [0; 16]);
    slots.find_map(|slot| Digest::from_slice(&slot[..32]).filter(|d| slot_for(name, d) == slot))
}

fn slot_for(name: &[u8], digest: &Digest) -> [u8; SLOT_BYTES] {
    let check = Digest::of(&[name, &digest.0].concat());
    let mut slot = [0; SLOT_BYTES];
    slot[..32].copy_from_slice(&digest.0);
    slot[32..].copy_from_slice(&check.0[..16]);
    slot
}
