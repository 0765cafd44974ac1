//! Keeps slow work off the threads that serve hits, and compilers within the machine's cores.

use crate::request_id::carried;
use shadercache_model::RequestError;
use std::sync::Arc;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

/// Beyond this many compiles that wait for a core, clients compile by themselves.
pub(crate) const MAX_QUEUED: usize = 4096;

/// Going through fewer bytes takes about as long as handing them to another thread.
pub const QUICK_BYTES: usize = 16 << 10;

/// Runs one compile for each core, in the order in which they came.
pub struct Scheduler {
    cores: Arc<Semaphore>,
    queue: Semaphore,
    core_count: usize,
}

/// How busy the cores are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Load {
    /// How many compiles may run at once.
    pub cores: u64,
    /// How many do.
    pub running: u64,
    /// How many wait for a core.
    pub queued: u64,
}

impl Scheduler {
    /// Runs at most `core_count` compiles at once.
    pub fn new(core_count: usize) -> Self {
        let cores = Arc::new(Semaphore::new(core_count));
        Self { cores, queue: Semaphore::new(MAX_QUEUED), core_count }
    }

    /// Runs `work` on a thread of its own, once a core is free. If the future is dropped, the token
    /// is cancelled, and the core stays taken until `work` returns.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&CancellationToken) -> T + Send + 'static,
    ) -> Result<T, RequestError> {
        let queued = self.queue.try_acquire().map_err(|_| {
            RequestError::Unavailable(format!("the queue is at its limit of {MAX_QUEUED} compiles"))
        })?;
        let core = self.cores.clone().acquire_owned().await;
        drop(queued);
        let withdrawn = CancellationToken::new();
        let _cancel_on_drop = withdrawn.clone().drop_guard();
        blocking(move || {
            let _core = core;
            work(&withdrawn)
        })
        .await
    }

    /// The load at this moment.
    pub fn load(&self) -> Load {
        Load {
            cores: self.core_count as u64,
            running: (self.core_count - self.cores.available_permits()) as u64,
            queued: (MAX_QUEUED - self.queue.available_permits()) as u64,
        }
    }
}

/// Runs work that would hold up other requests on a thread of its own.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, RequestError> {
    let done = tokio::task::spawn_blocking(carried(work)).await;
    done.map_err(|error| RequestError::Aborted(error.to_string()))
}

/// Runs work on this many bytes: at once if they are few, and otherwise as [`blocking`] does.
pub async fn sized<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, RequestError> {
    if bytes < QUICK_BYTES { Ok(work()) } else { blocking(work).await }
}
