//! The pool of persistent workers: the user's own programs, kept alive by `shim/worker.c`.

mod optimiser;
mod parent;
mod wire;
mod worker;

pub use parent::LIBRARY;

use crate::error::{NotWarm, RunError};
use crate::linux::idle::{Idle, IdleList, IdleTimeouts};
use crate::linux::starts::Starts;
use crate::sources::Sources;
use crate::task::{Ran, Task};
use parent::Parent;
use shadercache_key::KeyBuilder;
use shadercache_model::{AccessKind, Digest, FileQuery, PersistentWorker, WarmUp};
use std::sync::Arc;
use worker::Worker;

/// For each compile that may run at once, this many kinds of worker are kept, such as for target
/// environments or pipeline tools.
const IDLE_WORKERS_PER_JOB: usize = 6;

pub struct Pool {
    pub idle: IdleList<Worker>,
    /// By tool and class of worker.
    parents: Starts<(Digest, Digest), Parent>,
    timeouts: IdleTimeouts,
}

impl Pool {
    pub fn new(jobs: usize, timeouts: IdleTimeouts) -> Self {
        let idle = IdleList::new(jobs.saturating_mul(IDLE_WORKERS_PER_JOB));
        Self { idle, parents: Starts::default(), timeouts }
    }

    pub fn run(&self, task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
        let mode = task.tool.compiler.persistent.as_ref().ok_or(NotWarm::NoWarmMode)?;
        let warm_up = plan_warm_up(task, mode, sources)?;
        let mut worker = self.take_or_start(task, mode, warm_up.as_ref())?;
        let ran = worker.process.run(task, sources);
        if worker.process.is_reusable(&task.limits) {
            self.idle.put(worker);
        } else if let Err(error) = &ran {
            tracing::info!(compiler = task.tool.compiler.name(), %error, "a worker was ended");
        }
        ran
    }

    fn take_or_start(
        &self,
        task: Task,
        mode: &'static PersistentWorker,
        warm_up: Option<&WarmUp>,
    ) -> Result<Idle<Worker>, NotWarm> {
        let mut class = KeyBuilder::new("class");
        class.field(task.tenant).list(&task.invocation.worker_class);
        if let Some(warm_up) = warm_up {
            class.field(&warm_up.source);
        }
        let class = class.finish();
        let tool = task.tool.process_key();
        while let Some(worker) = self.idle.take(tool, class) {
            if worker.process.is_alive() {
                return Ok(worker);
            }
        }
        let start = || Parent::start(task.tool, mode, warm_up).map(Arc::new);
        let parent = self.parents.get_or_start((tool, class), start)?;
        let process = Worker::fork(&parent, mode).or_else(|_| {
            // The parent may have been killed.
            self.parents.forget((tool, class), &parent);
            Worker::fork(&self.parents.get_or_start((tool, class), start)?, mode)
        })?;
        Ok(Idle { process, tool, class, timeout: self.timeouts.of(task.tool) })
    }
}

fn plan_warm_up(
    task: Task,
    mode: &PersistentWorker,
    sources: &mut dyn Sources,
) -> Result<Option<WarmUp>, RunError> {
    let Some(plan) = mode.warm_up else { return Ok(None) };
    // A command line that is not understood has no source. A reentrant worker then builds the
    // tables in its first job.
    let Some(first) = task.invocation.sources().next() else {
        return if mode.reentrant { Ok(None) } else { Err(NotWarm::NoWarmMode.into()) };
    };
    let source = sources.supply(&FileQuery::new(AccessKind::Content, first))?;
    Ok(Some(plan(&task.invocation.worker_class, &source.content)))
}
