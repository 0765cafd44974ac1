//! Runs compilers for the daemon, in other processes and on files that [`Sources`] supply.
//!
//! A [`Runner`] gives a task to a resident compiler if the tool has passed its self-check.
//! Otherwise the tool runs confined: in a new process, in a virtual file system. It also keeps the
//! [`RunningForkServer`] compilers, whose forks clients run on their own files.

mod fork_server;
mod lifeline;
mod persistent;
mod preload;
mod sandbox;
mod sandboxed;
mod self_check;
mod sources;
mod virtual_files;

pub use fork_server::RunningForkServer;
pub use sandbox::check_sandbox;
pub use sources::{MemorySources, Sources};

use bstr::BString;
use bytes::Bytes;
use parking_lot::Mutex;
use shadercache_key::KeyBuilder;
use shadercache_model::Compiler;
use shadercache_model::Digest;
use shadercache_model::{LimitExceeded, Limits, Toolchain};
use shadercache_observe::intercept::Stopped;
use shadercache_observe::{Environment, FileHasher, Identity, Probe, ToolchainError, identify};
use shadercache_platform::process::KILLED;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// A program on this machine, known by its content.
#[derive(Clone)]
pub struct Tool {
    pub compiler: &'static Compiler,
    pub identity: Identity,
}

impl Tool {
    pub fn toolchain(&self) -> &Toolchain {
        &self.identity.toolchain
    }

    /// Equal for two tools if a process of one can serve the other.
    fn process_key(&self) -> Digest {
        fixed_at_start(self.toolchain()).list(&self.identity.stamps()).finish()
    }
}

/// The loader reads its variables once, and they steer every library that a fork opens later.
fn fixed_at_start(toolchain: &Toolchain) -> KeyBuilder {
    let mut key = KeyBuilder::new("worker");
    for variable in toolchain.variables.iter().chain(&toolchain.loader_variables) {
        key.field(&variable.name).field(&variable.value);
    }
    key.field(toolchain.digest).field(&toolchain.program);
    key
}

#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub tool: &'a Tool,
    pub args: &'a [BString],
    /// See [`shadercache_model::Invocation::worker_class`].
    pub class: &'a [BString],
    pub limits: Limits,
}

/// What a tool did, whether or not it succeeded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ran {
    /// The exit status, or 128 plus the signal.
    pub status: i32,
    pub stdout: Bytes,
    pub stderr: Bytes,
    /// By the path as the tool spelled it.
    pub files: Vec<(BString, Bytes)>,
    pub resident: bool,
}

impl Ran {
    fn size(&self) -> u64 {
        let files = self.files.iter().map(|(_, content)| content);
        files.chain([&self.stdout, &self.stderr]).map(|bytes| bytes.len() as u64).sum()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
    /// Nobody waits for the result any more.
    #[error("the request was withdrawn")]
    Withdrawn,
    /// Another way of running the tool may well work.
    #[error("{0}")]
    NotWarm(String),
    #[error("the compiler resolves {0}, which is a link")]
    Link(BString),
    #[error("{0} is machine code, which the compiler might load")]
    MachineCode(BString),
    #[error("the compiler was replaced while it ran")]
    ToolChanged,
    #[error(transparent)]
    System(#[from] std::io::Error),
}

impl From<Stopped> for RunError {
    fn from(stopped: Stopped) -> Self {
        match stopped {
            Stopped::Limit(limit) => limit.into(),
            Stopped::Interrupted => Self::Withdrawn,
            Stopped::System(error) => error.into(),
        }
    }
}

type Verdict = Result<(), String>;
type SelfCheck = Arc<OnceLock<(Verdict, Instant)>>;

/// A self-check also fails if its worker is killed or the disk is full, so it is tried again.
const FAILED_CHECK_HOLDS: Duration = Duration::from_secs(300);
const RETRIES_AFTER_KILL: usize = 3;
/// How long a resident or parked compiler waits for work.
const IDLE_TIME: Duration = Duration::from_secs(120);

/// All calls block. The caller decides how many run at once.
pub struct Runner {
    notes: PathBuf,
    hasher: FileHasher,
    pool: persistent::Pool,
    lot: fork_server::Lot,
    /// The self-checks, by the toolchain's digest.
    verdicts: Mutex<HashMap<Digest, SelfCheck>>,
}

impl Runner {
    /// `notes` is the private folder for what is learnt of toolchains.
    pub fn new(notes: &Path, cores: usize) -> Self {
        let (hasher, pool) = (FileHasher::new(notes), persistent::Pool::new(cores));
        Self {
            notes: notes.into(),
            hasher,
            pool,
            lot: Default::default(),
            verdicts: Mutex::default(),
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
        preload::check_eligible(toolchain).map_err(RunError::NotWarm)?;
        let environment = &Environment::of(toolchain);
        let probe = Probe {
            compiler,
            program: &toolchain.program,
            extra_parts: &[],
            environment,
            limits: Limits::DEFAULT,
        };
        let tool =
            self.tool(&probe).ok().filter(|tool| tool.toolchain().digest == toolchain.digest);
        tool.ok_or_else(|| RunError::NotWarm("the daemon finds another program at its path".into()))
    }

    /// Runs the self-check if it is still due. The error says why the tool runs cold.
    pub fn check_residency(&self, tool: &Tool) -> Verdict {
        preload::check_eligible(tool.toolchain())?;
        let check = {
            let mut verdicts = self.verdicts.lock();
            let check = verdicts.entry(tool.toolchain().digest).or_default();
            if matches!(check.get(), Some((Err(_), at)) if at.elapsed() > FAILED_CHECK_HOLDS) {
                *check = SelfCheck::default();
            }
            check.clone()
        };
        let run = || (self_check::run(tool, &self.notes), Instant::now());
        check.get_or_init(run).0.clone()
    }

    /// For a compiler that has [`Compiler::parking`].
    pub fn park(&self, tool: &Tool) -> Result<Arc<RunningForkServer>, RunError> {
        self.check_residency(tool).map_err(RunError::NotWarm)?;
        Ok(self.lot.park(tool)?)
    }

    /// Resident if possible, and otherwise confined. `sources` may be asked the same thing twice.
    pub fn run(&self, task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
        match self.run_persistent(task, sources) {
            Err(RunError::NotWarm(_)) => self.run_sandboxed(task, sources),
            ran => ran,
        }
    }

    pub fn run_persistent(&self, task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
        let tool = task.tool;
        if tool.compiler.persistent.is_none() {
            return Err(RunError::NotWarm("it has no resident mode".into()));
        }
        preload::check_eligible(tool.toolchain()).map_err(RunError::NotWarm)?;
        let ran = if self.is_checked(tool) {
            self.check_residency(tool).map(|()| self.pool.run(task, sources))
        } else {
            // The first jobs build their tables during the self-check, and count only if it passes.
            std::thread::scope(|scope| {
                let check = scope.spawn(|| self.check_residency(tool));
                let ran = self.pool.run(task, sources);
                let verdict = check.join().unwrap_or_else(|_| Err("its self-check broke".into()));
                verdict.map(|()| ran).inspect_err(|_| self.pool.retire(tool))
            })
        };
        self.if_unchanged(tool, ran.map_err(RunError::NotWarm)??)
    }

    fn is_checked(&self, tool: &Tool) -> bool {
        self.verdicts
            .lock()
            .get(&tool.toolchain().digest)
            .is_some_and(|check| check.get().is_some())
    }

    pub fn run_sandboxed(&self, task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
        self.confine(task, None, sources)
    }

    /// As [`Self::run`], for a command line whose result must be the one that its caller would get
    /// in `working_folder`. It fails where the virtual file system could make a difference.
    pub fn run_in_place_of_caller(
        &self,
        task: Task,
        working_folder: &[u8],
        sources: &mut dyn Sources,
    ) -> Result<Ran, RunError> {
        match self.run_persistent(task, sources) {
            Err(RunError::NotWarm(_)) => self.confine(task, Some(working_folder), sources),
            ran => ran,
        }
    }

    /// Ends the resident and parked compilers that have long had no work. Call it now and then.
    pub fn retire_idle_workers(&self) {
        self.pool.retire_idle();
        self.lot.retire_idle();
    }

    /// For the daemon's end, after which none of its processes is to be seen.
    pub fn retire_all_workers(&self) {
        self.pool.retire_all();
        self.lot.retire_all();
    }

    fn confine(
        &self,
        task: Task,
        working_folder: Option<&[u8]>,
        sources: &mut dyn Sources,
    ) -> Result<Ran, RunError> {
        let mut ran = sandboxed::run(task, working_folder, sources)?;
        // No compiler does that to itself, and our own limits come as errors.
        for _ in 0..RETRIES_AFTER_KILL {
            if ran.status == KILLED {
                ran = sandboxed::run(task, working_folder, sources)?;
            }
        }
        self.if_unchanged(task.tool, ran)
    }

    fn if_unchanged(&self, tool: &Tool, ran: Ran) -> Result<Ran, RunError> {
        if !tool.identity.still_holds(&self.hasher) {
            self.pool.retire(tool);
            return Err(RunError::ToolChanged);
        }
        Ok(ran)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use shadercache_model::Variable;

    #[test]
    fn callers_with_different_library_paths_share_no_process() {
        let key = |path: &'static str| {
            let variable = Variable { name: "LD_LIBRARY_PATH".into(), value: path.into() };
            fixed_at_start(&Toolchain { loader_variables: vec![variable], ..Toolchain::default() })
                .finish()
        };
        assert_eq!(key("/a"), key("/a"));
        assert_ne!(key("/a"), key("/b"));
    }
}
