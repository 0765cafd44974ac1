//! The compilers that the daemon runs, and the cores that they run on.

use shadercache_engine::{CancellationToken, Scheduler, SharedPriority};
use shadercache_model::RequestError;
use shadercache_run::{RunError, Runner};
use std::path::Path;
use std::sync::Arc;

pub struct Workers {
    pub runner: Runner,
    pub scheduler: Scheduler,
    idle_bytes: u64,
}

impl Workers {
    /// `notes` is the private folder for what is learnt of toolchains. `jobs` compiles run at
    /// once, and the workers that wait for one may take `idle_bytes` of memory.
    pub fn new(notes: &Path, jobs: usize, idle_bytes: u64) -> Self {
        Self { runner: Runner::new(notes, jobs), scheduler: Scheduler::new(jobs), idle_bytes }
    }

    /// Call it every second or so.
    pub fn retire_idle(&self) {
        self.runner.retire_idle_workers(self.idle_bytes);
    }

    /// Runs `work` once a core is free. The token says when nobody waits for it any more.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        priority: SharedPriority,
        work: impl FnOnce(&Runner, &CancellationToken) -> T + Send + 'static,
    ) -> Result<T, RequestError> {
        let workers = self.clone();
        self.scheduler.run(&priority, move |withdrawn| work(&workers.runner, withdrawn)).await
    }
}

/// `what` says what was running, in front of the cause.
pub(crate) fn request_error(what: &str, error: RunError) -> RequestError {
    let message = format!("{what}: {error}");
    match error {
        RunError::Limit(limit) if limit.is_size() => RequestError::TooLarge(message),
        RunError::Limit(_) => RequestError::Runaway(message),
        RunError::Withdrawn => RequestError::Withdrawn,
        _ => RequestError::Aborted(message),
    }
}
