//! Keeps what was used lately in memory, in front of another tier.

use crate::tier::{Candidate, Candidates, Event, Tier};
use async_trait::async_trait;
use bytes::Bytes;
use quick_cache::Weighter;
use shadercache_key::Manifest;
use shadercache_model::{Digest, Entry, ManifestEntry};
use std::io;
use std::sync::Arc;

const MANIFEST_MEMORY: u64 = 32 << 20;
/// A few large results would fill any budget, and an idle daemon is to stay small.
const RESULT_MEMORY: u64 = 8 << 20;
/// What an item costs beyond its bytes.
const OVERHEAD: u64 = 256;

pub(crate) type Memory<V> = quick_cache::sync::Cache<Digest, V, BySize>;

/// The tier behind it must give whole manifests, and report other changes to [`Self::forget`].
pub struct MemoryTier<T> {
    behind: T,
    manifests: Memory<Arc<Manifest<Candidate>>>,
    /// By the digest of their content, so none is out of date.
    results: Memory<Bytes>,
}

impl<T: Tier> MemoryTier<T> {
    /// It starts empty.
    pub fn new(behind: T) -> Self {
        Self { behind, manifests: in_memory(MANIFEST_MEMORY), results: in_memory(RESULT_MEMORY) }
    }

    /// Hears that the entries under a key have changed.
    pub fn forget(&self, key: &Digest) {
        self.manifests.remove(key);
    }

    /// Hears that any entry may have changed.
    pub fn forget_all(&self) {
        self.manifests.clear();
        self.results.clear();
    }
}

#[async_trait]
impl<T: Tier> Tier for MemoryTier<T> {
    /// The same manifest is returned until the entries under the key change.
    async fn lookup(&self, key: Digest, _known: &[Digest]) -> Option<Candidates> {
        let load =
            async { self.behind.lookup(key, &[]).await.map(|found| found.manifest).ok_or(()) };
        let manifest = self.manifests.get_or_insert_async(&key, load).await.ok()?;
        Some(Candidates { manifest, more: false })
    }

    async fn fetch(&self, candidate: &Candidate, max_bytes: u64) -> Option<Bytes> {
        let entry = &candidate.entry;
        if let Some(result) = self.results.get(&entry.result) {
            self.behind.note(Event::HitElsewhere(entry));
            return Some(result).filter(|result| result.len() as u64 <= max_bytes);
        }
        let result = self.behind.fetch(candidate, max_bytes).await?;
        self.results.insert(entry.result, result.clone());
        Some(result)
    }

    async fn put(&self, entry: &Entry, result: &Bytes) -> io::Result<()> {
        let stored = self.behind.put(entry, result).await;
        self.forget(&entry.key);
        stored
    }

    fn remove(&self, entry: &Entry) {
        self.behind.remove(entry);
        self.forget(&entry.key);
    }
}

/// It has one shard, so that a single large item may use the whole budget.
pub(crate) fn in_memory<V: Clone>(bytes: u64) -> Memory<V>
where
    BySize: Weighter<Digest, V>,
{
    let mut options = quick_cache::OptionsBuilder::new();
    let options = options.shards(1).estimated_items_capacity(4096).weight_capacity(bytes).build();
    match options {
        Ok(options) => {
            Memory::with_options(options, BySize, Default::default(), Default::default())
        }
        Err(error) => unreachable!("the options are constants: {error}"),
    }
}

/// Weighs the items of a cache by the memory that they take.
#[derive(Clone)]
pub struct BySize;

impl Weighter<Digest, Bytes> for BySize {
    fn weight(&self, _: &Digest, result: &Bytes) -> u64 {
        OVERHEAD + result.len() as u64
    }
}

impl Weighter<Digest, Arc<Manifest<Candidate>>> for BySize {
    fn weight(&self, _: &Digest, manifest: &Arc<Manifest<Candidate>>) -> u64 {
        let weight = |(decoded, candidate): (&ManifestEntry, &Candidate)| {
            2 * OVERHEAD + (candidate.entry.manifest.len() + size_of_val(&decoded.steps[..])) as u64
        };
        OVERHEAD + manifest.iter().map(weight).sum::<u64>()
    }
}
