//! The order in which libstdc++'s `unordered_set<string>` lists its items.
//!
//! glslc's depfiles follow it, so another checkout's depfile has another order. Each compile checks
//! this model against the real depfile before relying on it.

use shadercache_model::FilePath;

/// The bucket counts that a growing set goes through.
const BUCKET_COUNTS: [u64; 11] = [13, 29, 59, 127, 257, 541, 1109, 2357, 5087, 10273, 20753];

pub fn libstdcxx_order<'a>(inserted: &[&'a FilePath]) -> Vec<&'a FilePath> {
    let mut list = Vec::new();
    let mut rest = inserted;
    for count in BUCKET_COUNTS {
        if rest.is_empty() {
            break;
        }
        let (added, later) = rest.split_at(rest.len().min(count as usize - list.len()));
        rest = later;
        // Rehashing inserts the old items again, in list order. An item goes to the front of its
        // bucket, and a new bucket to the front of the list.
        let mut first_used = vec![usize::MAX; count as usize];
        let placed = list.iter().chain(added).enumerate().map(|(turn, &item): (_, &&FilePath)| {
            let bucket = &mut first_used[(libstdcxx_hash(item) % count) as usize];
            *bucket = turn.min(*bucket);
            (*bucket, turn, item)
        });
        let mut placed: Vec<_> = placed.collect();
        placed.sort_unstable();
        list = placed.into_iter().rev().map(|(.., item)| item).collect();
    }
    list
}

/// MurmurHash64A with libstdc++'s seed.
pub fn libstdcxx_hash(bytes: &[u8]) -> u64 {
    const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;
    let mix = |value: u64| value ^ (value >> 47);
    let mut hash = 0xc70f_6907 ^ (bytes.len() as u64).wrapping_mul(MULTIPLIER);
    for chunk in bytes.chunks(8) {
        let word = chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        hash ^= match chunk.len() {
            8 => mix(word.wrapping_mul(MULTIPLIER)).wrapping_mul(MULTIPLIER),
            _ => word,
        };
        hash = hash.wrapping_mul(MULTIPLIER);
    }
    mix(mix(hash).wrapping_mul(MULTIPLIER))
}
