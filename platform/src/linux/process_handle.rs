//! A handle to a process that, unlike an id, never comes to mean another one.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use std::io;
use std::os::fd::OwnedFd;

pub struct ProcessHandle(OwnedFd);

impl ProcessHandle {
    pub fn open(pid: u32) -> Option<Self> {
        pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok().map(Self)
    }

    pub fn is_running(&self) -> bool {
        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&Timespec::default())) != Ok(1)
    }

    /// Returns when the process has ended.
    pub fn kill(&self) -> io::Result<()> {
        pidfd_send_signal(&self.0, Signal::KILL)?;
        let _ = poll(&mut [PollFd::new(&self.0, PollFlags::IN)], None);
        Ok(())
    }
}
