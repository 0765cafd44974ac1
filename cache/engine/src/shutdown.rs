//! Whether the daemon has work, and whether it is ending.

use parking_lot::Mutex;
use shadercache_model::RequestError;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

/// Beyond this many open requests, clients compile by themselves.
pub(crate) const MAX_REQUESTS: usize = 16_384;

/// Clones share their state.
#[derive(Clone)]
pub struct Shutdown {
    work: Arc<Mutex<Work>>,
    ending: CancellationToken,
}

struct Work {
    running: usize,
    last: Instant,
}

/// While one of these lives, the daemon neither leaves for idleness nor finishes draining.
pub struct Busy(Arc<Mutex<Work>>);

impl Default for Shutdown {
    fn default() -> Self {
        let work = Arc::new(Mutex::new(Work { running: 0, last: Instant::now() }));
        Self { work, ending: CancellationToken::new() }
    }
}

impl Shutdown {
    /// Marks the start of some work.
    pub fn busy(&self) -> Busy {
        self.work.lock().running += 1;
        Busy(self.work.clone())
    }

    /// As [`Self::busy`], for a new request, unless there are too many.
    pub fn admit(&self) -> Result<Busy, RequestError> {
        if self.running() >= MAX_REQUESTS {
            let message = format!("the daemon is at its limit of {MAX_REQUESTS} requests");
            return Err(RequestError::Unavailable(message));
        }
        Ok(self.busy())
    }

    /// How much work is under way.
    pub fn running(&self) -> usize {
        self.work.lock().running
    }

    /// How long there has been no work.
    pub fn idle_for(&self) -> Duration {
        let work = self.work.lock();
        if work.running > 0 { Duration::ZERO } else { work.last.elapsed() }
    }

    /// Makes the daemon end, once the running requests have.
    pub fn begin(&self, reason: &str) {
        if !self.ending.is_cancelled() {
            tracing::info!(reason, "ending");
            self.ending.cancel();
        }
    }

    /// Whether [`Self::begin`] was called.
    pub fn has_begun(&self) -> bool {
        self.ending.is_cancelled()
    }

    /// Completes when no more requests should be taken.
    pub fn begun(&self) -> WaitForCancellationFutureOwned {
        // A token of its own, so that the streams which poll this do not share a lock.
        self.ending.child_token().cancelled_owned()
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut work = self.0.lock();
        work.running -= 1;
        work.last = Instant::now();
    }
}
