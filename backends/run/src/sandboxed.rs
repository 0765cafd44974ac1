//! Runs a tool in a new process that can reach its own parts and nothing else on this machine.
//!
//! Every other path is answered from [`VirtualFiles`]. That decides what the tool sees; the
//! [`sandbox`] holds a tool that tries to get around it.

use crate::lifeline::Lifeline;
use crate::virtual_files::{TEMPORARY_FOLDER, VirtualFiles};
use crate::{Ran, RunError, Sources, Task, sandbox};
use rustix::fs::OFlags;
use rustix::io::Errno;
use shadercache_model::holds;
use shadercache_model::{FileKind, LimitExceeded};
use shadercache_observe::Environment;
use shadercache_observe::intercept::{self, Action, Call, Handler, Reply};
use shadercache_platform::process::{MemoryFile, shell_status};
use shadercache_platform::{as_bytes, as_path};
use std::io;
use std::process::Command;

const NOWHERE: &[u8] = b"/dev/null";

/// With the `working_folder` of a caller, the tool is run in that caller's place.
pub fn run(
    task: Task,
    working_folder: Option<&[u8]>,
    sources: &mut dyn Sources,
) -> Result<Ran, RunError> {
    let toolchain = task.tool.toolchain();
    let printed = [MemoryFile::new()?, MemoryFile::new()?];
    let mut command = Command::new(as_path(&toolchain.program));
    Environment::of(toolchain).apply(&mut command);
    command.args(task.args.iter().map(|arg| as_path(arg))).env("TMPDIR", TEMPORARY_FOLDER);
    command.stdout(printed[0].appender()?).stderr(printed[1].appender()?);
    let lifeline = Lifeline::attach(&mut command)?;
    let own_paths = own_paths(task);
    let mut jail = Jail {
        task,
        own_paths: &own_paths,
        files: VirtualFiles::new(sources, working_folder, task.limits.include_depth),
        printed: &printed,
        lifeline,
        is_armed: false,
    };
    let status = intercept::run(command, || restrict(&own_paths), task.limits, &mut jail)?;
    jail.tick()?;
    Ok(Ran {
        status: shell_status(status),
        stdout: printed[0].content()?,
        stderr: printed[1].content()?,
        files: jail.files.into_written()?,
        resident: false,
    })
}

/// What the tool looked at when it was identified, also under the names behind links.
fn own_paths(task: Task) -> Vec<(Vec<u8>, FileKind)> {
    let absolute = task.tool.identity.paths().filter(|(path, _)| path.starts_with(b"/"));
    let mut paths: Vec<_> = absolute.map(|(path, kind)| (path.to_vec(), kind)).collect();
    let parts = task
        .tool
        .toolchain()
        .parts
        .iter()
        .filter_map(|part| as_path(&part.path).canonicalize().ok());
    paths.extend(parts.map(|path| (as_bytes(&path).to_vec(), FileKind::File)));
    paths
}

fn restrict(own_paths: &[(Vec<u8>, FileKind)]) -> io::Result<()> {
    let files = own_paths.iter().filter(|(_, kind)| *kind == FileKind::File);
    let readable = files.map(|(path, _)| &path[..]).chain([NOWHERE]);
    sandbox::restrict(readable.map(as_path)).map(drop)
}

struct Jail<'a> {
    task: Task<'a>,
    own_paths: &'a [(Vec<u8>, FileKind)],
    files: VirtualFiles<'a>,
    printed: &'a [MemoryFile; 2],
    lifeline: Lifeline,
    is_armed: bool,
}

impl Jail<'_> {
    fn is_real(&self, call: &Call) -> bool {
        let path = call.path.as_slice();
        let leads_to_own =
            || path.starts_with(b"/") && self.own_paths.iter().any(|(own, _)| holds(path, own));
        match call.action {
            Action::Open { flags, .. } if flags.intersects(OFlags::ACCMODE | OFlags::CREATE) => {
                path == NOWHERE
            }
            Action::Open { .. } | Action::Execute => {
                path == NOWHERE || self.own_paths.iter().any(|(own, _)| own == path)
            }
            Action::ReadLink { .. } if path == b"/proc/self/exe" => true,
            Action::ReadLink { .. } if path == format!("/proc/{}/exe", call.thread).as_bytes() => {
                true
            }
            // Where these seem absent, LLVM resolves paths itself, and asks about every folder above.
            Action::Access { .. } if path == b"/proc/self/exe" || path == b"/proc/self/fd" => true,
            Action::Stat { .. } | Action::Access { .. } | Action::ReadLink { .. } => {
                path == NOWHERE || leads_to_own()
            }
            // Only on the way to the first program. Later it would cut the lifeline.
            Action::ChangeProcessGroup => !self.is_armed,
            _ => false,
        }
    }
}

impl Handler for Jail<'_> {
    type Error = RunError;

    fn call(&mut self, call: &Call) -> Result<Reply, RunError> {
        // The first program's own `execve` is the earliest moment at which its id is known.
        if call.action == Action::Execute && !std::mem::replace(&mut self.is_armed, true) {
            self.lifeline.arm(call.thread)?;
        }
        if self.is_real(call) {
            return Ok(Reply::Continue);
        }
        if holds(b"/proc", &call.path) || holds(b"/sys", &call.path) {
            return Ok(Reply::Fail(Errno::NOENT));
        }
        self.files.answer(call)
    }

    fn tick(&mut self) -> Result<(), RunError> {
        let limit = self.task.limits.result_bytes;
        if self.files.written_size() + self.printed.iter().map(MemoryFile::size).sum::<u64>()
            > limit
        {
            return Err(LimitExceeded::Result(limit).into());
        }
        if self.files.is_withdrawn() { Err(RunError::Withdrawn) } else { Ok(()) }
    }
}
