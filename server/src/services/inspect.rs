//! Looking into the store: verifying it, and showing and evicting single entries.

use prost::Message;
use shadercache_engine::Busy;
use shadercache_model::{Digest, split_label};
use shadercache_proto::{EntryName, ShownEntry, Trace, VerifyProgress};
use shadercache_store::{Entry, EntryKind, Store, Verified};
use std::sync::Arc;
use std::time::UNIX_EPOCH;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

pub type Replies<T> = ReceiverStream<Result<T, Status>>;

/// Fewer digits could be a file's name, or match by chance.
const SHORTEST_NAME: usize = 8;

/// Streams what `work` sends. Sending returns false once the client has left.
pub(super) fn reply<T: Send + 'static>(
    store: Arc<Store>,
    busy: Busy,
    work: impl FnOnce(&Store, &dyn Fn(Result<T, Status>) -> bool) + Send + 'static,
) -> Replies<T> {
    let (sender, replies) = mpsc::channel(16);

    tokio::task::spawn_blocking(move || {
        work(&store, &|reply| sender.blocking_send(reply).is_ok());
        drop(busy);
    });
    replies.into()
}

pub fn verify(store: Arc<Store>, busy: Busy) -> Replies<VerifyProgress> {
    let progress = |state: Verified| VerifyProgress {
        checked_bytes: state.checked_bytes,
        total_bytes: state.total_bytes,
        damaged: state.damaged,
        entries: None,
    };
    reply(store, busy, move |store, send| {
        let done = store.verify(|state| send(Ok(progress(state))));
        send(match done {
            Ok(state) => {
                Ok(VerifyProgress { entries: Some(store.usage().entries), ..progress(state) })
            }
            Err(error) => Err(Status::internal(format!("cannot repair the store: {error}"))),
        });
    })
}

pub fn show(store: Arc<Store>, busy: Busy, name: EntryName) -> Replies<ShownEntry> {
    reply(store, busy, move |store, send| {
        named(store, &name.name).all(|entry| send(Ok(shown(store, entry))));
    })
}

/// Returns how many entries there were.
pub fn evict(store: &Store, name: &EntryName) -> u64 {
    let removed = named(store, &name.name).map(|entry| store.remove(&entry.key, Some(&entry.id)));
    let removed = removed.sum();
    if removed > 0 {
        // A cutoff would bring the result back, and nothing says which remainder it holds.
        for remainder in store.scan(EntryKind::Cutoff) {
            store.remove(&remainder.key, None);
        }
    }
    store.flush();
    removed
}

/// The start of its key and of its id.
fn name_of(entry: &Entry) -> String {
    format!("{:.16}-{:.8}", entry.key, entry.id)
}

fn named<'a>(store: &'a Store, name: &'a str) -> Box<dyn Iterator<Item = Entry> + 'a> {
    let digits = name.to_ascii_lowercase();
    if let Ok(key) = digits.parse::<Digest>() {
        return Box::new(store.entries(&key).into_iter());
    }
    let file_name = name.rsplit('/').next();
    let all = [EntryKind::Compiled, EntryKind::Caller, EntryKind::Cts]
        .into_iter()
        .flat_map(|s| store.scan(s));
    Box::new(all.filter(move |entry| {
        Some(split_label(&entry.label).0) == file_name
            || (digits.len() >= SHORTEST_NAME && name_of(entry).starts_with(&digits))
    }))
}

fn shown(store: &Store, entry: Entry) -> ShownEntry {
    let is_compiled = entry.kind == EntryKind::Compiled;
    let (label, options) = split_label(&entry.label);
    ShownEntry {
        name: name_of(&entry),
        key: entry.key.to_string(),
        result: entry.result.to_string(),
        stored_bytes: store.stored_size(&entry).unwrap_or(0),
        trace: is_compiled.then(|| Trace::decode(entry.manifest).ok()).flatten(),
        label: label.into(),
        options: options.into(),
        producer: entry.producer,
        compile_micros: entry.compile_micros,
        created_seconds: entry.created.duration_since(UNIX_EPOCH).map_or(0, |age| age.as_secs()),
    }
}
