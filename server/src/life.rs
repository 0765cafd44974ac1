//! Whether the daemon has work, and whether it is ending.

use crate::caller::Caller;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::watch;
use tonic::Status;

const MAX_REQUESTS: usize = 16_384;

pub struct Life {
    work: Arc<Mutex<Work>>,
    ending: watch::Sender<bool>,
    /// Whether a client started this daemon, and so would start another.
    pub is_replaceable: bool,
}

struct Work {
    running: usize,
    last: Instant,
}

/// While one of these lives, the daemon neither leaves for idleness nor finishes draining.
pub struct Busy(Arc<Mutex<Work>>);

impl Life {
    pub fn new(is_replaceable: bool) -> Self {
        let work = Arc::new(Mutex::new(Work { running: 0, last: Instant::now() }));
        Self { work, ending: watch::Sender::new(false), is_replaceable }
    }

    pub fn busy(&self) -> Busy {
        self.work.lock().running += 1;
        Busy(self.work.clone())
    }

    /// As [`Self::busy`], for a new request, unless there are too many.
    pub fn admit(&self) -> Result<Busy, Status> {
        let full = || {
            Status::unavailable(format!("the daemon is at its limit of {MAX_REQUESTS} requests"))
        };
        (self.running() < MAX_REQUESTS).then(|| self.busy()).ok_or_else(full)
    }

    pub fn running(&self) -> usize {
        self.work.lock().running
    }

    /// Notes a call that is over at once.
    pub fn note(&self) {
        self.work.lock().last = Instant::now();
    }

    pub fn idle_for(&self) -> Duration {
        let work = self.work.lock();
        if work.running > 0 { Duration::ZERO } else { work.last.elapsed() }
    }

    pub fn end(&self, reason: &str) {
        if !self.ending.send_replace(true) {
            tracing::info!(reason, "ending");
        }
    }

    /// Completes when no more requests should be taken.
    pub fn ending(&self) -> impl Future<Output = ()> + use<> {
        let mut ending = self.ending.subscribe();
        async move { drop(ending.wait_for(|ending| *ending).await) }
    }

    /// Makes way for the daemon of a client of another release, if that is an upgrade or this
    /// program has been replaced. Two installations that share a cache do not take turns for ever.
    pub fn meet(&self, caller: &Caller, release: &str) {
        let is_replaced = || !std::env::current_exe().is_ok_and(|program| program.exists());
        let ours = shadercache_proto::RELEASE;
        if self.is_replaceable
            && caller.is_local
            && release != ours
            && (is_newer(release, ours) || is_replaced())
        {
            self.end("a client of another release has come");
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut work = self.0.lock();
        work.running -= 1;
        work.last = Instant::now();
    }
}

fn is_newer(release: &str, than: &str) -> bool {
    semver::Version::parse(release).ok() > semver::Version::parse(than).ok()
}
