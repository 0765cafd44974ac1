//! A toolchain goes warm only after it has given the same results as in new processes.

use crate::fork_server::{self, RunningForkServer};
use crate::persistent::{Pool, SHIM};
use crate::{MemorySources, Ran, Task, Tool, Verdict};
use bstr::BString;
use bytes::Bytes;
use shadercache_key::KeyBuilder;
use shadercache_model::Samples;
use shadercache_model::{Limits, RELEASE};
use shadercache_observe::Environment;
use shadercache_observe::intercept::{Call, Fork, Handler, Reply, Stopped};
use shadercache_platform::process::{MemoryFile, shell_status};
use shadercache_platform::{as_bytes, as_path};
use std::fs;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use tempfile::TempDir;

const LIMITS: Limits = Limits { compile_millis: 30_000, ..Limits::DEFAULT };

/// A pass is noted on disk, for this toolchain and these libraries of ours.
pub fn run(tool: &Tool, notes: &Path) -> Verdict {
    let mut name = KeyBuilder::new("self-check");
    name.field(RELEASE).field(SHIM).field(fork_server::LIBRARY).field(&tool.toolchain().digest);
    let note = notes.join(format!("resident-{:.32}", name.finish()));
    if note.exists() {
        return Ok(());
    }
    let verdict = match (&tool.compiler.persistent, &tool.compiler.fork_server) {
        (Some(residency), _) => check_resident(tool, &residency.samples),
        (None, Some(parking)) => check_parked(tool, &parking.samples),
        (None, None) => return Err("it has no warm mode".into()),
    };
    match &verdict {
        Ok(()) => drop(fs::write(note, "")),
        Err(reason) => {
            tracing::warn!(program = ?as_path(&tool.toolchain().program), reason, "runs cold");
        }
    }
    verdict
}

fn check_resident(tool: &Tool, samples: &Samples) -> Verdict {
    // Its workers hold tables that real jobs may have no use for, so they end with the check.
    let pool = Pool::new(1);
    compare(tool, samples, |args| {
        let class =
            (tool.compiler.parse)(args).map(|parsed| parsed.worker_class).unwrap_or_default();
        let files = samples.files.iter().map(|&(name, text)| (name.into(), text.into()));
        let task = Task { tool, args, class: &class, limits: LIMITS };
        pool.run(task, &mut MemorySources(files.collect())).map_err(|error| error.to_string())
    })
}

fn check_parked(tool: &Tool, samples: &Samples) -> Verdict {
    let parked = RunningForkServer::start(tool)
        .map_err(|error| format!("it cannot be kept alive: {error}"))?;
    compare(tool, samples, |args| {
        let ran = run_in_folder(samples, |folder| {
            let fork = Fork {
                address: parked.address.as_bytes(),
                program: &tool.toolchain().program,
                args,
                variables: Environment::of(tool.toolchain()).assignments(),
                working_folder: as_bytes(folder),
            };
            let printed = [MemoryFile::new()?, MemoryFile::new()?];
            let status = fork
                .run([printed[0].appender()?, printed[1].appender()?], LIMITS, &mut Unwatched)
                .map_err(io::Error::other)?;
            Ok((status, printed[0].content()?, printed[1].content()?))
        });
        ran.map_err(|error| format!("its fork failed: {error}"))
    })
}

struct Unwatched;

impl Handler for Unwatched {
    type Error = Stopped;

    fn call(&mut self, _: &Call) -> Result<Reply, Stopped> {
        Ok(Reply::Continue)
    }

    fn tick(&mut self) -> Result<(), Stopped> {
        Ok(())
    }
}

fn compare(
    tool: &Tool,
    samples: &Samples,
    run_warm: impl Fn(&[BString]) -> Result<Ran, String>,
) -> Verdict {
    let run_warm = |line: &&[&str]| {
        let mut ran = run_warm(&line.iter().map(|&arg| arg.into()).collect::<Vec<_>>())?;
        ran.files.sort();
        Ok(Ran { resident: false, ..ran })
    };
    // The warm runs go first: they have a time limit, so they find a compiler that hangs. The
    // second round shows whether a job leaves anything behind.
    let lines = samples.lines.iter().chain(samples.lines);
    let warm = lines.map(run_warm).collect::<Result<Vec<_>, String>>()?;
    let (first, second) = warm.split_at(samples.lines.len());
    let cold = std::thread::scope(|scope| {
        let start = |line| scope.spawn(move || run_cold(tool, samples, line));
        let runs: Vec<_> = samples.lines.iter().copied().map(start).collect();
        let broken = |_| Err(io::Error::other("a thread panicked"));
        runs.into_iter()
            .map(|run| run.join().unwrap_or_else(broken))
            .collect::<io::Result<Vec<_>>>()
    });
    let cold = cold.map_err(|error| format!("its self-check could not run: {error}"))?;
    if first != cold || first != second {
        return Err("its warm results differ from those of new processes".into());
    }
    if !first.iter().any(|ran| ran.status == 0) {
        return Err("it fails every shader of its self-check".into());
    }
    Ok(())
}

fn run_cold(tool: &Tool, samples: &Samples, line: &[&str]) -> io::Result<Ran> {
    run_in_folder(samples, |folder| {
        let mut command = Command::new(as_path(&tool.toolchain().program));
        Environment::of(tool.toolchain()).apply(&mut command);
        let cold = command.args(line).current_dir(folder).stdin(Stdio::null()).output()?;
        Ok((shell_status(cold.status), cold.stdout.into(), cold.stderr.into()))
    })
}

/// `run` returns the exit status, standard output and standard error.
fn run_in_folder(
    samples: &Samples,
    run: impl FnOnce(&Path) -> io::Result<(i32, Bytes, Bytes)>,
) -> io::Result<Ran> {
    let folder = folder_with(samples.files)?;
    let names = || fs::read_dir(&folder)?.map(|entry| Ok(entry?.file_name())).collect();
    let before: io::Result<Vec<_>> = names();
    let (before, (status, stdout, stderr)) = (before?, run(folder.path())?);
    let mut files = Vec::new();
    for name in names()?.iter().filter(|name| !before.contains(name)) {
        files.push((as_bytes(name).into(), fs::read(folder.path().join(name))?.into()));
    }
    files.sort();
    Ok(Ran { status, stdout, stderr, files, resident: false })
}

pub fn folder_with(files: &[(&str, &[u8])]) -> io::Result<TempDir> {
    let folder = tempfile::tempdir()?;
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(path, content)?;
    }
    Ok(folder)
}
