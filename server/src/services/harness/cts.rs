//! Chunks of Vulkan CTS cache files, as entries of their own kind: their keys leave out too much to be
//! trusted for any other call. An entry's manifest is its key before the namespace is added.

use crate::services::contexts::Contexts;
use futures_util::{Stream, StreamExt};
use prost::Message;
use shadercache_engine::{Busy, Caller, blocking};
use shadercache_key::{Digest, KeyBuilder};
use shadercache_model::Role;
use shadercache_proto::{CtsChunk, CtsImported, MAX_HARNESS_MESSAGE_BYTES, to_status};
use shadercache_store::{Entry, EntryKind, NewEntry, Store};
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::SystemTime;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

const CHUNKS_IN_FLIGHT: usize = 16;
/// An import stores up to this many of the chunks that have arrived for each change of threads.
const IMPORTED_TOGETHER: usize = 64;
/// An export sorts this many entries for each scan of the store.
const PAGE: usize = 1 << 18;

pub async fn import(
    contexts: &Contexts,
    caller: Caller,
    chunks: Streaming<CtsChunk>,
) -> Result<CtsImported, Status> {
    caller.require(Role::Write).map_err(to_status)?;
    let (mut batches, mut tally) = (chunks.ready_chunks(IMPORTED_TOGETHER), CtsImported::default());
    while let Some(batch) = batches.next().await {
        let (contexts, caller) = (contexts.clone(), caller.clone());
        let store_all = move || {
            batch
                .into_iter()
                .try_fold(tally, |tally, chunk| store(&contexts, &caller, chunk?, tally))
        };
        tally = blocking(store_all).await.map_err(to_status)??;
    }
    Ok(tally)
}

fn store(
    contexts: &Contexts,
    caller: &Caller,
    mut chunk: CtsChunk,
    mut tally: CtsImported,
) -> Result<CtsImported, Status> {
    if let Some(preferences) = chunk.context.take().and_then(|context| context.preferences) {
        contexts.apply_size_cap(caller, &preferences.into()).map_err(to_status)?;
    }
    if chunk.binary.is_empty() {
        return Err(Status::invalid_argument("a chunk has no binary"));
    }
    let name = KeyBuilder::new("cts").number(chunk.hash.into()).field(&chunk.key).finish();
    let (key, store) = (caller.scoped(name), &contexts.store);
    match load(store, &key) {
        Some(earlier) if earlier == chunk => {
            return Ok(CtsImported { known: tally.known + 1, ..tally });
        }
        Some(_) => tally.replaced += 1,
        None => tally.added += 1,
    }
    let stored = store.put(NewEntry {
        key,
        kind: EntryKind::Cts,
        manifest: name.as_ref(),
        result: &chunk.encode_to_vec(),
        producer: &caller.name,
        label: "",
        compile_micros: 0,
    });
    stored
        .map(|_| tally)
        .map_err(|error| Status::internal(format!("the store cannot be written: {error}")))
}

fn load(store: &Store, key: &Digest) -> Option<CtsChunk> {
    let entry = store.entries(key).into_iter().find(|entry| entry.kind == EntryKind::Cts)?;
    CtsChunk::decode(store.result(&entry, MAX_HARNESS_MESSAGE_BYTES as u64)?).ok()
}

pub fn export(
    store: Arc<Store>,
    busy: Busy,
    caller: Caller,
) -> impl Stream<Item = Result<CtsChunk, Status>> + use<> {
    let (chunks, stream) = mpsc::channel(CHUNKS_IN_FLIGHT);
    tokio::task::spawn_blocking(move || {
        let (store, _busy) = (&*store, busy);
        let is_own = |entry: &Entry| {
            Digest::from_slice(&entry.manifest).is_some_and(|name| caller.scoped(name) == entry.key)
        };
        let scan =
            || store.scan(EntryKind::Cts).filter(is_own).map(|entry| (entry.created, entry.key));
        let keys = in_order::<(SystemTime, Digest), _>(scan, PAGE);
        keys.filter_map(|(_, key)| load(store, &key))
            .try_for_each(|chunk| chunks.blocking_send(Ok(chunk)).ok())
    });
    ReceiverStream::new(stream)
}

/// Sorts what `scan` yields in the memory of one page, by scanning once for each page.
fn in_order<T: Ord + Copy, I: Iterator<Item = T>>(
    scan: impl Fn() -> I,
    page: usize,
) -> impl Iterator<Item = T> {
    let (mut after, mut is_last) = (None, false);
    let next_page = move || {
        (!is_last).then(|| {
            let mut least = BinaryHeap::new();
            for item in scan().filter(|&item| Some(item) > after) {
                least.push(item);
                if least.len() > page {
                    least.pop();
                }
            }
            (after, is_last) = (least.peek().copied(), least.len() < page);
            least.into_sorted_vec()
        })
    };
    std::iter::from_fn(next_page).flatten()
}

#[cfg(test)]
mod tests {
    #[test]
    fn pages_join_up_to_the_whole_order() {
        for (count, page) in [(0, 3), (9, 3), (10, 3), (10, 50)] {
            let sorted = super::in_order(|| (0..count).map(|number| number * 7 % count), page);
            assert_eq!(Vec::from_iter(sorted), Vec::from_iter(0..count));
        }
    }
}
