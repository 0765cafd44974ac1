//! One persistent worker.

use super::wire::{self, Wire};
use crate::error::{NotWarm, RunError};
use crate::preload::Preloaded;
use crate::scratch::folder_with;
use crate::sources::Sources;
use crate::task::{Ran, Task, Tool};
use bstr::ByteSlice;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use shadercache_compilers::Nesting;
use shadercache_model::{
    AccessKind, Binding, FileKind, FileQuery, LimitExceeded, Limits, OPTIONS_FILE,
    PersistentWorker, READY_FILE, WARM_UP_FILE, WarmUp,
};
use shadercache_observe::Watchdog;
use shadercache_platform::as_path;
use shadercache_platform::process::resident_bytes;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/worker.so"));

/// Past this much memory, or half the limit of a compile, a worker is replaced.
const RECYCLE_BYTES: u64 = 512 << 20;

/// A job frees all that it takes, and the next would fault the same pages in again.
const MALLOC_TUNING: &str = "glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=33554432:\
    glibc.malloc.top_pad=2097152:glibc.malloc.hugetlb=1";

/// The working folder of a job whose result should not depend on it. glslang asks for it anyway.
const UNKNOWN_FOLDER: &[u8] = b"/shadercache-unknown-folder";

pub struct Worker {
    process: Preloaded,
    wire: Wire,
    mode: &'static PersistentWorker,
    /// False during a job, and after one that has ended the process or changed its later results.
    is_clean: bool,
}

impl Worker {
    pub fn start(
        tool: &Tool,
        mode: &'static PersistentWorker,
        warm_up: Option<&WarmUp>,
    ) -> Result<Self, NotWarm> {
        let files = |warm_up: &WarmUp| {
            folder_with(&[(OPTIONS_FILE, b""), (WARM_UP_FILE, warm_up.source.as_bytes())])
        };
        let folder = warm_up.map(files).transpose()?;
        let (ours, theirs) = UnixStream::pair()?;
        let process = Preloaded::start(tool.toolchain(), LIBRARY, |command| {
            command.args(mode.start_args).env("SHADERCACHE_READY_FILE", READY_FILE);
            if let Some((warm_up, folder)) = warm_up.zip(folder.as_ref()) {
                command.args(warm_up.args.iter().map(|arg| as_path(arg))).current_dir(folder);
                command.env("SHADERCACHE_OPTIONS_FILE", OPTIONS_FILE);
            }
            if mode.reentrant {
                command.env("SHADERCACHE_REENTRANT", "1").env("GLIBC_TUNABLES", MALLOC_TUNING);
            }
            command.stdout(OwnedFd::from(theirs)).stderr(Stdio::null());
        })?;
        process.wait_until_ready(&ours, tool.toolchain())?;
        let mut wire = Wire::new(ours)?;
        // A program that ignores the library may have printed something else.
        match wire.receive(0, || Ok(())) {
            Ok((wire::READY, _)) => Ok(Self { process, wire, mode, is_clean: true }),
            _ => Err(NotWarm::NotReady),
        }
    }

    pub fn run(&mut self, task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
        self.is_clean = false;
        self.send_job(task)?;
        let pid = self.process.pid();
        let mut watchdog = Watchdog::new(task.limits);
        let mut nesting = Nesting::new(task.limits.include_depth);
        let mut ran = Ran { warm: true, ..Ran::default() };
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
                    let (path, content) = both.split_once_str("\0").ok_or(NotWarm::WorkerLost)?;
                    ran.files.retain(|(earlier, _)| earlier != path);
                    ran.files.push((path.into(), body.slice_ref(content)));
                }
                (wire::STDOUT, _) => ran.stdout = body,
                (wire::STDERR, _) => ran.stderr = body,
                (wire::DONE, &[status, is_exiting, is_suspect]) => {
                    ran.status = status.into();
                    let is_spoiled =
                        self.mode.spoiled_by.is_some_and(|text| ran.stdout.contains_str(text));
                    self.is_clean = is_exiting == 0 && !is_spoiled;
                    if is_suspect != 0 && self.mode.reads_uninitialised_memory {
                        return Err(NotWarm::UninitialisedMemory.into());
                    }
                    return check_result(ran, &task.limits);
                }
                _ => return Err(NotWarm::WorkerLost.into()),
            }
        }
    }

    fn send_job(&mut self, task: Task) -> Result<(), RunError> {
        self.limit_files(&task.limits);
        let folder = match task.invocation.binding {
            Binding::WorkingFolder => task.working_folder.unwrap_or(b"/"),
            _ => UNKNOWN_FOLDER,
        };
        let args = task.args.iter().map(|arg| arg.as_slice());
        let words = [folder, &task.tool.toolchain().program].into_iter().chain(args);
        let body = words.flat_map(|word| [word, b"\0"]).collect::<Vec<_>>().concat();
        self.wire.send(wire::JOB, &body)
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
            _ => Err(NotWarm::NotAPlainFile(path.into()).into()),
        }
    }

    pub fn is_alive(&mut self) -> bool {
        self.process.is_alive()
    }

    pub fn is_reusable(&self, limits: &Limits) -> bool {
        let max_bytes = RECYCLE_BYTES.min(limits.compile_memory_bytes / 2);
        self.is_clean && resident_bytes(self.process.pid()) < max_bytes
    }
}

fn check_result(ran: Ran, limits: &Limits) -> Result<Ran, RunError> {
    if ran.contents().map(|content| content.len() as u64).sum::<u64>() > limits.result_bytes {
        return Err(LimitExceeded::Result(limits.result_bytes).into());
    }
    if ran.contents().any(|content| content.contains_str(UNKNOWN_FOLDER)) {
        return Err(NotWarm::WorkingFolder.into());
    }
    Ok(ran)
}
