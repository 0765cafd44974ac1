//! A toolchain goes resident only after it has given the same results as in new processes.

use crate::resident::{Pool, SHIM};
use crate::{MemorySources, Ran, Task, Tool, Verdict};
use bstr::BString;
use shadercache_command::compilers::Residency;
use shadercache_key::KeyBuilder;
use shadercache_observe::process::shell_status;
use shadercache_observe::{Environment, as_path};
use shadercache_proto::{Limits, RELEASE};
use std::fs;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use tempfile::TempDir;

const LIMITS: Limits = Limits { compile_millis: 30_000, ..Limits::DEFAULT };

/// A pass is noted on disk, for this toolchain and this shim.
pub fn run(tool: &Tool, notes: &Path) -> Verdict {
    let Some(residency) = &tool.compiler.resident else {
        return Err("it has no resident mode".into());
    };
    let name = KeyBuilder::new("self-check")
        .field(RELEASE)
        .field(SHIM)
        .field(&tool.toolchain().digest)
        .finish();
    let note = notes.join(format!("resident-{name:.32}"));
    if note.exists() {
        return Ok(());
    }
    // Its workers hold tables that real jobs may have no use for, so they end with it.
    let verdict = compare(tool, residency, &Pool::new(1));
    match &verdict {
        Ok(()) => drop(fs::write(note, "")),
        Err(reason) => {
            tracing::warn!(program = ?as_path(&tool.toolchain().program), reason, "runs cold");
        }
    }
    verdict
}

fn compare(tool: &Tool, residency: &Residency, pool: &Pool) -> Verdict {
    let run_resident = |check: &[&str]| {
        let args: Vec<BString> = check.iter().map(|&arg| arg.into()).collect();
        let class =
            (tool.compiler.parse)(&args).map(|parsed| parsed.resident_class).unwrap_or_default();
        let files = residency.files.iter().map(|&(name, text)| (name.into(), text.into()));
        let task = Task { tool, args: &args, class: &class, limits: LIMITS };
        pool.run(task, &mut MemorySources(files.collect())).map_err(|error| error.to_string())
    };
    // The resident runs go first: they have a time limit, so they find a compiler that hangs. The
    // second round shows whether a job leaves anything behind.
    let checks = residency.checks.iter().chain(residency.checks);
    let resident = checks.map(|check| run_resident(check)).collect::<Result<Vec<_>, _>>()?;
    let (first, second) = resident.split_at(residency.checks.len());
    let agree = std::thread::scope(|scope| {
        let runs = residency.checks.iter().zip(first);
        let runs: Vec<_> = runs
            .map(|(check, ran)| scope.spawn(move || is_same_cold(tool, residency, check, ran)))
            .collect();
        runs.into_iter()
            .map(|run| run.join().unwrap_or(Ok(false)))
            .collect::<io::Result<Vec<bool>>>()
    });
    let agree = agree.map_err(|error| format!("its self-check could not run: {error}"))?;
    if agree.contains(&false) || first != second {
        return Err("its resident results differ from those of new processes".into());
    }
    if !first.iter().any(|ran| ran.status == 0) {
        return Err("it fails every shader of its self-check".into());
    }
    Ok(())
}

fn is_same_cold(
    tool: &Tool,
    residency: &Residency,
    check: &[&str],
    resident: &Ran,
) -> io::Result<bool> {
    let folder = folder_with(residency.files)?;
    let count_files = || Ok::<_, io::Error>(fs::read_dir(&folder)?.count());
    let before = count_files()?;
    let mut command = Command::new(as_path(&tool.toolchain().program));
    Environment::of(tool.toolchain()).apply(&mut command);
    let cold = command.args(check).current_dir(&folder).stdin(Stdio::null()).output()?;
    let is_there = |(path, content): &(BString, bytes::Bytes)| {
        fs::read(folder.path().join(as_path(path))).is_ok_and(|cold| cold == *content)
    };
    Ok(shell_status(cold.status) == resident.status
        && cold.stdout == resident.stdout
        && cold.stderr == resident.stderr
        && count_files()? == before + resident.files.len()
        && resident.files.iter().all(is_there))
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
