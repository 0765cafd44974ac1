//! Lets a compile start while a shared tier's answer is still on its way.

use crate::prefetch::Prefetched;
use crate::request_id;
use crate::tier::{Candidate, Candidates, Tier};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, Shared};
use parking_lot::Mutex;
use shadercache_model::{Digest, Entry};
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

type Lookup = Shared<BoxFuture<'static, Option<Candidates>>>;

/// One request's search of the shared tiers, against its compile.
#[derive(Default)]
pub(crate) struct Race {
    /// Whether the search is waiting for a tier that the compile should not wait for.
    is_stalled: AtomicBool,
    has_stalled: AtomicBool,
    called_off: CancellationToken,
    /// The last lookup of each tier. It outlives the request.
    lookups: Mutex<Vec<(Arc<dyn Tier>, Lookup)>>,
}

impl Race {
    /// Gives whichever ends first. `rival` runs only while the search is stalled, so the search is
    /// never left in the middle of a question to the caller.
    pub async fn run<S: Future, R: Future>(
        &self,
        mut search: Pin<&mut S>,
        mut rival: Pin<&mut R>,
    ) -> Either<S::Output, R::Output> {
        poll_fn(|task| {
            if !self.called_off.is_cancelled()
                && let Poll::Ready(found) = search.as_mut().poll(task)
            {
                return Poll::Ready(Either::Left(found));
            }
            if !self.is_stalled.load(Relaxed) {
                return Poll::Pending;
            }
            rival.as_mut().poll(task).map(Either::Right)
        })
        .await
    }

    /// The compile can no longer be withdrawn, so the search has lost.
    pub fn call_off(&self) {
        self.called_off.cancel();
    }

    /// Completes at [`Self::call_off`].
    pub async fn called_off(&self) {
        self.called_off.cancelled().await;
    }

    /// Tells each tier that was asked whether it had the entry, as soon as its answer is in.
    pub fn learn(&self, id: Option<Digest>, compile_time: Duration) {
        for (tier, lookup) in self.lookups.lock().drain(..) {
            let mut learning = Box::pin(async move {
                if let Some((found, distance)) = lookup.await.zip(tier.distance()) {
                    let had_it = found.manifest.iter().any(|(_, it)| Some(it.entry.id) == id);
                    distance.note_outcome(had_it, compile_time);
                }
            });
            if learning.as_mut().now_or_never().is_none() {
                tokio::spawn(learning);
            }
        }
    }

    async fn await_call<T>(
        &self,
        tier: &dyn Tier,
        is_worth_waiting: bool,
        call: impl Future<Output = T>,
    ) -> T {
        let Some(distance) = tier.distance() else { return call.await };
        let mut call = pin!(call);
        if is_worth_waiting
            && !self.has_stalled.load(Relaxed)
            && let Some(answer) = distance.wait(&mut call).await
        {
            return answer;
        }
        self.has_stalled.store(true, Relaxed);
        self.is_stalled.store(true, Relaxed);
        let answer = call.await;
        self.is_stalled.store(false, Relaxed);
        answer
    }
}

/// A shared tier as one request reads it.
pub(crate) struct RacedTier<'a> {
    pub race: &'a Race,
    pub tier: &'a Arc<dyn Tier>,
    /// It is the first page of the manifest. It is replayed like any entry from another machine.
    pub prefetched: Option<Prefetched>,
}

#[async_trait]
impl Tier for RacedTier<'_> {
    async fn lookup(&self, key: Digest, known: &[Digest]) -> Option<Candidates> {
        let Some(distance) = self.tier.distance() else {
            return self.tier.lookup(key, known).await;
        };
        if let Some(prefetched) = self.prefetched.as_ref().filter(|_| known.is_empty()) {
            return Some(prefetched.page.clone());
        }
        let lookup = start_lookup(self.tier.clone(), key, known.to_vec());
        {
            let mut lookups = self.race.lookups.lock();
            lookups.retain(|(tier, _)| !Arc::ptr_eq(tier, self.tier));
            lookups.push((self.tier.clone(), lookup.clone()));
        }
        self.race.await_call(&**self.tier, distance.is_worth_waiting(), lookup).await
    }

    async fn fetch(&self, candidate: &Candidate, max_bytes: u64) -> Option<Bytes> {
        if let Some(result) = self.prefetched.as_ref().and_then(|it| it.result_of(candidate)) {
            return Some(result).filter(|result| result.len() as u64 <= max_bytes);
        }
        self.race.await_call(&**self.tier, true, self.tier.fetch(candidate, max_bytes)).await
    }

    async fn put(&self, entry: &Entry, result: &Bytes) -> io::Result<()> {
        self.tier.put(entry, result).await
    }

    fn remove(&self, entry: &Entry) {
        self.tier.remove(entry);
    }
}

/// It has a task of its own, so that a late answer still teaches something.
pub(crate) fn start_lookup(tier: Arc<dyn Tier>, key: Digest, known: Vec<Digest>) -> Lookup {
    let lookup = async move {
        let began = Instant::now();
        let found = tier.lookup(key, &known).await;
        tier.distance()?.note_lookup(began.elapsed(), found.is_some());
        found
    };
    let task = tokio::spawn(request_id::scope(request_id::current(), lookup));
    task.map(|ended| ended.ok().flatten()).boxed().shared()
}
