//! One persistent worker.

use super::optimiser;
use super::parent::{Fork, Parent};
use super::wire::{self, Wire};
use crate::error::{NotWarm, RunError};
use crate::sources::Sources;
use crate::task::{Ran, Task};
use bstr::ByteSlice;
use bytes::Bytes;
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
use shadercache_compilers::Nesting;
use shadercache_model::{
    AccessKind, Binding, FileKind, FileQuery, LimitExceeded, Limits, PersistentWorker, SuppliedFile,
};
use shadercache_observe::Watchdog;
use shadercache_platform::process::resident_bytes;
use std::sync::Arc;

/// Past this much memory, or half the limit of a compile, a worker is replaced.
const RECYCLE_BYTES: u64 = 512 << 20;

/// The working folder of a job whose result should not depend on it. glslang asks for it anyway.
const UNKNOWN_FOLDER: &[u8] = b"/shadercache-unknown-folder";

pub struct Worker {
    process: Fork,
    /// It lives for as long as it has a worker.
    parent: Arc<Parent>,
    wire: Wire,
    mode: &'static PersistentWorker,
    /// False during a job, and after one that has ended the process or changed its later results.
    is_clean: bool,
}

impl Worker {
    pub fn fork(parent: &Arc<Parent>, mode: &'static PersistentWorker) -> Result<Self, NotWarm> {
        let (process, wire) = parent.fork()?;
        Ok(Self { process, parent: parent.clone(), wire, mode, is_clean: true })
    }

    /// Its own process and its parent's.
    pub fn pids(&self) -> [u32; 2] {
        [self.process.pid(), self.parent.pid()]
    }

    pub fn run(&mut self, task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
        self.is_clean = false;
        self.send_job(task)?;
        let pid = self.process.pid();
        let mut watchdog = Watchdog::new(task.limits);
        let mut nesting = Nesting::new(task.limits.include_depth);
        let mut foreseen = 0;
        let mut ran = Ran { warm: true, ..Ran::default() };
        loop {
            let watch = || watch_job(sources.is_withdrawn(), &mut watchdog, pid);
            let (tag, body) = self.wire.receive(task.limits.result_bytes, watch)?;
            match (tag, &body[..]) {
                (wire::OPEN, path) => {
                    let content = open(path, sources, &mut nesting)?;
                    self.foresee(path, sources.received(&mut foreseen))?;
                    match content {
                        Some(content) => self.wire.send(wire::CONTENT, &content)?,
                        None => self.wire.send(wire::ABSENT, &[])?,
                    }
                }
                (wire::REOPEN, path) => drop(open(path, sources, &mut nesting)?),
                (wire::WRITTEN, both) => {
                    let (path, content) = both.split_once_str("\0").ok_or(NotWarm::WorkerLost)?;
                    ran.files.retain(|(earlier, _)| earlier != path);
                    ran.files.push((path.into(), body.slice_ref(content)));
                }
                (wire::MODULE, input) => {
                    let cache = task.optimiser.ok_or(NotWarm::WorkerLost)?;
                    let watch = || watch_job(cache.is_withdrawn(), &mut watchdog, pid);
                    optimiser::answer(&mut self.wire, input, cache, &task.limits, watch)?;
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
        let needs_folder =
            task.invocation.binding == Binding::WorkingFolder || task.invocation.may_hold_folder;
        let folder =
            if needs_folder { task.working_folder.unwrap_or(b"/") } else { UNKNOWN_FOLDER };
        let args = task.args.iter().map(|arg| arg.as_slice());
        let module_bytes = task.optimiser.map_or(0, |_| optimiser::max_module_bytes(&task.limits));
        let module_bytes = module_bytes.to_string();
        let words = [folder, module_bytes.as_bytes(), &task.tool.toolchain().program]
            .into_iter()
            .chain(args);
        let body = words.flat_map(|word| [word, b"\0"]).collect::<Vec<_>>().concat();
        self.wire.send(wire::JOB, &body)
    }

    /// What a job writes is in files in memory, which its resident size does not show. Past this
    /// size the kernel ends it, and the run that follows names the limit.
    fn limit_files(&self, limits: &Limits) {
        let maximum = getrlimit(Resource::Fsize).maximum;
        let current = Some(limits.result_bytes.max(limits.file_bytes).saturating_add(1));
        let _ = prlimit(Some(self.process.id), Resource::Fsize, Rlimit { current, maximum });
    }

    /// Sends the files other than `asked`, each of which would otherwise cost a round trip.
    fn foresee(&mut self, asked: &[u8], files: Vec<&SuppliedFile>) -> Result<(), RunError> {
        let mut body = Vec::new();
        for SuppliedFile { query, state, content } in files {
            let (size, content) = match state.kind {
                FileKind::File => (content.len() as u32, &content[..]),
                FileKind::Absent => (wire::NO_FILE, &[][..]),
                _ => continue,
            };
            let path = &query.path[..];
            if query.access == AccessKind::Content && path != asked && !path.contains(&0) {
                for part in [&size.to_ne_bytes(), path, b"\0", content] {
                    body.extend_from_slice(part);
                }
            }
        }
        if body.is_empty() { Ok(()) } else { self.wire.send(wire::FORESEEN, &body) }
    }

    pub fn is_alive(&self) -> bool {
        self.process.is_alive()
    }

    pub fn is_reusable(&self, limits: &Limits) -> bool {
        let max_bytes = RECYCLE_BYTES.min(limits.compile_memory_bytes / 2);
        self.is_clean && resident_bytes(self.process.pid()) < max_bytes
    }
}

/// Notes that the job has opened the path, and returns the content unless it is absent.
fn open(
    path: &[u8],
    sources: &mut dyn Sources,
    nesting: &mut Nesting,
) -> Result<Option<Bytes>, RunError> {
    let file = sources.supply(&FileQuery::new(AccessKind::Content, path))?;
    match file.state.kind {
        FileKind::File => {
            nesting.learn(path, &file.content);
            nesting.open(path)?;
            Ok(Some(file.content))
        }
        FileKind::Absent => Ok(None),
        _ => Err(NotWarm::NotAPlainFile(path.into()).into()),
    }
}

fn watch_job(is_withdrawn: bool, watchdog: &mut Watchdog, pid: u32) -> Result<(), RunError> {
    if is_withdrawn { Err(RunError::Withdrawn) } else { Ok(watchdog.check(pid)?) }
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
