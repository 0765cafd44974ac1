//! Watching and ending a process together with its descendants.

use super::kernel::files::Backing;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, kill_process};
use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;

pub use super::kernel::process::*;
pub use crate::types::{KILLED, TiedChild, WATCH_INTERVAL};

impl TiedChild {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        end_with_parent(command);
        command.spawn().map(Self)
    }
}

/// Leaves the command only the variables without which no program works. Here there are none.
pub fn clear_variables(command: &mut Command) -> &mut Command {
    command.env_clear()
}

/// Which of them can be read or are closed, after waiting at most a [`WATCH_INTERVAL`] for one.
pub fn readable<const N: usize>(descriptors: [BorrowedFd; N]) -> io::Result<[bool; N]> {
    let interval = Timespec { tv_sec: 0, tv_nsec: WATCH_INTERVAL.subsec_nanos().into() };
    let mut watched = descriptors.map(|one| PollFd::from_borrowed_fd(one, PollFlags::IN));
    retry_on_intr(|| poll(&mut watched, Some(&interval)))?;
    Ok(watched.map(|one| !one.revents().is_empty()))
}

pub fn resident_bytes(pid: u32) -> u64 {
    crate::usage::Usage::of(pid).resident_bytes
}

/// A process that ignores SIGCHLD, as its own parent may have arranged, never learns how a child
/// ended. This process stops ignoring it for good, and the child starts as it would have.
#[allow(unsafe_code)]
pub fn keep_status(command: &mut Command) {
    static WAS_IGNORED: LazyLock<bool> = LazyLock::new(|| {
        // SAFETY: zeroes are a valid `sigaction`, and no handler is installed.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGCHLD, std::ptr::null(), &mut action);
            action.sa_sigaction == libc::SIG_IGN
                && libc::signal(libc::SIGCHLD, libc::SIG_DFL) == libc::SIG_IGN
        }
    });
    if *WAS_IGNORED {
        // SAFETY: between fork and exec this makes one system call, and allocates nothing.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGCHLD, libc::SIG_IGN);
                Ok(())
            })
        };
    }
}

/// The signal behind a [`shell_status`]. Higher ones are a program's own, as slangc's 255 is.
pub fn signal_of(status: i32) -> Option<i32> {
    Some(status - 128).filter(|signal| (1..32).contains(signal))
}

/// The exit status as a shell reports it.
pub fn shell_status(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

/// The name of this machine.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// `pid` must be a child that has not been waited for.
pub fn kill_tree(pid: u32) {
    let send = |pid: u32, signal| {
        // It may have ended by itself.
        let _ = Pid::from_raw(pid as i32).map(|pid| kill_process(pid, signal));
    };
    // A process that is stopped starts no child that the walk would miss.
    for pid in walk(pid, |pid| send(pid, Signal::STOP)) {
        send(pid, Signal::KILL);
    }
}

/// The process and all its descendants.
pub fn tree(root: u32) -> Vec<u32> {
    walk(root, |_| {})
}

fn walk(root: u32, visit: impl Fn(u32)) -> Vec<u32> {
    let mut pids = vec![root];
    let mut next = 0;
    while let Some(&pid) = pids.get(next) {
        visit(pid);
        pids.extend(children(pid));
        next += 1;
    }
    pids
}

/// A file to hand to a child, which lasts only as long as it is open.
pub struct MemoryFile(Backing);

impl MemoryFile {
    pub fn new() -> io::Result<Self> {
        Backing::new().map(Self)
    }

    pub fn with_content(content: &[u8]) -> io::Result<Self> {
        let memory = Self::new()?;
        memory.file().write_all_at(content, 0)?;
        Ok(memory)
    }

    /// Opens it again, with a position of its own. `flags` are those of a call of `open`.
    pub fn reopen(&self, flags: rustix::fs::OFlags) -> io::Result<File> {
        use rustix::fs::{Mode, OFlags};
        let flags = flags & (OFlags::ACCMODE | OFlags::APPEND | OFlags::TRUNC) | OFlags::CLOEXEC;
        Ok(rustix::fs::open(self.0.path(), flags, Mode::empty())?.into())
    }

    /// For a child's standard output, which several processes may write at once.
    pub fn appender(&self) -> io::Result<File> {
        self.reopen(rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::APPEND)
    }

    pub fn file(&self) -> &File {
        self.0.file()
    }

    pub fn size(&self) -> u64 {
        self.file().metadata().map_or(0, |metadata| metadata.len())
    }

    pub fn content(&self) -> io::Result<bytes::Bytes> {
        let mut content = vec![0; self.size() as usize];
        self.file().read_exact_at(&mut content, 0)?;
        Ok(content.into())
    }
}
