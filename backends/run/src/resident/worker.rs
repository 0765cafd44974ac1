//! One resident process.

use super::wire::{self, Wire};
use crate::lifeline::Lifeline;
use crate::self_check::folder_with;
use crate::{Ran, RunError, Sources, Task};
use bstr::{BString, ByteSlice};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use shadercache_command::Nesting;
use shadercache_command::compilers::{OPTIONS_FILE, PARKING_FILE, Residency, WARM_UP_FILE, WarmUp};
use shadercache_observe::process::{MemoryFile, Watchdog, kill_tree, resident_bytes};
use shadercache_observe::{Environment, as_path, interpreter};
use shadercache_proto::{Kind, LimitExceeded, Limits, Look, Question};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};

pub const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

/// Past this much memory, or half the limit of a compile, a worker is replaced.
const RECYCLE_BYTES: u64 = 512 << 20;

/// A job frees all that it takes, and the next would fault the same pages in again.
const MALLOC_TUNING: &str = "glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=33554432:\
    glibc.malloc.top_pad=2097152:glibc.malloc.hugetlb=1";

/// A program that ignores the shim, such as a static one, ends or waits for input instead.
const START_LIMITS: Limits = Limits { compile_millis: 20_000, ..Limits::DEFAULT };

pub struct Worker {
    child: Child,
    wire: Wire,
    is_leaving: bool,
    _lifeline: Lifeline,
}

impl Worker {
    pub fn start(task: Task, warm_up: Option<&WarmUp>) -> Result<Self, RunError> {
        let not_started = |error: &dyn std::fmt::Display| {
            RunError::NotResident(format!("it cannot be kept alive: {error}"))
        };
        let residency = task.tool.compiler.resident.as_ref().ok_or_else(wire::lost)?;
        let setting = Setting::new(residency, warm_up).map_err(|error| not_started(&error))?;
        let mut worker =
            Self::spawn(task, residency, &setting).map_err(|error| not_started(&error))?;
        let (mut watchdog, pid) = (Watchdog::new(START_LIMITS), worker.child.id());
        match worker.wire.receive(0, || Ok(watchdog.check(pid)?)) {
            Ok((wire::READY, _)) => Ok(worker),
            _ => Err(not_started(
                &"it does not take the preloaded library, as a static program would not",
            )),
        }
    }

    fn spawn(task: Task, residency: &Residency, setting: &Setting) -> io::Result<Self> {
        let toolchain = task.tool.toolchain();
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = through_loader(&toolchain.program)?;
        Environment::of(toolchain).apply(&mut command);
        command
            .args(setting.args.iter().map(|arg| as_path(arg)))
            .current_dir(setting.folder.as_ref().map_or("/".as_ref(), |folder| folder.path()));
        command.env(
            "LD_PRELOAD",
            format!("/proc/{}/fd/{}", std::process::id(), setting.shim.file().as_raw_fd()),
        );
        command.env("SHADERCACHE_PARKING_FILE", PARKING_FILE);
        if residency.reentrant {
            command.env("SHADERCACHE_REENTRANT", "1").env("GLIBC_TUNABLES", MALLOC_TUNING);
        }
        if residency.warm_up.is_some() {
            command.env("SHADERCACHE_OPTIONS_FILE", OPTIONS_FILE);
        }
        command.stdout(OwnedFd::from(theirs)).stderr(Stdio::null());
        let (lifeline, wire) = (Lifeline::attach(&mut command)?, Wire::new(ours)?);
        let worker = Self { child: command.spawn()?, wire, is_leaving: false, _lifeline: lifeline };
        worker._lifeline.arm(worker.child.id())?;
        Ok(worker)
    }

    /// After an error the worker is of no further use.
    pub fn run(&mut self, task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
        self.limit_files(&task.limits);
        let words = [&task.tool.toolchain().program[..]]
            .into_iter()
            .chain(task.args.iter().map(|arg| arg.as_slice()));
        self.wire
            .send(wire::JOB, &words.flat_map(|word| [word, b"\0"]).collect::<Vec<_>>().concat())?;
        let (mut watchdog, pid) = (Watchdog::new(task.limits), self.child.id());
        let mut nesting = Nesting::new(task.limits.include_depth);
        let mut ran = Ran { resident: true, ..Ran::default() };
        loop {
            let watch = || {
                if sources.is_withdrawn() {
                    Err(RunError::Withdrawn)
                } else {
                    Ok(watchdog.check(pid)?)
                }
            };
            let (tag, body) = self.wire.receive(task.limits.result_bytes, watch)?;
            match (tag, &body[..]) {
                (wire::OPEN, path) => self.supply(path, sources, &mut nesting)?,
                (wire::REOPEN, path) => nesting.open(path)?,
                (wire::WRITTEN, both) => {
                    let (path, content) = both.split_once_str("\0").ok_or_else(wire::lost)?;
                    ran.files.retain(|(earlier, _)| earlier != path);
                    ran.files.push((path.into(), body.slice_ref(content)));
                }
                (wire::STDOUT, _) => ran.stdout = body,
                (wire::STDERR, _) => ran.stderr = body,
                (wire::DONE, &[status, is_leaving]) => {
                    self.is_leaving = is_leaving != 0;
                    if ran.size() > task.limits.result_bytes {
                        return Err(LimitExceeded::Result(task.limits.result_bytes).into());
                    }
                    return Ok(Ran { status: status.into(), ..ran });
                }
                _ => return Err(wire::lost()),
            }
        }
    }

    /// What a job writes is in files in memory, which its resident size does not show. Past this
    /// size the kernel ends it, and the run that follows names the limit.
    fn limit_files(&self, limits: &Limits) {
        let maximum = getrlimit(Resource::Fsize).maximum;
        let current = Some(limits.result_bytes.max(limits.file_bytes).saturating_add(1));
        let _ = prlimit(
            Some(Pid::from_child(&self.child)),
            Resource::Fsize,
            Rlimit { current, maximum },
        );
    }

    fn supply(
        &mut self,
        path: &[u8],
        sources: &mut dyn Sources,
        nesting: &mut Nesting,
    ) -> Result<(), RunError> {
        let file = sources.supply(&Question::new(Look::Content, path))?;
        match file.state.unwrap_or_default().kind() {
            Kind::File => {
                self.wire.send(wire::CONTENT, &file.content)?;
                nesting.learn(path, &file.content);
                Ok(nesting.open(path)?)
            }
            Kind::Absent => self.wire.send(wire::ABSENT, &[]),
            _ => Err(RunError::NotResident(format!("{} is not a plain file", path.as_bstr()))),
        }
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub fn is_fit(&self, limits: &Limits) -> bool {
        !self.is_leaving
            && resident_bytes(self.child.id()) < RECYCLE_BYTES.min(limits.compile_memory_bytes / 2)
    }
}

/// The kernel lets nobody write to a running program, so an idle worker would make `cp` over the
/// compiler fail. A program that its loader is told to start is only mapped, as a library is.
fn through_loader(program: &[u8]) -> io::Result<Command> {
    let Some(loader) = interpreter(program) else { return Ok(Command::new(as_path(program))) };
    let mut command = Command::new(as_path(&loader));
    // `$ORIGIN` is the folder behind any links.
    command.arg(as_path(program).canonicalize()?);
    Ok(command)
}

impl Drop for Worker {
    fn drop(&mut self) {
        if self.is_alive() {
            kill_tree(self.child.id());
            let _ = self.child.wait();
        }
    }
}

/// What a worker needs only until it is parked.
struct Setting {
    shim: MemoryFile,
    args: Vec<BString>,
    folder: Option<tempfile::TempDir>,
}

impl Setting {
    fn new(residency: &Residency, warm_up: Option<&WarmUp>) -> io::Result<Self> {
        let shim = MemoryFile::with_content(SHIM)?;
        if let Some(WarmUp { args, source }) = warm_up {
            let folder = folder_with(&[(OPTIONS_FILE, b""), (WARM_UP_FILE, source.as_bytes())])?;
            return Ok(Self { shim, args: args.clone(), folder: Some(folder) });
        }
        let needs_files = residency.files.iter().any(|(name, _)| residency.park.contains(name));
        let folder = needs_files.then(|| folder_with(residency.files)).transpose()?;
        Ok(Self { shim, args: residency.park.iter().map(|&arg| arg.into()).collect(), folder })
    }
}
