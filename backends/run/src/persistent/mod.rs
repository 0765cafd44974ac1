//! The pool of persistent workers: the user's own programs, kept alive by `shim/worker.c`.

mod wire;
mod worker;

pub use worker::LIBRARY;

use crate::error::{NotWarm, RunError};
use crate::idle::{Idle, IdleList, IdleTimeouts};
use crate::sources::Sources;
use crate::task::{Ran, Task};
use shadercache_key::KeyBuilder;
use shadercache_model::{AccessKind, FileQuery, PersistentWorker, WarmUp};
use worker::Worker;

/// Each core may keep this many kinds of worker, such as for target environments or pipeline tools.
const IDLE_WORKERS_PER_CORE: usize = 6;

pub struct Pool {
    pub idle: IdleList<Worker>,
    timeouts: IdleTimeouts,
}

impl Pool {
    pub fn new(cores: usize, timeouts: IdleTimeouts) -> Self {
        Self { idle: IdleList::new(cores * IDLE_WORKERS_PER_CORE), timeouts }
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
        while let Some(mut worker) = self.idle.take(tool, class) {
            if worker.process.is_alive() {
                return Ok(worker);
            }
        }
        let process = Worker::start(task.tool, mode, warm_up)?;
        Ok(Idle { process, tool, class, timeout: self.timeouts.of(task.tool) })
    }
}

fn plan_warm_up(
    task: Task,
    mode: &PersistentWorker,
    sources: &mut dyn Sources,
) -> Result<Option<WarmUp>, RunError> {
    let Some(plan) = mode.warm_up else { return Ok(None) };
    // A command line that is not understood has no source, and its worker class is not known.
    let first = task.invocation.sources().next().ok_or(NotWarm::NoWarmMode)?;
    let source = sources.supply(&FileQuery::new(AccessKind::Content, first))?;
    Ok(Some(plan(&task.invocation.worker_class, &source.content)))
}
