//! Runs a tool in a new process or a fork that can reach its own parts and nothing else on this machine.
//!
//! Every other path is answered from [`VirtualFiles`]. That decides what the tool sees; the
//! [`sandbox`] holds a tool that tries to get around it.

use crate::error::RunError;
use crate::linux::fork_server::RunningForkServer;
use crate::linux::lifeline::Lifeline;
use crate::linux::sandbox;
use crate::linux::virtual_files::{TEMPORARY_FOLDER, VirtualFiles};
use crate::sources::Sources;
use crate::task::{Ran, Task, Tool};
use rustix::fs::OFlags;
use rustix::io::Errno;
use shadercache_model::{FileKind, LimitExceeded, holds};
use shadercache_observe::Environment;
use shadercache_observe::intercept::{self, Action, Call, Handler, Reply};
use shadercache_platform::process::{MemoryFile, shell_status};
use shadercache_platform::{as_bytes, as_path, may_execute};
use std::io;
use std::path::Path;
use std::process::Command;

const NOWHERE: &[u8] = b"/dev/null";

pub fn run_process(task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
    let toolchain = task.tool.toolchain();
    let own_paths = OwnPaths::of(task.tool);
    let mut supervisor = Supervisor::new(task, &own_paths, sources)?;
    let mut command = Command::new(as_path(&toolchain.program));
    Environment::of(toolchain).apply(&mut command);
    command.args(task.args.iter().map(|arg| as_path(arg))).env("TMPDIR", TEMPORARY_FOLDER);
    command.stdout(supervisor.stdout.appender()?).stderr(supervisor.stderr.appender()?);
    let lifeline = Lifeline::attach(&mut command)?;
    supervisor.unarmed_lifeline = Some(&lifeline);
    let restrict = || sandbox::restrict(own_paths.readable()).map(drop);
    let status = intercept::run(command, restrict, task.limits, &mut supervisor)?;
    supervisor.finish(shell_status(status))
}

pub fn run_fork(
    server: &RunningForkServer,
    task: Task,
    sources: &mut dyn Sources,
) -> Result<Ran, RunError> {
    let own_paths = OwnPaths::of(task.tool);
    let mut supervisor = Supervisor::new(task, &own_paths, sources)?;
    let mut fork = server.fork(task.tool, task.args, b"/");
    fork.variables.insert(0, format!("TMPDIR={TEMPORARY_FOLDER}").into());
    fork.sandbox = Some(sandbox::for_fork(own_paths.readable())?);
    let printed = [supervisor.stdout.appender()?, supervisor.stderr.appender()?];
    let status = fork.run(printed, task.limits, &mut supervisor)?;
    Ok(Ran { warm: true, ..supervisor.finish(status)? })
}

/// What the tool looked at when it was identified, also under the names behind links.
struct OwnPaths(Vec<(Vec<u8>, FileKind)>);

impl OwnPaths {
    fn of(tool: &Tool) -> Self {
        let absolute = tool.identity.paths().filter(|(path, _)| path.starts_with(b"/"));
        let mut paths: Vec<_> = absolute.map(|(path, kind)| (path.to_vec(), kind)).collect();
        let parts = tool.toolchain().parts.iter();
        let parts = parts.filter_map(|part| as_path(&part.path).canonicalize().ok());
        paths.extend(parts.map(|path| (as_bytes(&path).to_vec(), FileKind::File)));
        Self(paths)
    }

    fn readable(&self) -> impl Iterator<Item = &Path> {
        let files = self.0.iter().filter(|(_, kind)| *kind == FileKind::File);
        files.map(|(path, _)| &path[..]).chain([NOWHERE]).map(as_path)
    }

    fn contains(&self, path: &[u8]) -> bool {
        self.0.iter().any(|(own, _)| own == path)
    }

    fn has_one_under(&self, path: &[u8]) -> bool {
        path.starts_with(b"/") && self.0.iter().any(|(own, _)| holds(path, own))
    }
}

/// Answers the tool's system calls, and collects what it writes.
struct Supervisor<'a> {
    own_paths: &'a OwnPaths,
    files: VirtualFiles<'a>,
    stdout: MemoryFile,
    stderr: MemoryFile,
    max_result_bytes: u64,
    /// Not set for a network peer, who is to learn nothing of this machine's files.
    is_own_script: bool,
    /// Set until a new process has started its program. A fork arms its own.
    unarmed_lifeline: Option<&'a Lifeline>,
}

impl<'a> Supervisor<'a> {
    fn new(
        task: Task<'a>,
        own_paths: &'a OwnPaths,
        sources: &'a mut dyn Sources,
    ) -> io::Result<Self> {
        Ok(Self {
            own_paths,
            files: VirtualFiles::new(sources, task.working_folder, task.limits.include_depth),
            stdout: MemoryFile::new()?,
            stderr: MemoryFile::new()?,
            max_result_bytes: task.limits.result_bytes,
            is_own_script: task.tool.toolchain().scripted && task.tenant.is_empty(),
            unarmed_lifeline: None,
        })
    }

    fn finish(mut self, status: i32) -> Result<Ran, RunError> {
        self.tick()?;
        Ok(Ran {
            status,
            stdout: self.stdout.content()?,
            stderr: self.stderr.content()?,
            files: self.files.into_written()?,
            warm: false,
        })
    }

    fn is_real(&self, call: &Call) -> bool {
        let path = call.path.as_slice();
        match call.action {
            Action::Open { flags, .. } if flags.intersects(OFlags::ACCMODE | OFlags::CREATE) => {
                path == NOWHERE
            }
            Action::Open { .. } | Action::Execute => {
                path == NOWHERE || self.own_paths.contains(path)
            }
            Action::ReadLink { .. } if path == b"/proc/self/exe" => true,
            Action::ReadLink { .. } if path == format!("/proc/{}/exe", call.thread).as_bytes() => {
                true
            }
            // Where these seem absent, LLVM resolves paths itself, and asks about every folder above.
            Action::Access { .. } if path == b"/proc/self/exe" || path == b"/proc/self/fd" => true,
            Action::Stat { .. } | Action::Access { .. } | Action::ReadLink { .. } => {
                path == NOWHERE || self.own_paths.has_one_under(path)
            }
            // Only on the way to the first program. Later it would cut the lifeline.
            Action::ChangeProcessGroup => self.unarmed_lifeline.is_some(),
            _ => false,
        }
    }
}

impl Handler for Supervisor<'_> {
    type Error = RunError;

    fn call(&mut self, call: &Call) -> Result<Reply, RunError> {
        // The first program's own `execve` is the earliest moment at which its id is known.
        if let Some(lifeline) = self.unarmed_lifeline.take_if(|_| call.action == Action::Execute) {
            lifeline.arm(call.thread)?;
        }
        if self.is_real(call) {
            return Ok(Reply::Continue);
        }
        if holds(b"/proc", &call.path) || holds(b"/sys", &call.path) {
            return Ok(Reply::Fail(Errno::NOENT));
        }
        // A script that misses a program may go on without it, and pass other flags.
        let path = as_path(&call.path);
        if self.is_own_script && path.is_absolute() && path.is_file() && may_execute(path) {
            let cause = format!("it is a script, and looks for {}", path.display());
            return Err(io::Error::other(cause).into());
        }
        self.files.answer(call)
    }

    fn tick(&mut self) -> Result<(), RunError> {
        let size = self.files.written_size() + self.stdout.size() + self.stderr.size();
        if size > self.max_result_bytes {
            return Err(LimitExceeded::Result(self.max_result_bytes).into());
        }
        if self.files.is_withdrawn() { Err(RunError::Withdrawn) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linux::runner::Runner;
    use crate::linux::self_check::Unwatched;
    use shadercache_model::Limits;
    use shadercache_observe::Probe;

    #[test]
    fn a_call_of_a_fork_that_got_past_the_virtual_file_system_reaches_only_the_own_parts() {
        let folder = tempfile::tempdir().unwrap();
        let secret = folder.path().join("secret.c");
        std::fs::write(&secret, "sesame\n").unwrap();
        let runner = Runner::new(folder.path(), 1);
        let probe = Probe {
            compiler: shadercache_compilers::named("clang").unwrap(),
            program: b"/usr/bin/clang-15",
            extra_parts: &[],
            environment: &Environment::Own,
            limits: Limits::DEFAULT,
        };
        let tool = runner.tool(&probe).unwrap();
        let server = runner.fork_server(&tool).unwrap();
        let args = ["-E".into(), as_bytes(&secret).into()];
        let print_secret = |sandbox| {
            let printed = MemoryFile::new().unwrap();
            let fork = intercept::Fork { sandbox, ..server.fork(&tool, &args, b"/") };
            let streams = [printed.appender().unwrap(), printed.appender().unwrap()];
            fork.run(streams, Limits::DEFAULT, &mut Unwatched).unwrap();
            String::from_utf8(printed.content().unwrap().into()).unwrap()
        };
        assert!(print_secret(None).contains("sesame"));
        let refusal =
            print_secret(Some(sandbox::for_fork(OwnPaths::of(&tool).readable()).unwrap()));
        assert!(refusal.contains("error reading") && !refusal.contains("sesame"), "{refusal}");
    }
}
