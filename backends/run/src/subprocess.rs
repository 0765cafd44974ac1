//! Runs a tool as a plain child process on real files, where the system allows no sandbox.
//!
//! Nothing holds the tool, so this is for the daemon's own user only.

use crate::error::RunError;
use bstr::BString;
use shadercache_model::{LimitExceeded, Limits, Run, Variable};
use shadercache_observe::{Environment, Watchdog};
use shadercache_platform::as_path;
use shadercache_platform::process::{TiedChild, shell_status};
use shadercache_platform::program::recording_variables;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

pub struct Subprocess<'a> {
    pub program: &'a Path,
    pub args: &'a [BString],
    /// None of the daemon's own are added to them.
    pub variables: Vec<Variable>,
    pub working_folder: &'a Path,
    /// A private folder. It is the tool's `TMPDIR`, and holds what the tool prints.
    pub temporary_folder: &'a Path,
    pub limits: Limits,
}

impl Subprocess<'_> {
    /// The tool's files stay where it wrote them, so the run has none.
    pub fn run(self, is_withdrawn: impl Fn() -> bool) -> Result<Run, RunError> {
        let printed = ["stdout", "stderr"].map(|name| self.temporary_folder.join(name));
        let [stdout, stderr] = &printed;
        let mut command = Command::new(self.program);
        Environment::Only(self.variables).apply(&mut command);
        command.args(self.args.iter().map(|arg| as_path(arg)));
        command.envs(recording_variables(self.program));
        command.env("TMPDIR", self.temporary_folder).current_dir(self.working_folder);
        command.stdin(Stdio::null()).stdout(File::create(stdout)?).stderr(File::create(stderr)?);
        let check = || {
            let size: u64 = printed.iter().flat_map(fs::metadata).map(|file| file.len()).sum();
            if size > self.limits.result_bytes {
                return Err(LimitExceeded::Result(self.limits.result_bytes).into());
            }
            if is_withdrawn() { Err(RunError::Withdrawn) } else { Ok(()) }
        };
        let mut child = TiedChild::spawn(&mut command)?;
        let status = Watchdog::new(self.limits).wait(&mut child, check)?;
        Ok(Run {
            status: shell_status(status),
            stdout: fs::read(stdout)?.into(),
            stderr: fs::read(stderr)?.into(),
            files: Vec::new(),
        })
    }
}
