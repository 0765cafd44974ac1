//! The store as a tier.

use bytes::Bytes;
use shadercache_engine::{
    Candidate, Candidates, Event, MemoryTier, QUICK_BYTES, Tier, async_trait, blocking,
};
use shadercache_model::{Digest, Entry, ManifestEntry};
use shadercache_proto::Stored;
use shadercache_store::{NewEntry, Store};
use std::io;
use std::sync::Arc;

/// Unpacking a larger result would hold up the other hits on its thread.
const QUICK_RESULT_BYTES: u64 = 256 << 10;

pub struct DiskTier(Arc<Store>);

/// The store, with what was used lately kept in memory.
pub type LocalTier = MemoryTier<DiskTier>;

pub fn open_local_tier(store: &Arc<Store>) -> Arc<LocalTier> {
    let tier = Arc::new(MemoryTier::new(DiskTier(store.clone())));
    let memory = Arc::downgrade(&tier);
    store.on_change(Box::new(move |key| memory.upgrade().iter().for_each(|it| it.forget(key))));
    tier
}

/// Leaves out the entries whose manifest entry is malformed.
pub fn candidates_of(found: impl IntoIterator<Item = Candidate>, more: bool) -> Candidates {
    let decoded = |it: Candidate| Some((ManifestEntry::decode(it.entry.manifest.clone())?, it));
    Candidates { manifest: Arc::new(found.into_iter().filter_map(decoded).collect()), more }
}

#[async_trait]
impl Tier for DiskTier {
    async fn lookup(&self, key: Digest, _known: &[Digest]) -> Option<Candidates> {
        Some(candidates_of(self.0.entries(&key).into_iter().map(Candidate::from), false))
    }

    async fn fetch(&self, candidate: &Candidate, max_bytes: u64) -> Option<Bytes> {
        let entry = &candidate.entry;
        if let Some(small) = self.0.small_result(entry, max_bytes.min(QUICK_RESULT_BYTES)) {
            return Some(small);
        }
        let (store, entry) = (self.0.clone(), entry.clone());
        blocking(move || store.result(&entry, max_bytes)).await.ok()?
    }

    async fn put(&self, entry: &Entry, result: &Bytes) -> io::Result<()> {
        let stored = if result.len() + entry.manifest.len() < QUICK_BYTES && self.0.is_at_ease() {
            put(&self.0, entry, result)
        } else {
            let (store, entry, result) = (self.0.clone(), entry.clone(), result.clone());
            blocking(move || put(&store, &entry, &result)).await.map_err(io::Error::other)?
        };
        stored.inspect_err(|error| tracing::warn!(%error, "cannot store a result"))
    }

    fn remove(&self, entry: &Entry) {
        self.0.remove(&entry.key, Some(&entry.id));
    }

    fn note(&self, event: Event) {
        if let Event::HitElsewhere(entry) = event {
            self.0.touch(&entry.key, &entry.id);
        }
    }
}

fn put(store: &Store, entry: &Entry, result: &[u8]) -> io::Result<()> {
    store.put_from(NewEntry::of(entry, result), &entry.origin, entry.created).map(drop)
}
