//! What lies behind the local store: a farm, an object store, or nothing.

use crate::daemon::Daemon;
use bytes::Bytes;
use shadercache_key::Digest;
use shadercache_proto::{Candidates, Parcel, SharedEntry, printable};
use shadercache_store::{Entry, NewEntry, Shelf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

/// Those that travel, by their number in a [`SharedEntry`]. Purges are not checked on the others.
const SHELVES: [Shelf; 2] = [Shelf::Compiled, Shelf::Caller];

/// Where a hit was found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Whence {
    Local,
    Tier,
}

/// Keys are those of the local store. No call fails: a tier in trouble has nothing.
#[tonic::async_trait]
pub trait Tier: Send + Sync {
    /// Marks the local copies of this tier's entries.
    fn origin(&self) -> &str {
        ""
    }

    /// Whether a local entry may be served. One that was purged is removed.
    fn admits(&self, _entry: &Entry) -> bool {
        true
    }

    /// The entries under `key` but for the `known` ones. Ask again while there are `more`.
    async fn candidates(&self, _key: Digest, _known: &[Digest]) -> Option<Candidates> {
        None
    }

    /// The candidate's result, checked against its digest.
    async fn result(&self, _key: Digest, _candidate: &Parcel, _limit: u64) -> Option<Bytes> {
        None
    }

    /// Sends a local entry on, in the background.
    fn publish(&self, _entry: &Entry) {}

    fn note_hit(&self, _entry: &Entry, _whence: Whence) {}

    fn note_miss(&self) {}

    /// The files in this tier's traces that kept a request from being a hit.
    fn note_changes(&self, _files: Vec<String>) {}
}

pub struct Nothing;

impl Tier for Nothing {}

/// Stores a copy of a tier's entry. The copy is returned even if the store cannot be written.
pub async fn keep(
    daemon: &Arc<Daemon>,
    key: Digest,
    shared: &SharedEntry,
    result: Bytes,
    origin: &str,
) -> Option<Entry> {
    let entry = Entry {
        key,
        id: Digest::of(&shared.trace),
        shelf: *SHELVES.get(shared.shelf as usize)?,
        trace: shared.trace.clone(),
        result: Digest::from_slice(&shared.result)?,
        producer: printable(&shared.producer),
        label: printable(&shared.label),
        compile_micros: shared.compile_micros,
        created: UNIX_EPOCH.checked_add(Duration::from_micros(shared.created_micros))?,
        origin: origin.into(),
    };
    let store = move |daemon: &Daemon| {
        let Entry { shelf, trace, producer, label, compile_micros, .. } = &entry;
        let (shelf, compile_micros) = (*shelf, *compile_micros);
        let new = NewEntry { key, shelf, trace, result: &result, producer, label, compile_micros };
        daemon.cache.put_from(new, &entry.origin, entry.created);
        entry
    };
    daemon.blocking(store).await.ok()
}

/// Copies the tier's entry for a key that needs no trace. Returns whether there was one.
pub async fn pull(daemon: &Arc<Daemon>, tier: &dyn Tier, key: Digest, limit: u64) -> bool {
    let pull = async {
        let parcel = tier.candidates(key, &[]).await?.parcels.into_iter().next()?;
        let entry = parcel.entry.as_ref().filter(|entry| entry.trace.is_empty())?;
        keep(daemon, key, entry, tier.result(key, &parcel, limit).await?, tier.origin()).await
    };
    pull.await.is_some()
}

pub fn shared_entry(entry: &Entry) -> SharedEntry {
    SharedEntry {
        key: Bytes::from_owner(entry.key),
        trace: entry.trace.clone(),
        result: Bytes::from_owner(entry.result),
        shelf: SHELVES.iter().position(|&shelf| shelf == entry.shelf).unwrap_or(0) as u32,
        producer: entry.producer.clone(),
        label: entry.label.clone(),
        compile_micros: entry.compile_micros,
        created_micros: created_micros(entry),
    }
}

pub fn created_micros(entry: &Entry) -> u64 {
    shadercache_farm::micros(entry.created)
}

/// An entry with its packed result, unless either has been evicted.
pub async fn load(daemon: &Arc<Daemon>, key: Digest, id: Digest) -> Option<(Entry, Bytes)> {
    let load = move |daemon: &Daemon| {
        let entry = daemon.cache.store.entries(&key).into_iter().find(|entry| entry.id == id)?;
        let packed = shadercache_farm::packing::pack(&daemon.cache.result(&entry, u64::MAX)?);
        Some((entry, packed.ok()?))
    };
    daemon.blocking(load).await.ok()?
}
