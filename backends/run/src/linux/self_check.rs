//! A toolchain runs warm only after it has given the same results as in new processes.

use crate::error::{NotWarm, RunError};
use crate::linux::fork_server::{self, RunningForkServer};
use crate::linux::idle::IdleTimeouts;
use crate::linux::persistent::{self, Pool};
use crate::linux::scratch::folder_with;
use crate::sources::MemorySources;
use crate::task::{Ran, Task, Tool};
use bstr::BString;
use parking_lot::Mutex;
use shadercache_key::KeyBuilder;
use shadercache_model::{Digest, Limits, RELEASE, Samples};
use shadercache_observe::intercept::{Call, Handler, Reply};
use shadercache_observe::{Environment, RecordError, remove_oldest_notes};
use shadercache_platform::process::{MemoryFile, shell_status};
use shadercache_platform::{as_bytes, as_path};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fs, io};
use tempfile::TempDir;

const LIMITS: Limits = Limits { compile_millis: 30_000, ..Limits::DEFAULT };

/// A self-check also fails if its worker is killed or the disk is full, so it is tried again.
const FAILURE_HOLDS: Duration = Duration::from_secs(300);

/// Past this many, the verdicts in memory are forgotten. Passes are still noted on disk.
const MAX_VERDICTS: usize = 256;

const NOTE_PREFIX: &str = "self-check-";

type Verdict = (Result<(), NotWarm>, Instant);

pub struct SelfChecks {
    notes: PathBuf,
    /// By the toolchain's digest. A cell is empty while its check runs.
    verdicts: Mutex<HashMap<Digest, Arc<OnceLock<Verdict>>>>,
}

impl SelfChecks {
    pub fn new(notes: &Path) -> Self {
        Self { notes: notes.into(), verdicts: Mutex::default() }
    }

    pub fn has_verdict(&self, tool: &Tool) -> bool {
        let verdicts = self.verdicts.lock();
        verdicts.get(&tool.toolchain().digest).is_some_and(|cell| cell.get().is_some())
    }

    /// Runs the check if it is due, or waits for the one that is running.
    pub fn verdict(
        &self,
        tool: &Tool,
        fork_server: impl FnOnce() -> Result<Arc<RunningForkServer>, NotWarm>,
    ) -> Result<(), NotWarm> {
        let cell = self.cell(tool.toolchain().digest);
        cell.get_or_init(|| (self.check(tool, fork_server), Instant::now())).0.clone()
    }

    pub fn vouch_for(&self, tool: &Tool) {
        self.cell(tool.toolchain().digest).get_or_init(|| (Ok(()), Instant::now()));
    }

    fn cell(&self, toolchain: Digest) -> Arc<OnceLock<Verdict>> {
        let mut verdicts = self.verdicts.lock();
        if verdicts.len() > MAX_VERDICTS {
            verdicts.clear();
        }
        let cell = verdicts.entry(toolchain).or_default();
        if matches!(cell.get(), Some((Err(_), at)) if at.elapsed() > FAILURE_HOLDS) {
            *cell = Arc::default();
        }
        cell.clone()
    }

    /// A pass is noted on disk, for this toolchain and these libraries of ours.
    fn check(
        &self,
        tool: &Tool,
        fork_server: impl FnOnce() -> Result<Arc<RunningForkServer>, NotWarm>,
    ) -> Result<(), NotWarm> {
        let mut name = KeyBuilder::new("self-check");
        name.field(RELEASE).field(persistent::LIBRARY).field(fork_server::LIBRARY);
        let name = name.field(tool.toolchain().digest).finish();
        let note = self.notes.join(format!("{NOTE_PREFIX}{name:.32}"));
        if note.exists() {
            return Ok(());
        }
        let verdict = match (&tool.compiler.persistent, &tool.compiler.fork_server) {
            (Some(mode), _) => check_worker(tool, &mode.samples),
            (None, Some(mode)) => {
                fork_server().and_then(|server| check_forks(tool, &mode.samples, &server))
            }
            (None, None) => return Err(NotWarm::NoWarmMode),
        };
        match &verdict {
            // Without a note, the next daemon checks again.
            Ok(()) => drop(
                fs::write(note, "").and_then(|()| remove_oldest_notes(&self.notes, NOTE_PREFIX)),
            ),
            Err(reason) => {
                tracing::warn!(program = ?as_path(&tool.toolchain().program), %reason, "runs cold");
            }
        }
        verdict
    }
}

fn check_worker(tool: &Tool, samples: &Samples) -> Result<(), NotWarm> {
    // Its workers hold tables that real jobs may have no use for, so they end with the check.
    let pool = Pool::new(1, IdleTimeouts::default());
    let run = |args: &[BString]| {
        let invocation = &(tool.compiler.parse)(args).unwrap_or_default();
        let task = Task {
            tool,
            args,
            invocation,
            tenant: b"",
            working_folder: None,
            limits: LIMITS,
            optimiser: None,
        };
        let files = samples.files.iter().map(|&(name, text)| (name.into(), text.into()));
        pool.run(task, &mut MemorySources(files.collect()))
    };
    let first = run_all(samples, run)?;
    // The second round shows whether a job leaves anything behind.
    if run_all(samples, run)? != first {
        return Err(NotWarm::ResultsDiffer);
    }
    compare_with_new_processes(tool, samples, &first)
}

fn check_forks(tool: &Tool, samples: &Samples, server: &RunningForkServer) -> Result<(), NotWarm> {
    let warm = run_all(samples, |args| {
        let run = SampleRun::new(samples)?;
        let fork = server.fork(tool, args, as_bytes(run.folder.path()));
        let status =
            fork.run([run.stdout.appender()?, run.stderr.appender()?], LIMITS, &mut Unwatched)?;
        Ok(run.finish(status)?)
    })?;
    compare_with_new_processes(tool, samples, &warm)
}

fn run_all(
    samples: &Samples,
    run: impl Fn(&[BString]) -> Result<Ran, RunError>,
) -> Result<Vec<Ran>, RunError> {
    let run_line = |line: &&[&str]| {
        let mut ran = run(&line.iter().map(|&arg| arg.into()).collect::<Vec<_>>())?;
        ran.files.sort();
        Ok(Ran { warm: false, ..ran })
    };
    samples.lines.iter().map(run_line).collect()
}

/// These have no time limit. The warm runs came first, and would have found a compiler that hangs.
fn compare_with_new_processes(tool: &Tool, samples: &Samples, warm: &[Ran]) -> Result<(), NotWarm> {
    let start = |line: &&[&str]| -> io::Result<(SampleRun, Child)> {
        let run = SampleRun::new(samples)?;
        let mut command = Command::new(as_path(&tool.toolchain().program));
        Environment::of(tool.toolchain()).apply(&mut command);
        command.args(*line).current_dir(&run.folder).stdin(Stdio::null());
        let child =
            command.stdout(run.stdout.appender()?).stderr(run.stderr.appender()?).spawn()?;
        Ok((run, child))
    };
    let finish = |(run, mut child): (SampleRun, Child)| run.finish(shell_status(child.wait()?));
    // All are started before any is waited for, and all are waited for even after an error.
    let started: Vec<_> = samples.lines.iter().map(start).collect();
    let finished: Vec<_> = started.into_iter().map(|started| started.and_then(finish)).collect();
    if finished.into_iter().collect::<io::Result<Vec<_>>>()? != warm {
        return Err(NotWarm::ResultsDiffer);
    }
    if !warm.iter().any(|ran| ran.status == 0) {
        return Err(NotWarm::FailsSamples);
    }
    Ok(())
}

/// A run on real files, in a folder of its own.
struct SampleRun<'a> {
    samples: &'a Samples,
    folder: TempDir,
    stdout: MemoryFile,
    stderr: MemoryFile,
}

impl<'a> SampleRun<'a> {
    fn new(samples: &'a Samples) -> io::Result<Self> {
        let folder = folder_with(samples.files)?;
        Ok(Self { samples, folder, stdout: MemoryFile::new()?, stderr: MemoryFile::new()? })
    }

    fn finish(self, status: i32) -> io::Result<Ran> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let name = entry?.file_name();
            if !self.samples.files.iter().any(|(sample, _)| Path::new(sample).starts_with(&name)) {
                files.push((
                    as_bytes(&name).into(),
                    fs::read(self.folder.path().join(name))?.into(),
                ));
            }
        }
        files.sort();
        let (stdout, stderr) = (self.stdout.content()?, self.stderr.content()?);
        Ok(Ran { status, stdout, stderr, files, warm: false })
    }
}

/// Lets every call through.
pub struct Unwatched;

impl Handler for Unwatched {
    type Error = RecordError;

    fn call(&mut self, _: &Call) -> Result<Reply, RecordError> {
        Ok(Reply::Continue)
    }

    fn tick(&mut self) -> Result<(), RecordError> {
        Ok(())
    }
}
