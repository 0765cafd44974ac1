mod arrivals;
mod damage;
mod entries;
mod eviction;
mod format;
mod transfer;

use crate::{Entry, EntryKind, NewEntry, Store};
use shadercache_model::Digest;
use shadercache_platform::held_folder::allocated_bytes;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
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

fn new_entry<'a>(n: u64, manifest: &'a [u8], result: &'a [u8]) -> NewEntry<'a> {
    let (producer, label) = ("glslc", "a.frag");
    NewEntry {
        key: key(n),
        kind: EntryKind::Compiled,
        manifest,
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

/// Every file and folder under `dir`, sorted.
fn tree(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(dir).into_iter().flatten().flatten().map(|e| e.path()).collect();
    paths.sort();
    paths.into_iter().flat_map(|path| [vec![path.clone()], tree(&path)].concat()).collect()
}

fn files(dir: &Path) -> Vec<PathBuf> {
    tree(dir).into_iter().filter(|path| path.is_file()).collect()
}

fn segments(dir: &Path) -> Vec<PathBuf> {
    files(dir).into_iter().filter(|path| path.extension().is_some_and(|e| e == "seg")).collect()
}

/// What `du` would say.
fn disk_use(dir: &Path) -> u64 {
    tree(dir).iter().filter_map(|path| Some(allocated_bytes(path, &path.metadata().ok()?))).sum()
}

fn changes(store: &Store) -> Arc<Mutex<Vec<Digest>>> {
    let keys = Arc::new(Mutex::new(Vec::new()));
    let told = keys.clone();
    store.on_change(Box::new(move |key| told.lock().unwrap().push(*key)));
    keys
}
