//! The store, with what was used lately kept in memory.

use anyhow::Result;
use bytes::Bytes;
use prost::Message;
use quick_cache::Weighter;
use quick_cache::sync::Cache as Memory;
use shadercache_command::TraceSet;
use shadercache_key::Digest;
use shadercache_proto::Trace;
use shadercache_store::{Entry, NewEntry, Store};
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

const TRACE_MEMORY: u64 = 32 << 20;
const REJECTION_MEMORY: u64 = 2 << 20;
const SMALL_RESULT_MEMORY: u64 = 24 << 20;
/// A few of these would fill any budget, and an idle daemon is to stay small.
const LARGE_RESULT_MEMORY: u64 = 8 << 20;
const SMALL_RESULT_BYTES: usize = 8 << 10;

/// The entries under one key.
pub type Traces = Arc<TraceSet<Entry>>;

pub struct Cache {
    pub store: Store,
    traces: Arc<Memory<Digest, Traces, BySize>>,
    /// The small ones and the large ones, by the digest of their content: they are never out of date.
    results: [Memory<Digest, Bytes, BySize>; 2],
    /// The answers to harnesses' bad shaders, by key. They never reach the store.
    rejections: Memory<Digest, Bytes, BySize>,
}

impl Cache {
    pub fn open(dir: &Path, max_size: u64) -> Result<Self> {
        let store = Store::open(dir, max_size)?;
        let traces = Arc::new(in_memory(TRACE_MEMORY));
        let forgetful = traces.clone();
        store.on_removal(Box::new(move |key| drop(forgetful.remove(key))));
        Ok(Self {
            store,
            traces,
            results: [SMALL_RESULT_MEMORY, LARGE_RESULT_MEMORY].map(in_memory),
            rejections: in_memory(REJECTION_MEMORY),
        })
    }

    /// The same set is returned until the entries under the key change.
    pub fn traces(&self, key: &Digest) -> Traces {
        let decoded = |entry: Entry| Some((Trace::decode(entry.trace.clone()).ok()?, entry));
        let load = || {
            Ok::<_, Infallible>(Arc::new(
                self.store.entries(key).into_iter().filter_map(decoded).collect(),
            ))
        };
        let Ok(traces) = self.traces.get_or_insert_with(key, load);
        traces
    }

    pub fn result(&self, entry: &Entry, max_bytes: u64) -> Option<Bytes> {
        if let Some(result) = self.results.iter().find_map(|memory| memory.get(&entry.result)) {
            self.store.touch(&entry.key, &entry.id);
            return Some(result).filter(|result| result.len() as u64 <= max_bytes);
        }
        let result = self.store.result(entry, max_bytes)?;
        self.results[usize::from(result.len() > SMALL_RESULT_BYTES)]
            .insert(entry.result, result.clone());
        Some(result)
    }

    /// A store that cannot be written fails no compile.
    pub fn put(&self, new: NewEntry) -> Option<Entry> {
        self.put_from(new, "", SystemTime::now())
    }

    /// As [`Self::put`], for an entry that belongs to one farm and token.
    pub fn put_from(&self, new: NewEntry, origin: &str, created: SystemTime) -> Option<Entry> {
        let key = new.key;
        let entry = self
            .store
            .put_from(new, origin, created)
            .inspect_err(|error| tracing::warn!(%error, "cannot store a result"));
        self.traces.remove(&key);
        entry.ok()
    }

    pub fn rejection(&self, key: &Digest) -> Option<Bytes> {
        self.rejections.get(key)
    }

    pub fn note_rejection(&self, key: Digest, answer: Bytes) {
        self.rejections.insert(key, answer);
    }

    pub fn clear(&self) -> std::io::Result<()> {
        let cleared = self.store.clear();
        self.traces.clear();
        self.results.iter().for_each(Memory::clear);
        self.rejections.clear();
        cleared
    }
}

/// One shard, so that a single large item may use the whole budget.
fn in_memory<V: Clone>(bytes: u64) -> Memory<Digest, V, BySize>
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

#[derive(Clone)]
pub struct BySize;

/// What an item costs beyond its bytes.
const OVERHEAD: u64 = 256;

impl Weighter<Digest, Bytes> for BySize {
    fn weight(&self, _: &Digest, result: &Bytes) -> u64 {
        OVERHEAD + result.len() as u64
    }
}

impl Weighter<Digest, Traces> for BySize {
    fn weight(&self, _: &Digest, traces: &Traces) -> u64 {
        let decoded =
            |(trace, entry): (&Trace, &Entry)| entry.trace.len() + size_of_val(&trace.steps[..]);
        OVERHEAD + traces.iter().map(|member| 2 * OVERHEAD + decoded(member) as u64).sum::<u64>()
    }
}
