//! The runner of a system other than Linux. It identifies tools and declines every task, so the
//! engine takes the next executor: the client, or a [`crate::Subprocess`].

use crate::error::{NotWarm, RunError};
use crate::sources::Sources;
use crate::task::{Ran, Task, Tool};
use shadercache_model::{Compiler, Toolchain};
use shadercache_observe::{FileHasher, Probe, ToolchainError, identify};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Debug, thiserror::Error)]
#[error("the sandbox needs Linux")]
pub struct NoSandbox;

pub fn check_sandbox() -> Result<(), NoSandbox> {
    Err(NoSandbox)
}

/// None is ever started.
pub struct RunningForkServer {
    pub address: String,
}

pub struct Runner {
    notes: PathBuf,
    hasher: FileHasher,
}

impl Runner {
    pub fn new(notes: &Path, _jobs: usize) -> Self {
        Self { notes: notes.into(), hasher: FileHasher::new(notes) }
    }

    pub fn tool(&self, probe: &Probe) -> Result<Tool, ToolchainError> {
        Ok(Tool { compiler: probe.compiler, identity: identify(probe, &self.notes, &self.hasher)? })
    }

    pub fn tool_of_client(&self, _: &'static Compiler, _: &Toolchain) -> Result<Tool, RunError> {
        Err(NotWarm::NotLinux.into())
    }

    pub fn same_tool(&self, _: &'static Compiler, _: &Toolchain) -> Result<Tool, RunError> {
        Err(io::Error::new(io::ErrorKind::Unsupported, NoSandbox).into())
    }

    pub fn with_tool<T>(
        &self,
        find: impl FnOnce(&Self, &'static Compiler, &Toolchain) -> Result<Tool, RunError>,
        compiler: &'static Compiler,
        toolchain: &Toolchain,
        run: impl Fn(&Tool) -> Result<T, RunError>,
    ) -> Result<T, RunError> {
        run(&find(self, compiler, toolchain)?)
    }

    pub fn check_warm(&self, _: &Tool) -> Result<(), NotWarm> {
        Err(NotWarm::NotLinux)
    }

    pub fn vouch_for(&self, _: &Tool) {}

    pub fn is_trusted(&self, tool: &Tool) -> bool {
        self.check_warm(tool).is_ok()
    }

    pub fn fork_server(&self, _: &Tool) -> Result<Arc<RunningForkServer>, RunError> {
        Err(NotWarm::NotLinux.into())
    }

    pub fn run(&self, task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
        self.run_sandboxed(task, sources)
    }

    pub fn run_persistent(&self, _: Task, _: &mut dyn Sources) -> Result<Ran, RunError> {
        Err(NotWarm::NotLinux.into())
    }

    pub fn run_sandboxed(&self, _: Task, _: &mut dyn Sources) -> Result<Ran, RunError> {
        Err(io::Error::new(io::ErrorKind::Unsupported, NoSandbox).into())
    }

    /// There are no workers.
    pub fn retire_idle_workers(&self, _max_bytes: u64) {}

    pub fn retire_all_workers(&self) {}
}
