//! Starts the user's own program with one of our libraries in it.

use crate::error::NotWarm;
use crate::linux::lifeline::Lifeline;
use bstr::ByteSlice;
use shadercache_model::{Limits, Toolchain, Variable, file_name};
use shadercache_observe::{Environment, Watchdog, interpreter};
use shadercache_platform::as_path;
use shadercache_platform::process::{MemoryFile, kill_tree, readable};
use std::fs;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

/// For a program that ignores the library, and neither ends nor reports that it is ready.
const START_LIMITS: Limits = Limits { compile_millis: 20_000, ..Limits::DEFAULT };

/// Whether a library of ours can keep this toolchain alive.
pub fn check_eligible(toolchain: &Toolchain) -> Result<(), NotWarm> {
    let steers_loader = |set: &Variable| set.name != "LD_LIBRARY_PATH" && !set.value.is_empty();
    if toolchain.scripted {
        Err(NotWarm::Wrapper)
    } else if toolchain.loader_variables.iter().any(steers_loader) {
        Err(NotWarm::LoaderVariables)
    } else {
        Ok(())
    }
}

/// It is killed when this is dropped, or with the daemon.
pub struct Preloaded {
    child: Child,
    _library: MemoryFile,
    lifeline: Lifeline,
}

impl Preloaded {
    /// `complete` adds the arguments and all else that the library expects.
    pub fn start(
        toolchain: &Toolchain,
        library: &[u8],
        complete: impl FnOnce(&mut Command),
    ) -> Result<Self, NotWarm> {
        let library = MemoryFile::with_content(library)?;
        let mut command = through_loader(&toolchain.program)?;
        Environment::of(toolchain).apply(&mut command);
        let path = format!("/proc/{}/fd/{}", std::process::id(), library.file().as_raw_fd());
        complete(command.env("LD_PRELOAD", path).current_dir("/"));
        let lifeline = Lifeline::attach(&mut command)?;
        let started = Self { child: command.spawn()?, _library: library, lifeline };
        started.lifeline.arm(started.pid())?;
        Ok(started)
    }

    /// Waits until the process has written to `socket` or closed it.
    pub fn wait_until_ready(
        &self,
        socket: &UnixStream,
        toolchain: &Toolchain,
    ) -> Result<(), NotWarm> {
        let mut watchdog = Watchdog::new(START_LIMITS);
        while readable([socket.as_fd()])? == [false] {
            watchdog.check(self.pid()).map_err(|_| NotWarm::NotReady)?;
        }
        self.check_libraries(toolchain)
    }

    /// Nothing traces the start, so all code that it has loaded must be in the toolchain's digest.
    fn check_libraries(&self, toolchain: &Toolchain) -> Result<(), NotWarm> {
        let parts =
            toolchain.parts.iter().filter_map(|part| as_path(&part.path).canonicalize().ok());
        let parts: Vec<_> = parts.collect();
        let maps = fs::read(format!("/proc/{}/maps", self.pid()))?;
        let code = maps.lines().filter(|line| line.contains_str(" r-xp "));
        let mut files = code.filter_map(|line| Some(&line[line.find_byte(b'/')?..]));
        let is_known =
            |file: &[u8]| is_ours(file) || parts.iter().any(|part| part == as_path(file));
        match files.find(|file| !is_known(file)) {
            Some(file) => Err(NotWarm::UnknownLibrary(file.into())),
            None => Ok(()),
        }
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

/// Our library, and the part of glibc that it loads if it was built for one before 2.34.
fn is_ours(file: &[u8]) -> bool {
    let name = file_name(file);
    file.starts_with(b"/memfd:") || name == b"libdl.so.2" || name.starts_with(b"libdl-2.")
}

/// The kernel lets nobody write to a running program, so an idle process would make `cp` over the
/// compiler fail. A program that its loader is told to start is only mapped, as a library is.
fn through_loader(program: &[u8]) -> Result<Command, NotWarm> {
    let loader = interpreter(program).ok_or(NotWarm::Static)?;
    let mut command = Command::new(as_path(&loader));
    // `$ORIGIN` is the folder behind any links.
    command.arg(as_path(program).canonicalize()?);
    Ok(command)
}
