//! One read or write on a pipe, which goes on while its thread does something else.

use super::api::{check, is_code, owned};
use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::Duration;
use windows_sys::Win32::Foundation::{ERROR_IO_INCOMPLETE, ERROR_IO_PENDING, WAIT_TIMEOUT};
use windows_sys::Win32::Storage::FileSystem::{ReadFile, WriteFile};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Threading::{CreateEventW, WaitForSingleObject};

use crate::types::Direction;

/// Dropping it withdraws what is left of it.
pub struct Transfer {
    pipe: Arc<File>,
    /// The system writes to it and to the bytes until the transfer has ended.
    state: *mut OVERLAPPED,
    bytes: Vec<u8>,
    ended: OwnedHandle,
}

// SAFETY: it owns the state, and any thread may wait for a transfer.
unsafe impl Send for Transfer {}

impl Transfer {
    /// `bytes` are what is to be sent, or the room for what is to be received.
    pub fn start(pipe: Arc<File>, direction: Direction, mut bytes: Vec<u8>) -> io::Result<Self> {
        let (handle, place, length) =
            (pipe.as_raw_handle(), bytes.as_mut_ptr(), bytes.len() as u32);
        // SAFETY: the state and the bytes are on the heap, and stay there until the end.
        unsafe {
            let ended = owned(CreateEventW(null(), true.into(), 0, null()))?;
            let state = OVERLAPPED { hEvent: ended.as_raw_handle(), ..Default::default() };
            let state = Box::into_raw(Box::new(state));
            let started = check(match direction {
                Direction::Send => WriteFile(handle, place, length, null_mut(), state),
                Direction::Receive => ReadFile(handle, place, length, null_mut(), state),
            });
            match started {
                Err(error) if !is_code(&error, &[ERROR_IO_PENDING]) => {
                    drop(Box::from_raw(state));
                    Err(error)
                }
                _ => Ok(Self { pipe, state, bytes, ended }),
            }
        }
    }

    /// The bytes that were moved, or `None` if it has not ended.
    pub fn outcome(&self) -> io::Result<Option<&[u8]>> {
        let mut count = 0;
        // SAFETY: the state is this transfer's.
        match check(unsafe {
            GetOverlappedResult(self.pipe.as_raw_handle(), self.state, &mut count, 0)
        }) {
            Ok(()) => Ok(Some(&self.bytes[..count as usize])),
            Err(error) if is_code(&error, &[ERROR_IO_INCOMPLETE]) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Returns false if the time ran out.
    pub fn wait(&self, timeout: Duration) -> bool {
        let millis = timeout.as_millis() as u32;
        // SAFETY: the event is open.
        unsafe { WaitForSingleObject(self.ended.as_raw_handle(), millis) != WAIT_TIMEOUT }
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        let is_running = matches!(self.outcome(), Ok(None));
        // SAFETY: the state is freed only after the system has let go of it.
        unsafe {
            if is_running {
                CancelIoEx(self.pipe.as_raw_handle(), self.state);
                GetOverlappedResult(self.pipe.as_raw_handle(), self.state, &mut 0, true.into());
            }
            drop(Box::from_raw(self.state));
        }
    }
}
