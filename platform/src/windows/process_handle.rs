//! A handle to a process that, unlike an id, never comes to mean another one.

use super::api::{check, owned};
use crate::types::KILLED;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use windows_sys::Win32::Foundation::WAIT_TIMEOUT;
use windows_sys::Win32::System::Threading::{
    INFINITE, OpenProcess, PROCESS_SYNCHRONIZE, PROCESS_TERMINATE, TerminateProcess,
    WaitForSingleObject,
};

pub struct ProcessHandle(OwnedHandle);

impl ProcessHandle {
    pub fn open(pid: u32) -> Option<Self> {
        // SAFETY: the call takes numbers, and the handle is new.
        unsafe { owned(OpenProcess(PROCESS_SYNCHRONIZE | PROCESS_TERMINATE, 0, pid)) }
            .ok()
            .map(Self)
    }

    pub fn is_running(&self) -> bool {
        self.wait(0) == WAIT_TIMEOUT
    }

    /// Returns when the process has ended.
    pub fn kill(&self) -> io::Result<()> {
        // SAFETY: the handle is open.
        check(unsafe { TerminateProcess(self.0.as_raw_handle(), KILLED as u32) })?;
        self.wait(INFINITE);
        Ok(())
    }

    fn wait(&self, millis: u32) -> u32 {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.0.as_raw_handle(), millis) }
    }
}
