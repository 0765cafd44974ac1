//! Chooses the way in which a task runs.

use crate::error::{NotWarm, RunError};
use crate::linux::fork_server::{ForkServers, RunningForkServer};
use crate::linux::idle::{IdleTimeouts, first_too_many};
use crate::linux::persistent::Pool;
use crate::linux::process_key::fixed_at_start;
use crate::linux::self_check::SelfChecks;
use crate::linux::{preload, sandboxed};
use crate::sources::Sources;
use crate::task::{Ran, Task, Tool};
use quick_cache::sync::Cache;
use shadercache_model::{Compiler, Digest, Limits, Toolchain};
use shadercache_observe::{Environment, FileHasher, Probe, ToolchainError, identify};
use shadercache_platform::process::{KILLED, resident_bytes};
use shadercache_platform::usage::own_bytes;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

const RETRIES_AFTER_KILL: usize = 3;
const MAX_PROVEN: usize = 64;

/// All calls block. The caller decides how many run at once.
pub struct Runner {
    notes: PathBuf,
    hasher: FileHasher,
    workers: Pool,
    fork_servers: ForkServers,
    self_checks: SelfChecks,
    /// The tools of clients whose last run has gone well.
    proven: Cache<Digest, Arc<Tool>>,
}

impl Runner {
    /// `notes` is the private folder for what is learnt of toolchains.
    pub fn new(notes: &Path, jobs: usize) -> Self {
        let timeouts = IdleTimeouts::new(notes);
        Self {
            notes: notes.into(),
            hasher: FileHasher::new(notes),
            workers: Pool::new(jobs, timeouts.clone()),
            fork_servers: ForkServers::new(timeouts),
            self_checks: SelfChecks::new(notes),
            proven: Cache::new(MAX_PROVEN),
        }
    }

    /// Costs a few `stat` calls once the program is known.
    pub fn tool(&self, probe: &Probe) -> Result<Tool, ToolchainError> {
        Ok(Tool { compiler: probe.compiler, identity: identify(probe, &self.notes, &self.hasher)? })
    }

    /// The toolchain that a local client describes, if the daemon finds the same at that path.
    pub fn tool_of_client(
        &self,
        compiler: &'static Compiler,
        toolchain: &Toolchain,
    ) -> Result<Tool, RunError> {
        preload::check_eligible(toolchain)?;
        self.same_tool(compiler, toolchain)
    }

    /// As [`Self::tool_of_client`], also for one that cannot run warm.
    pub fn same_tool(
        &self,
        compiler: &'static Compiler,
        toolchain: &Toolchain,
    ) -> Result<Tool, RunError> {
        let probe = Probe {
            compiler,
            program: &toolchain.program,
            extra_parts: &[],
            environment: &Environment::of(toolchain),
            limits: Limits::DEFAULT,
        };
        match self.tool(&probe) {
            Ok(tool) if tool.toolchain().digest == toolchain.digest => Ok(tool),
            _ => Err(NotWarm::OtherProgram.into()),
        }
    }

    /// Gives `run` the tool that `find` finds. Each of this runner's runs ends with a check of its
    /// tool, so one that has served before needs none at the start.
    pub fn with_tool<T>(
        &self,
        find: impl FnOnce(&Self, &'static Compiler, &Toolchain) -> Result<Tool, RunError>,
        compiler: &'static Compiler,
        toolchain: &Toolchain,
        run: impl Fn(&Tool) -> Result<T, RunError>,
    ) -> Result<T, RunError> {
        let name = fixed_at_start(toolchain).field(compiler.name()).finish();
        if let Some(tool) = self.proven.get(&name) {
            match run(&tool) {
                Err(_) if !tool.identity.still_holds(&self.hasher) => self.proven.remove(&name),
                outcome => return outcome,
            };
        }
        let tool = find(self, compiler, toolchain)?;
        run(&tool).inspect(|_| self.proven.insert(name, tool.into()))
    }

    /// Runs the self-check if it is still due.
    pub fn check_warm(&self, tool: &Tool) -> Result<(), NotWarm> {
        preload::check_eligible(tool.toolchain())?;
        let verdict = self.self_checks.verdict(tool, || self.start_fork_server(tool));
        verdict.inspect_err(|_| self.retire(tool))
    }

    /// Hears that the toolchain has passed its self-check under this very program, elsewhere.
    pub fn vouch_for(&self, tool: &Tool) {
        self.self_checks.vouch_for(tool);
    }

    /// Whether what a warm job has given so far may be stored before that job has ended.
    pub fn is_trusted(&self, tool: &Tool) -> bool {
        self.check_warm(tool).is_ok() && tool.identity.still_holds(&self.hasher)
    }

    /// It stays alive while the caller holds it.
    pub fn fork_server(&self, tool: &Tool) -> Result<Arc<RunningForkServer>, RunError> {
        if tool.compiler.fork_server.is_none() {
            return Err(NotWarm::NoWarmMode.into());
        }
        self.check_warm(tool)?;
        Ok(self.start_fork_server(tool)?)
    }

    fn start_fork_server(&self, tool: &Tool) -> Result<Arc<RunningForkServer>, NotWarm> {
        self.fork_servers.get_or_start(tool, &self.hasher)
    }

    /// Warm if possible, and otherwise in a new process. `sources` may be asked the same thing twice.
    pub fn run(&self, task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
        let warm = if task.tool.compiler.fork_server.is_some() {
            self.run_fork(task, sources)
        } else {
            self.run_persistent(task, sources)
        };
        match warm {
            Err(RunError::NotWarm(_)) => self.run_sandboxed(task, sources),
            ran => ran,
        }
    }

    /// In a persistent worker, or not at all.
    pub fn run_persistent(&self, task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
        let tool = task.tool;
        if tool.compiler.persistent.is_none() {
            return Err(NotWarm::NoWarmMode.into());
        }
        preload::check_eligible(tool.toolchain())?;
        let ran = if self.self_checks.has_verdict(tool) {
            self.check_warm(tool)?;
            self.workers.run(task, sources)
        } else {
            // The first jobs build their tables during the self-check, and count only if it passes.
            let ran = thread::scope(|scope| {
                // Without a thread, the check runs afterwards.
                let _ = thread::Builder::new().spawn_scoped(scope, || self.check_warm(tool));
                self.workers.run(task, sources)
            });
            self.check_warm(tool)?;
            ran
        };
        self.if_unchanged(tool, ran?)
    }

    fn run_fork(&self, task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
        let server = self.fork_server(task.tool)?;
        match sandboxed::run_fork(&server, task, sources) {
            // A crash shows like this too, and a new process tells how it ended.
            Err(RunError::System(error)) => Err(NotWarm::from(error).into()),
            ran => self.if_unchanged(task.tool, ran?),
        }
    }

    /// In a new process.
    pub fn run_sandboxed(&self, task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
        let mut ran = sandboxed::run_process(task, sources)?;
        // No compiler does that to itself, and our own limits come as errors.
        for _ in 0..RETRIES_AFTER_KILL {
            if ran.status == KILLED {
                ran = sandboxed::run_process(task, sources)?;
            }
        }
        self.if_unchanged(task.tool, ran)
    }

    /// Ends the workers and fork servers that have long had no work, and then the oldest until the
    /// idle ones fit into `max_bytes`. Call it every second or so.
    pub fn retire_idle_workers(&self, max_bytes: u64) {
        self.workers.idle.retire_expired();
        self.fork_servers.idle.retire_expired();
        let mut waiting = self.workers.idle.processes(|worker| worker.pids().into());
        waiting.extend(self.fork_servers.idle.processes(|server| vec![server.pid()]));
        // Resident sizes are quick to read, and never smaller.
        if first_too_many(waiting.clone(), max_bytes, resident_bytes).is_some()
            && let Some(latest) = first_too_many(waiting, max_bytes, own_bytes)
        {
            self.workers.idle.retire_waiting_since(latest);
            self.fork_servers.idle.retire_waiting_since(latest);
        }
    }

    /// For the daemon's end, after which none of its processes is to be seen.
    pub fn retire_all_workers(&self) {
        self.workers.idle.retire_all();
        self.fork_servers.idle.retire_all();
    }

    fn retire(&self, tool: &Tool) {
        self.workers.idle.retire(tool);
        self.fork_servers.idle.retire(tool);
    }

    fn if_unchanged(&self, tool: &Tool, ran: Ran) -> Result<Ran, RunError> {
        if !tool.identity.still_holds(&self.hasher) {
            self.retire(tool);
            return Err(RunError::ToolChanged);
        }
        Ok(ran)
    }
}
