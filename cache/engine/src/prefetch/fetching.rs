//! Finds a build's lists, and fetches their entries into memory.
//!
//! They do not go into the local tier, whose entries are trusted to name any path of the caller.

use super::list::{self, Name};
use crate::tier::{Candidate, Candidates, Tier};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use shadercache_model::Digest;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

/// Someone who compiles a few edited shaders needs no list.
pub(crate) const MISSES_TO_START: usize = 4;
/// A build looks for a list under so many commands, and under one more for each hit.
pub(crate) const FIRST_SEARCHES: usize = 16;
pub(crate) const PARALLEL_FETCHES: usize = 128;
/// Fetching pauses while so many bytes wait for their requests.
pub(crate) const MEMORY: usize = 64 << 20;
/// A larger result takes longer to arrive than a round trip does.
pub(crate) const MAX_RESULT_BYTES: u64 = 2 << 20;

/// One entry, with its result.
pub(crate) struct Prefetched {
    pub page: Candidates,
    result: Bytes,
}

impl Prefetched {
    pub fn result_of(&self, candidate: &Candidate) -> Option<Bytes> {
        (self.page.manifest.get(0).1.entry.result == candidate.entry.result)
            .then(|| self.result.clone())
    }

    fn size(&self) -> usize {
        self.result.len() + self.page.manifest.get(0).1.entry.manifest.len()
    }
}

/// It serves one build.
pub(super) struct Fetcher {
    local: Arc<dyn Tier>,
    tier: Arc<dyn Tier>,
    state: Mutex<State>,
    has_room: Notify,
    pub stopped: CancellationToken,
}

#[derive(Default)]
struct State {
    /// The commands of the local misses that no list has foreseen.
    unforeseen: Vec<Digest>,
    misses: usize,
    searches: usize,
    hits: usize,
    /// The digests of the lists that were found.
    lists: HashSet<Digest>,
    /// The ids in those lists, by key.
    listed: HashMap<Digest, Digest>,
    /// The keys in those lists that no request has come for yet.
    awaited: HashSet<Digest>,
    fetched: HashMap<Digest, Prefetched>,
    fetched_bytes: usize,
}

impl Fetcher {
    pub fn new(local: Arc<dyn Tier>, tier: Arc<dyn Tier>) -> Self {
        let (has_room, stopped) = (Notify::new(), CancellationToken::new());
        Self { local, tier, state: Mutex::default(), has_room, stopped }
    }

    pub fn stop(&self) {
        self.stopped.cancel();
    }

    pub fn take(
        self: &Arc<Self>,
        key: Digest,
        command: impl FnOnce() -> Digest,
    ) -> Option<Prefetched> {
        let state = &mut *self.state.lock();
        state.misses += 1;
        if !state.awaited.remove(&key) {
            if state.searches < FIRST_SEARCHES + state.hits {
                state.searches += 1;
                state.unforeseen.push(command());
            }
            if state.misses >= MISSES_TO_START {
                state.unforeseen.drain(..).for_each(|command| self.start(command));
            }
            return None;
        }
        let fetched = state.fetched.remove(&key);
        match &fetched {
            Some(fetched) => state.fetched_bytes -= fetched.size(),
            // The build has gone past what fills the memory.
            None if state.fetched_bytes >= MEMORY => {
                state.fetched.drain().for_each(|(key, _)| _ = state.awaited.remove(&key));
                state.fetched_bytes = 0;
            }
            None => {}
        }
        self.has_room.notify_waiters();
        fetched
    }

    /// Returns whether a list has this entry.
    pub fn note_use(&self, key: Digest, id: Digest, is_hit: bool) -> bool {
        let mut state = self.state.lock();
        let is_listed = state.listed.get(&key) == Some(&id);
        state.hits += usize::from(is_hit && !is_listed);
        is_listed
    }

    fn start(self: &Arc<Self>, command: Digest) {
        let fetcher = self.clone();
        tokio::spawn(async move {
            fetcher.stopped.run_until_cancelled(fetcher.fetch_list(command)).await;
        });
    }

    async fn fetch_list(&self, command: Digest) -> Option<()> {
        let found = list::find(&*self.tier, command).await?;
        self.state.lock().lists.insert(found.entry.result).then_some(())?;
        let mut names = list::read(&*self.tier, &found).await?;
        tracing::debug!(entries = names.len(), "prefetching");
        {
            let mut state = self.state.lock();
            names.retain(|&(key, id)| state.listed.insert(key, id).is_none());
            state.awaited.extend(names.iter().map(|(key, _)| key));
        }
        let fetch = async |name| _ = self.fetch(name).await;
        stream::iter(names).for_each_concurrent(PARALLEL_FETCHES, fetch).await;
        Some(())
    }

    async fn fetch(&self, (key, id): Name) -> Option<()> {
        self.wait_for_room().await;
        let is_here = |found: Candidates| found.manifest.iter().any(|(_, it)| it.entry.id == id);
        if self.local.lookup(key, &[]).await.is_some_and(is_here) {
            self.state.lock().awaited.remove(&key);
        }
        self.state.lock().awaited.contains(&key).then_some(())?;
        let found = self.tier.lookup(key, &[]).await?;
        self.tier.distance()?.note_heard();
        let (needs, candidate) = found.manifest.iter().find(|(_, it)| it.entry.id == id)?;
        let result = self.tier.fetch(candidate, MAX_RESULT_BYTES).await?;
        let only = [(needs.clone(), Candidate::from(candidate.entry.clone()))];
        let page = Candidates { manifest: Arc::new(only.into_iter().collect()), more: true };
        let fetched = Prefetched { page, result };
        let mut state = self.state.lock();
        if state.awaited.contains(&key) {
            state.fetched_bytes += fetched.size();
            state.fetched.insert(key, fetched);
        }
        Some(())
    }

    async fn wait_for_room(&self) {
        loop {
            let changed = self.has_room.notified();
            if self.state.lock().fetched_bytes < MEMORY {
                return;
            }
            changed.await;
        }
    }
}
