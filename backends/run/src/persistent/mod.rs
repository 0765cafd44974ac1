//! The pool of resident compilers: the user's own programs, kept alive by `shim/shim.c`.

mod stale_memory;
mod wire;
mod worker;

pub use worker::SHIM;

use crate::{IDLE_TIME, Ran, RunError, Sources, Task, Tool};
use bstr::ByteSlice;
use parking_lot::Mutex;
use shadercache_key::KeyBuilder;
use shadercache_model::Binding;
use shadercache_model::Digest;
use shadercache_model::WarmUp;
use shadercache_model::{AccessKind, FileQuery};
use std::time::Instant;
use worker::Worker;

/// What the shim gives a job for its working folder.
const UNKNOWN_FOLDER: &str = "/shadercache-unknown-folder";

/// Each core may keep this many kinds of worker, such as for target environments or pipeline tools.
const IDLE_WORKERS_PER_CORE: usize = 6;

pub struct Pool {
    /// The last one used comes last.
    idle: Mutex<Vec<Idle>>,
    capacity: usize,
}

struct Idle {
    worker: Worker,
    tool: Digest,
    class: Digest,
    since: Instant,
}

impl Pool {
    pub fn new(cores: usize) -> Self {
        Self { idle: Mutex::default(), capacity: cores * IDLE_WORKERS_PER_CORE }
    }

    pub fn run(&self, task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
        let warm_up = warm_up(task, sources)?;
        let mut class = KeyBuilder::new("class");
        class.list(task.class);
        if let Some(warm_up) = &warm_up {
            class.list(&warm_up.args).field(&warm_up.source);
        }
        let (tool, class) = (task.tool.process_key(), class.finish());
        let mut worker =
            self.take(tool, class).map_or_else(|| Worker::start(task, warm_up.as_ref()), Ok)?;
        let ran = worker.run(task, sources).inspect_err(|error| {
            tracing::info!(compiler = task.tool.compiler.name(), %error, "a resident compiler was ended");
        })?;
        if worker.is_fit(&task.limits) {
            let mut idle = self.idle.lock();
            idle.push(Idle { worker, tool, class, since: Instant::now() });
            let surplus = (idle.len() > self.capacity).then(|| idle.remove(0));
            // Ending a process takes a moment, in which others should not wait.
            drop((idle, surplus));
        }
        let texts =
            || ran.files.iter().map(|(_, content)| content).chain([&ran.stdout, &ran.stderr]);
        if warm_up.is_some() && texts().any(|text| text.contains_str(UNKNOWN_FOLDER)) {
            return Err(needs_working_folder());
        }
        if texts().any(|text| stale_memory::shows_in(text)) {
            return Err(RunError::NotWarm("it read memory that it never wrote".into()));
        }
        Ok(ran)
    }

    fn take(&self, tool: Digest, class: Digest) -> Option<Worker> {
        loop {
            let mut idle = self.idle.lock();
            let index = idle.iter().rposition(|idle| idle.tool == tool && idle.class == class)?;
            let mut worker = idle.remove(index).worker;
            if worker.is_alive() {
                return Some(worker);
            }
        }
    }

    pub fn retire_idle(&self) {
        self.idle.lock().retain(|idle| idle.since.elapsed() < IDLE_TIME);
    }

    pub fn retire_all(&self) {
        self.idle.lock().clear();
    }

    pub fn retire(&self, tool: &Tool) {
        self.idle.lock().retain(|idle| idle.tool != tool.process_key());
    }
}

fn needs_working_folder() -> RunError {
    RunError::NotWarm("the result holds the working folder".into())
}

fn warm_up(task: Task, sources: &mut dyn Sources) -> Result<Option<WarmUp>, RunError> {
    let compiler = task.tool.compiler;
    let Some(plan) = compiler.persistent.as_ref().and_then(|residency| residency.warm_up) else {
        return Ok(None);
    };
    let invocation = (compiler.parse)(task.args).unwrap_or_default();
    if invocation.binding == Binding::WorkingFolder {
        return Err(needs_working_folder());
    }
    let first = invocation.sources().next().map(|path| FileQuery::new(AccessKind::Content, path));
    let source = first.map(|query| sources.supply(&query)).transpose()?;
    Ok(Some(plan(task.args, &source.unwrap_or_default().content)))
}
