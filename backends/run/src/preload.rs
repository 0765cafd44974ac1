//! Starts the user's own program with one of our libraries in it.

use crate::lifeline::Lifeline;
use shadercache_model::Toolchain;
use shadercache_observe::{Environment, interpreter};
use shadercache_platform::as_path;
use shadercache_platform::process::{MemoryFile, kill_tree};
use std::io;
use std::os::fd::AsRawFd;
use std::process::{Child, Command};

/// Why no library of ours can keep this toolchain alive.
pub fn check_eligible(toolchain: &Toolchain) -> Result<(), String> {
    let steers_loader =
        |set: &shadercache_model::Variable| set.name != "LD_LIBRARY_PATH" && !set.value.is_empty();
    if toolchain.scripted {
        Err("it is started through a wrapper".into())
    } else if toolchain.loader_variables.iter().any(steers_loader) {
        Err("LD_PRELOAD or LD_AUDIT is set".into())
    } else {
        Ok(())
    }
}

/// It is killed when this is dropped, or with the daemon.
pub struct Preloaded {
    child: Child,
    _library: MemoryFile,
    _lifeline: Lifeline,
}

impl Preloaded {
    /// `complete` adds the arguments and all else that the library expects.
    pub fn start(
        toolchain: &Toolchain,
        library: &[u8],
        complete: impl FnOnce(&mut Command),
    ) -> io::Result<Self> {
        let library = MemoryFile::with_content(library)?;
        let mut command = through_loader(&toolchain.program)?;
        Environment::of(toolchain).apply(&mut command);
        let path = format!("/proc/{}/fd/{}", std::process::id(), library.file().as_raw_fd());
        complete(command.env("LD_PRELOAD", path).current_dir("/"));
        let lifeline = Lifeline::attach(&mut command)?;
        let started = Self { child: command.spawn()?, _library: library, _lifeline: lifeline };
        started._lifeline.arm(started.pid())?;
        Ok(started)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Preloaded {
    fn drop(&mut self) {
        if self.is_alive() {
            kill_tree(self.pid());
            let _ = self.child.wait();
        }
    }
}

/// The kernel lets nobody write to a running program, so an idle process would make `cp` over the
/// compiler fail. A program that its loader is told to start is only mapped, as a library is.
fn through_loader(program: &[u8]) -> io::Result<Command> {
    let loader = interpreter(program).ok_or_else(|| io::Error::other("it is a static program"))?;
    let mut command = Command::new(as_path(&loader));
    // `$ORIGIN` is the folder behind any links.
    command.arg(as_path(program).canonicalize()?);
    Ok(command)
}
