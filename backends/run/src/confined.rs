//! Runs a tool in a new process that can reach its own parts and nothing else on this machine.
//!
//! Every other path is answered from [`VirtualFiles`]. That decides what the tool sees; Landlock
//! holds a tool that tries to get around it.

use crate::lifeline::Lifeline;
use crate::virtual_files::{TEMPORARY_FOLDER, VirtualFiles};
use crate::{Ran, RunError, Sources, Task};
use bstr::ByteSlice;
use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules,
};
use rustix::fs::OFlags;
use rustix::io::Errno;
use shadercache_command::holds;
use shadercache_observe::intercept::{self, Action, Call, Handler, Reply};
use shadercache_observe::process::{MemoryFile, shell_status};
use shadercache_observe::{Environment, as_bytes, as_path};
use shadercache_proto::{Kind, LimitExceeded};
use std::io;
use std::process::Command;

const MACHINE_FILES: [&str; 5] =
    ["/dev/null", "/dev/urandom", "/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu"];

pub fn run(task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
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
        files: VirtualFiles::new(sources),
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
fn own_paths(task: Task) -> Vec<(Vec<u8>, Kind)> {
    let absolute = task.tool.identity.paths().filter(|(path, _)| path.starts_with(b"/"));
    let mut paths: Vec<_> = absolute.map(|(path, kind)| (path.to_vec(), kind)).collect();
    let parts = task
        .tool
        .toolchain()
        .parts
        .iter()
        .filter_map(|part| as_path(&part.path).canonicalize().ok());
    paths.extend(parts.map(|path| (as_bytes(&path).to_vec(), Kind::File)));
    paths
}

fn restrict(own_paths: &[(Vec<u8>, Kind)]) -> io::Result<()> {
    const NEWEST: ABI = ABI::V5;
    let files =
        own_paths.iter().filter(|(_, kind)| *kind == Kind::File).map(|(path, _)| as_path(path));
    let readable = files.chain(MACHINE_FILES.iter().map(|path| as_path(path.as_bytes())));
    let restricted = || {
        Ruleset::default()
            .handle_access(AccessFs::from_all(NEWEST))?
            .handle_access(AccessNet::from_all(NEWEST))?
            .create()?
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(NEWEST)))?
            .add_rules(path_beneath_rules(["/dev/null"], AccessFs::WriteFile))?
            .restrict_self()
    };
    restricted().map(drop).map_err(io::Error::other)
}

struct Jail<'a> {
    task: Task<'a>,
    own_paths: &'a [(Vec<u8>, Kind)],
    files: VirtualFiles<'a>,
    printed: &'a [MemoryFile; 2],
    lifeline: Lifeline,
    is_armed: bool,
}

impl Jail<'_> {
    fn is_real(&self, call: &Call) -> bool {
        let path = call.path.as_slice();
        let is_machine = MACHINE_FILES.iter().any(|file| holds(file.as_bytes(), path))
            && !path.contains_str("..");
        let leads_to_own =
            || path.starts_with(b"/") && self.own_paths.iter().any(|(own, _)| holds(path, own));
        match call.action {
            Action::Open { flags, .. } if flags.intersects(OFlags::ACCMODE | OFlags::CREATE) => {
                path == b"/dev/null"
            }
            Action::Open { .. } | Action::Execute => {
                is_machine || self.own_paths.iter().any(|(own, _)| own == path)
            }
            Action::ReadLink { .. } if path == b"/proc/self/exe" => true,
            Action::ReadLink { .. } if path == format!("/proc/{}/exe", call.thread).as_bytes() => {
                true
            }
            // Where these seem absent, LLVM resolves paths itself, and asks about every folder above.
            Action::Access { .. } if path == b"/proc/self/exe" || path == b"/proc/self/fd" => true,
            Action::Stat { .. } | Action::Access { .. } | Action::ReadLink { .. } => {
                is_machine || leads_to_own()
            }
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
