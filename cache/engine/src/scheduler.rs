//! Keeps slow work off the threads that serve hits, and compilers within the machine's cores.

use crate::priority::SharedPriority;
use crate::request_id::carried;
use parking_lot::Mutex;
use shadercache_model::RequestError;
use std::cmp::Reverse;
use std::sync::Arc;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

/// Beyond this many compiles that wait for a core, clients compile by themselves.
pub(crate) const MAX_QUEUED: usize = 4096;

/// Going through fewer bytes takes about as long as handing them to another thread.
pub const QUICK_BYTES: usize = 16 << 10;

/// Runs one compile for each core: by their priorities, and then in the order in which they came.
pub struct Scheduler {
    cores: Arc<Mutex<Cores>>,
    queue: Semaphore,
    core_count: usize,
}

struct Cores {
    free: usize,
    /// A priority can rise while its compile waits, so this is searched and not kept sorted.
    waiting: Vec<(SharedPriority, oneshot::Sender<Core>)>,
}

/// Dropping it hands the core to the next compile.
struct Core(Option<Arc<Mutex<Cores>>>);

impl Drop for Core {
    fn drop(&mut self) {
        let Some(shared) = self.0.take() else { return };
        loop {
            let mut cores = shared.lock();
            cores.waiting.retain(|(_, waiter)| !waiter.is_closed());
            let ranks = cores.waiting.iter().map(|(priority, _)| Reverse(priority.rank()));
            let Some((_, next)) = ranks.zip(0..).min() else {
                cores.free += 1;
                return;
            };
            let (_, waiter) = cores.waiting.remove(next);
            // A waiter that leaves just now drops the core inside `send`.
            drop(cores);
            match waiter.send(Self(Some(shared.clone()))) {
                Ok(()) => return,
                Err(mut refused) => refused.0 = None,
            }
        }
    }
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
        let cores = Arc::new(Mutex::new(Cores { free: core_count, waiting: Vec::new() }));
        Self { cores, queue: Semaphore::new(MAX_QUEUED), core_count }
    }

    /// Runs `work` on a thread of its own, once a core is free. If the future is dropped, the token
    /// is cancelled, and the core stays taken until `work` returns.
    pub async fn run<T: Send + 'static>(
        &self,
        priority: &SharedPriority,
        work: impl FnOnce(&CancellationToken) -> T + Send + 'static,
    ) -> Result<T, RequestError> {
        let queued = self.queue.try_acquire().map_err(|_| {
            RequestError::Unavailable(format!("the queue is at its limit of {MAX_QUEUED} compiles"))
        })?;
        let core = self.take_core(priority).await;
        drop(queued);
        let withdrawn = CancellationToken::new();
        let _cancel_on_drop = withdrawn.clone().drop_guard();
        blocking(move || {
            let _core = core;
            work(&withdrawn)
        })
        .await
    }

    fn take_core(&self, priority: &SharedPriority) -> oneshot::Receiver<Core> {
        let (waiter, core) = oneshot::channel();
        let mut cores = self.cores.lock();
        if cores.free == 0 {
            cores.waiting.push((priority.clone(), waiter));
        } else {
            cores.free -= 1;
            drop(cores);
            drop(waiter.send(Core(Some(self.cores.clone()))));
        }
        core
    }

    /// The load at this moment.
    pub fn load(&self) -> Load {
        Load {
            cores: self.core_count as u64,
            running: (self.core_count - self.cores.lock().free) as u64,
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
