//! Has the steps of a driver, such as nvcc's cicc and ptxas, done as compiles of their own.
//!
//! The driver runs as ever. When its shell is about to start a step, the call waits while the step
//! is served from the cache or run, and the step's files and text are put in their places. The
//! call then fails with `ENOEXEC`. POSIX has a shell read such a program as a script, and what we
//! give it to read only ends with the step's status.

use super::files::Files;
use super::intercept::{Action, Call, Reply, path_behind};
use super::streams::Streams;
use crate::environment::Environment;
use crate::recording::is_time_zone;
use crate::step::{FinishedStep, Step, StepRunner};
use bstr::{BString, ByteSlice};
use rustix::fs::OFlags;
use rustix::io::Errno;
use shadercache_model::{
    AccessKind, Compiler, FileKind, FileQuery, NotStored, Variable, file_name,
};
use shadercache_platform::as_path;
use shadercache_platform::process::MemoryFile;
use shadercache_platform::stamp::Stamp;
use std::collections::HashMap;
use std::io;

#[derive(Default)]
pub struct Steps<'a> {
    runner: Option<StepRunner<'a>>,
    /// For each shell that waits for its script, the program and its status.
    finished: HashMap<u32, (BString, i32)>,
}

impl<'a> Steps<'a> {
    pub fn new(runner: Option<StepRunner<'a>>) -> Self {
        Self { runner, ..Self::default() }
    }

    /// `reply` is what the call gets if it has nothing to do with a step.
    pub fn reply_to(
        &mut self,
        call: &Call,
        reply: Reply,
        files: &mut Files,
        streams: &Streams,
    ) -> io::Result<Reply> {
        let finished = self.finished.get(&call.thread).filter(|(path, _)| *path == call.path);
        match (&call.action, finished) {
            (Action::Open { flags, .. }, Some((_, status))) => {
                let script = MemoryFile::with_content(format!("exit {status}\n").as_bytes())?;
                return Ok(Reply::File(script.reopen(*flags)?));
            }
            (Action::Execute, Some(_)) => drop(self.finished.remove(&call.thread)),
            _ => {}
        }
        // The shell that is started to read the script gets the step's arguments too.
        let may_be_step =
            matches!(reply, Reply::Continue) && !self.finished.contains_key(&call.thread);
        let step = may_be_step.then(|| step_of(call, files)).flatten();
        let Some(step) = step.zip(self.runner).and_then(|(step, run)| run(&step)) else {
            return Ok(reply);
        };
        adopt(&step, files);
        if !streams.print_for(call.thread, [&step.run.stdout, &step.run.stderr])? {
            return Ok(reply);
        }
        self.finished.insert(call.thread, (call.path.clone(), step.run.status));
        Ok(Reply::Fail(Errno::NOEXEC))
    }
}

/// Whether the call is a compiler's housekeeping, which no result shows.
pub(super) fn is_housekeeping(call: &Call, path: &[u8], compiler: &Compiler) -> bool {
    let comes_from = |names: &[&str]| {
        let program = path_behind(&format!("/proc/{}/exe", call.thread)).unwrap_or_default();
        names.iter().any(|name| file_name(&program) == name.as_bytes())
    };
    if is_time_zone(path) {
        return comes_from(compiler.idle_clock_readers);
    }
    let Some(steps) = &compiler.steps else { return false };
    match call.action {
        // At its end the driver looks for what is left of its files.
        Action::List => {
            same_file::is_same_file(as_path(path), std::env::temp_dir()).unwrap_or(false)
                && comes_from(compiler.names)
        }
        Action::Open { flags, .. } if flags.contains(OFlags::CREATE) => false,
        Action::Open { .. } | Action::Stat { .. } | Action::ReadLink { .. } | Action::Remove => {
            is_absent_temporary(path, steps.temporary_prefix)
        }
        _ => false,
    }
}

fn is_absent_temporary(path: &[u8], prefix: &str) -> bool {
    file_name(path).starts_with(prefix.as_bytes())
        && as_path(path).parent() == Some(&std::env::temp_dir())
        && Stamp::of_link(path).is_err()
}

fn step_of(call: &Call, files: &Files) -> Option<Step> {
    let (job, _) = files.compile.filter(|_| call.action == Action::Execute)?;
    let steps = job.compiler.steps.as_ref()?;
    let is_same = |path: &str, link| {
        same_file::is_same_file(path, format!("/proc/{}/{link}", call.thread)).unwrap_or(false)
    };
    // Steps are served one after another, which would slow a parallel driver down.
    let can_serve = !(steps.run_in_parallel)(&job.args) && files.reads.problem.is_none();
    if !can_serve
        || !call.path.starts_with(b"/")
        || !is_same("/bin/sh", "exe")
        || !is_same(".", "cwd")
    {
        return None;
    }
    let [args, assignments] = call.arguments_and_variables()?;
    let variable = |assignment: &BString| {
        let (name, value) = assignment.split_once_str("=")?;
        Some(Variable { name: name.to_vec().into(), value: value.to_vec().into() })
    };
    let args = args.get(1..)?.to_vec();
    Some(Step {
        kind: (steps.recognise)(file_name(&call.path), &args)?,
        program: call.path[..].into(),
        args,
        environment: Environment::Only(assignments.iter().filter_map(variable).collect()),
    })
}

/// The driver's result depends on all that the step's does, and the step's files are the driver's.
fn adopt(step: &FinishedStep, files: &mut Files) {
    for file in &step.run.files {
        if let Some(output) = step.outputs.get(file.output as usize) {
            files.capture.written_elsewhere(&output.path, &file.content);
        }
    }
    let guards = step.identity.guards.iter().filter(|guard| !guard.implied);
    let guards = guards.map(|guard| (FileQuery::new(guard.access, &guard.path), guard.state));
    let seen = step.observations.iter().map(|seen| (seen.query.clone(), seen.state));
    let steps = files.compile.and_then(|(job, _)| job.compiler.steps.as_ref());
    for (FileQuery { access, path }, state) in guards.chain(seen) {
        if files.capture.has_touched(&path)
            || steps.is_some_and(|steps| is_absent_temporary(&path, steps.temporary_prefix))
        {
            continue;
        }
        if access == AccessKind::Content && state.kind == FileKind::File {
            files.reads.note_content(&path);
        } else {
            files.look(access, &path);
        }
        if files.reads.state_of(access, &path).is_some_and(|noted| *noted != state) {
            files.do_not_store(NotStored::Changed);
        }
    }
    if let Some(problem) = &step.problem {
        files.do_not_store(problem.clone());
    }
}
