//! One resident process.

use super::wire::{self, Wire};
use crate::preload::Preloaded;
use crate::self_check::folder_with;
use crate::{Ran, RunError, Sources, Task};
use bstr::{BString, ByteSlice};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use shadercache_compilers::Nesting;
use shadercache_model::{AccessKind, FileKind, FileQuery, LimitExceeded, Limits};
use shadercache_model::{OPTIONS_FILE, PARKING_FILE, PersistentWorker, WARM_UP_FILE, WarmUp};
use shadercache_observe::Watchdog;
use shadercache_platform::as_path;
use shadercache_platform::process::resident_bytes;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

pub const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

/// Past this much memory, or half the limit of a compile, a worker is replaced.
const RECYCLE_BYTES: u64 = 512 << 20;

/// A job frees all that it takes, and the next would fault the same pages in again.
const MALLOC_TUNING: &str = "glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=33554432:\
    glibc.malloc.top_pad=2097152:glibc.malloc.hugetlb=1";

/// A program that ignores the shim ends or waits for input instead.
const START_LIMITS: Limits = Limits { compile_millis: 20_000, ..Limits::DEFAULT };

pub struct Worker {
    process: Preloaded,
    wire: Wire,
    is_leaving: bool,
}

impl Worker {
    pub fn start(task: Task, warm_up: Option<&WarmUp>) -> Result<Self, RunError> {
        let not_started = |error: &dyn std::fmt::Display| {
            RunError::NotWarm(format!("it cannot be kept alive: {error}"))
        };
        let residency = task.tool.compiler.persistent.as_ref().ok_or_else(wire::lost)?;
        let setting = Setting::new(residency, warm_up).map_err(|error| not_started(&error))?;
        let mut worker =
            Self::spawn(task, residency, &setting).map_err(|error| not_started(&error))?;
        let (mut watchdog, pid) = (Watchdog::new(START_LIMITS), worker.process.pid());
        match worker.wire.receive(0, || Ok(watchdog.check(pid)?)) {
            Ok((wire::READY, _)) => Ok(worker),
            _ => Err(not_started(&"it does not take the preloaded library")),
        }
    }

    fn spawn(task: Task, residency: &PersistentWorker, setting: &Setting) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let process = Preloaded::start(task.tool.toolchain(), SHIM, |command| {
            command.args(setting.args.iter().map(|arg| as_path(arg)));
            command.env("SHADERCACHE_PARKING_FILE", PARKING_FILE);
            if let Some(folder) = &setting.folder {
                command.current_dir(folder);
            }
            if residency.reentrant {
                command.env("SHADERCACHE_REENTRANT", "1").env("GLIBC_TUNABLES", MALLOC_TUNING);
            }
            if residency.warm_up.is_some() {
                command.env("SHADERCACHE_OPTIONS_FILE", OPTIONS_FILE);
            }
            command.stdout(OwnedFd::from(theirs)).stderr(Stdio::null());
        })?;
        Ok(Self { process, wire: Wire::new(ours)?, is_leaving: false })
    }

    /// After an error the worker is of no further use.
    pub fn run(&mut self, task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
        self.limit_files(&task.limits);
        let words = [&task.tool.toolchain().program[..]]
            .into_iter()
            .chain(task.args.iter().map(|arg| arg.as_slice()));
        self.wire
            .send(wire::JOB, &words.flat_map(|word| [word, b"\0"]).collect::<Vec<_>>().concat())?;
        let (mut watchdog, pid) = (Watchdog::new(task.limits), self.process.pid());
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
            Pid::from_raw(self.process.pid() as i32),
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
        let file = sources.supply(&FileQuery::new(AccessKind::Content, path))?;
        match file.state.kind {
            FileKind::File => {
                self.wire.send(wire::CONTENT, &file.content)?;
                nesting.learn(path, &file.content);
                Ok(nesting.open(path)?)
            }
            FileKind::Absent => self.wire.send(wire::ABSENT, &[]),
            _ => Err(RunError::NotWarm(format!("{} is not a plain file", path.as_bstr()))),
        }
    }

    pub fn is_alive(&mut self) -> bool {
        self.process.is_alive()
    }

    pub fn is_fit(&self, limits: &Limits) -> bool {
        !self.is_leaving
            && resident_bytes(self.process.pid())
                < RECYCLE_BYTES.min(limits.compile_memory_bytes / 2)
    }
}

/// What a worker needs only until it is parked.
struct Setting {
    args: Vec<BString>,
    folder: Option<tempfile::TempDir>,
}

impl Setting {
    fn new(residency: &PersistentWorker, warm_up: Option<&WarmUp>) -> io::Result<Self> {
        if let Some(WarmUp { args, source }) = warm_up {
            let folder = folder_with(&[(OPTIONS_FILE, b""), (WARM_UP_FILE, source.as_bytes())])?;
            return Ok(Self { args: args.clone(), folder: Some(folder) });
        }
        Ok(Self { args: residency.park.iter().map(|&arg| arg.into()).collect(), folder: None })
    }
}
