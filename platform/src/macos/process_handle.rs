//! A handle to a process that, unlike an id, never comes to mean another one.

use super::process::bsd_info;
use rustix::process::{Pid, Signal, kill_process};
use std::io;
use std::time::Duration;

/// The time of its start tells it from a later process with the same id.
pub struct ProcessHandle {
    pid: u32,
    started: (u64, u64),
}

impl ProcessHandle {
    pub fn open(pid: u32) -> Option<Self> {
        let info = bsd_info(pid)?;
        Some(Self { pid, started: (info.pbi_start_tvsec, info.pbi_start_tvusec) })
    }

    pub fn is_running(&self) -> bool {
        Self::open(self.pid).is_some_and(|now| now.started == self.started)
    }

    /// Returns when the process has ended.
    pub fn kill(&self) -> io::Result<()> {
        let pid = Pid::from_raw(self.pid as i32).filter(|_| self.is_running());
        kill_process(pid.ok_or(io::ErrorKind::NotFound)?, Signal::KILL)?;
        while self.is_running() {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }
}
