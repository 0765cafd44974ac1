//! Makes sure that no compiler outlives the daemon, however that ends.
#![allow(unsafe_code)]

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// A pipe to a child's standard input. When our end closes, the kernel kills the child's group.
pub struct Lifeline {
    // Closed first, while the other end is still open for the signal.
    _held: PipeWriter,
    theirs: PipeReader,
}

impl Lifeline {
    pub fn attach(command: &mut Command) -> io::Result<Self> {
        let (theirs, held) = io::pipe()?;
        command.stdin(theirs.try_clone()?).process_group(0);
        Ok(Self { _held: held, theirs })
    }

    pub fn arm(&self, child: u32) -> io::Result<()> {
        const F_SETSIG: i32 = 10;
        let settings = [
            (libc::F_SETOWN, -(child as i32)),
            (F_SETSIG, libc::SIGKILL),
            (libc::F_SETFL, libc::O_ASYNC | libc::O_NONBLOCK),
        ];
        for (command, value) in settings {
            // SAFETY: these commands take a number, and touch no memory.
            if unsafe { libc::fcntl(self.theirs.as_raw_fd(), command, value) } < 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    }
}
