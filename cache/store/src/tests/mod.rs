mod entries;

use crate::{Entry, NewEntry, Shelf, Store};
use shadercache_key::Digest;
use tempfile::TempDir;

/// Large enough for the store to keep an index.
const ROOMY: u64 = 1 << 30;

fn key(n: u64) -> Digest {
    Digest::of(&n.to_le_bytes())
}

/// Does not compress.
fn content(n: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(n).fill(&mut bytes);
    bytes
}

fn new_entry<'a>(n: u64, trace: &'a [u8], result: &'a [u8]) -> NewEntry<'a> {
    let (producer, label) = ("glslc", "a.frag");
    NewEntry {
        key: key(n),
        shelf: Shelf::Compiled,
        trace,
        result,
        producer,
        label,
        compile_micros: n,
    }
}

fn put(store: &Store, n: u64, len: usize) -> Entry {
    store.put(new_entry(n, b"trace", &content(n, len))).unwrap()
}

/// Whether entry `n` hits. A wrong result fails the test.
fn hits(store: &Store, n: u64, len: usize) -> bool {
    let found = store.entries(&key(n)).first().and_then(|entry| store.result(entry, u64::MAX));
    found.inspect(|found| assert!(*found == content(n, len), "wrong result for {n}")).is_some()
}

fn fresh(max_size: u64) -> (TempDir, Store) {
    let dir = TempDir::new().unwrap();
    let store = Store::open(dir.path(), max_size).unwrap();
    (dir, store)
}
