//! Named objects in any service. A passing error is retried, and only a service that has
//! stopped answering altogether counts as down.

use super::address::{Address, Service};
use super::backend::Backend;
use super::error::StorageError;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use quick_cache::sync::Cache as Memory;
use shadercache_engine::blocking;
use shadercache_model::Digest;
use shadercache_proto::StorageStatus;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, OnceCell, Semaphore, watch};
use tokio::time::{Instant, sleep_until, timeout};

/// Before each further try. A service that refuses connections is given up after their sum.
const PAUSES: [Duration; 3] =
    [Duration::ZERO, Duration::from_millis(10), Duration::from_millis(50)];
const SMALL_OBJECT_TIME: Duration = Duration::from_secs(5);
const LARGE_OBJECT_TIME: Duration = Duration::from_secs(60);
/// A read that takes this many times as long as usual was probably lost, and is sent again.
const OVERDUE: u32 = 4;
const SHORTEST_OVERDUE: Duration = Duration::from_millis(25);
const FIRST_GUESS: Duration = Duration::from_millis(100);
/// So many requests may be sent again at once for being overdue. If more are, the service is busy.
const HEDGES: usize = 8;
/// A blob's name is needed only from a lookup to its fetch.
const REMEMBERED_BLOBS: usize = 20_000;
/// In bytes a second.
const SLOWEST_UPLOAD: f64 = 20_000.0;

pub struct Objects {
    pub address: Result<Arc<Address>, StorageError>,
    /// `None` while the service is up. It starts as [`StorageError::Connecting`].
    pub trouble: watch::Sender<Option<StorageError>>,
    /// Rung when a failure calls for a look at the service.
    pub failed: Notify,
    pub counters: Mutex<StorageStatus>,
    /// The service's own names for results, by their paths, as the manifests gave them.
    pub blobs: Memory<String, String>,
    backend: OnceCell<Backend>,
    hedges: Semaphore,
    timeout: Duration,
    answers: Mutex<Answers>,
}

struct Answers {
    last: Instant,
    usual_time: Duration,
}

impl Objects {
    /// A small object may take `timeout`, if that is longer than usual.
    pub fn new(address: Result<Address, StorageError>, timeout: Duration) -> Self {
        Self {
            address: address.map(Arc::new),
            trouble: watch::Sender::new(Some(StorageError::Connecting)),
            failed: Notify::new(),
            counters: Mutex::default(),
            blobs: Memory::new(REMEMBERED_BLOBS),
            backend: OnceCell::new(),
            hedges: Semaphore::new(HEDGES),
            timeout: timeout.max(SMALL_OBJECT_TIME),
            answers: Mutex::new(Answers { last: Instant::now(), usual_time: FIRST_GUESS }),
        }
    }

    pub fn is(&self, service: Service) -> bool {
        self.address.as_ref().is_ok_and(|address| address.service == service)
    }

    pub fn set_down(&self, why: &StorageError) {
        if let None | Some(StorageError::Connecting) = self.trouble.send_replace(Some(why.clone()))
        {
            tracing::warn!("carrying on without the storage service for now: {why}");
        }
    }

    pub fn set_up(&self) {
        if self.trouble.send_replace(None).is_some() {
            tracing::info!("the storage service is up");
        }
    }

    /// For a manifest or less.
    pub async fn read(&self, path: &str) -> Result<Option<Bytes>, StorageError> {
        let overdue = SHORTEST_OVERDUE.max(self.answers.lock().usual_time * OVERDUE);
        let read = self.persist(overdue, self.timeout, |backend| async move {
            let began = Instant::now();
            let content = backend.read(path).await?;
            let mut answers = self.answers.lock();
            answers.usual_time = (answers.usual_time * 3 + began.elapsed()) / 4;
            Ok(content)
        });
        self.judge_by(read).await
    }

    pub async fn read_result(&self, path: &str) -> Result<Option<Bytes>, StorageError> {
        let blob = self.blobs.get(path).unwrap_or_default();
        let read =
            self.persist(SMALL_OBJECT_TIME, LARGE_OBJECT_TIME, |it| it.read_result(path, &blob));
        self.judge_by(read).await
    }

    pub async fn write(&self, path: &str, content: Bytes) -> Result<(), StorageError> {
        let time = self.write_time(&content);
        self.persist(time / 2, time, |backend| backend.write(path, content.clone())).await
    }

    /// Returns the service's own name for it, if it has one.
    pub async fn write_result(&self, path: &str, content: Bytes) -> Result<String, StorageError> {
        let time = self.write_time(&content);
        self.persist(time / 2, time, |backend| backend.write_result(path, content.clone())).await
    }

    /// The digests that name objects in a folder, the newest first.
    pub async fn list(&self, folder: &str) -> Result<Vec<Digest>, StorageError> {
        let names = self.persist(self.timeout / 2, self.timeout, |backend| backend.list(folder));
        Ok(self.judge_by(names).await?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    fn write_time(&self, content: &[u8]) -> Duration {
        self.timeout + Duration::from_secs_f64(content.len() as f64 / SLOWEST_UPLOAD)
    }

    async fn backend(&self) -> Result<&Backend, StorageError> {
        let open = async || {
            let address = self.address.clone()?;
            let opened = blocking(move || Backend::open(address));
            opened.await.map_err(|error| StorageError::Passing(error.to_string()))?
        };
        self.backend.get_or_try_init(open).await
    }

    /// Only a read can show that the service is down. One that is full or limits its uploads still
    /// gives hits.
    async fn judge_by<T>(
        &self,
        read: impl Future<Output = Result<T, StorageError>>,
    ) -> Result<T, StorageError> {
        let began = Instant::now();
        read.await.inspect_err(|error| {
            if error.may_pass() && self.answers.lock().last <= began {
                self.set_down(error);
            }
        })
    }

    async fn persist<'a, T, F>(
        &'a self,
        overdue: Duration,
        limit: Duration,
        attempt: impl Fn(&'a Backend) -> F,
    ) -> Result<T, StorageError>
    where
        F: Future<Output = Result<T, StorageError>>,
    {
        let tries = async {
            let backend = self.backend().await?;
            let overdue = if backend.can_overtake() { overdue } else { limit * 2 };
            self.first_answer(overdue, || attempt(backend)).await
        };
        let outcome = timeout(limit, tries).await.unwrap_or(Err(StorageError::Silent(limit)));
        match &outcome {
            Ok(_) => self.answers.lock().last = Instant::now(),
            Err(error) => {
                self.counters.lock().errors += 1;
                if let (StorageError::Silent(_), Some(backend)) = (error, self.backend.get()) {
                    backend.disconnect();
                }
                self.failed.notify_one();
            }
        }
        outcome
    }

    /// Starts another try when one has failed, or beside one that is overdue.
    async fn first_answer<T, F>(
        &self,
        mut overdue: Duration,
        attempt: impl Fn() -> F,
    ) -> Result<T, StorageError>
    where
        F: Future<Output = Result<T, StorageError>>,
    {
        let mut running = FuturesUnordered::from_iter([attempt()]);
        let mut pauses = PAUSES.iter().peekable();
        let mut next_start = Instant::now() + overdue;
        let (mut has_failed, mut hedge) = (false, None);
        loop {
            let needs_hedge = !has_failed && hedge.is_none();
            let next_try = async move {
                sleep_until(next_start).await;
                if needs_hedge { self.hedges.acquire().await.ok() } else { None }
            };
            tokio::select! {
                biased;
                Some(outcome) = running.next() => match (outcome, pauses.peek()) {
                    (Err(error), Some(&&pause)) if error.may_pass() => {
                        has_failed = true;
                        next_start = Instant::now() + pause;
                    }
                    (Err(error), None) if error.may_pass() && !running.is_empty() => {}
                    (outcome, _) => return outcome,
                },
                permit = next_try, if pauses.peek().is_some() => {
                    hedge = hedge.or(permit);
                    has_failed = false;
                    pauses.next();
                    self.counters.lock().retries += 1;
                    running.push(attempt());
                    overdue *= 2;
                    next_start = Instant::now() + overdue;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::future::join_all;

    #[tokio::test(start_paused = true)]
    async fn a_busy_service_is_not_sent_every_request_again() {
        let objects = Objects::new(Err(StorageError::Address), Duration::ZERO);
        let slow = || async {
            tokio::time::sleep(SHORTEST_OVERDUE * 2).await;
            Ok(())
        };
        let answers = join_all((0..128).map(|_| objects.first_answer(SHORTEST_OVERDUE, slow)));
        assert!(answers.await.iter().all(Result::is_ok));
        assert_eq!(objects.counters.lock().retries, HEDGES as u64);
    }
}
