//! The named pipe between a daemon and its own user's clients.
//!
//! A file in the socket's place holds the pipe's name. The name is random, so nobody can take it
//! first, and the file tells of a daemon just what a Unix socket's file does.

use super::api::{check, is_code, wide};
use super::security::{Descriptor, USER, owner_of};
use super::transfer::Transfer;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, IntoRawHandle};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::windows::named_pipe::{NamedPipeClient, NamedPipeServer, ServerOptions};
use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_OVERLAPPED, SECURITY_IDENTIFICATION};
use windows_sys::Win32::System::IO::CancelIoEx;
use windows_sys::Win32::System::Pipes::{
    GetNamedPipeClientProcessId, GetNamedPipeServerProcessId, WaitNamedPipeW,
};

pub use crate::types::{ConnectError, Direction};

const PREFIX: &str = r"\\.\pipe\shadercache-";
/// A pipe has no backlog: a client waits until the daemon has taken the one before it.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_TRANSFER_BYTES: usize = 1 << 20;

/// A connection for use within a runtime.
pub type AsyncStream = NamedPipeClient;

/// A client's connection. Only [`Stream::wait`] blocks.
pub struct Stream {
    state: Mutex<State>,
    pub daemon_pid: Option<u32>,
}

#[derive(Default)]
struct State {
    /// Absent once it is shut down.
    pipe: Option<Arc<File>>,
    transfer: Option<Transfer>,
}

impl State {
    fn pipe(&self) -> io::Result<Arc<File>> {
        self.pipe.clone().ok_or(ErrorKind::NotConnected.into())
    }
}

impl Stream {
    /// Sources go to this pipe and results come from it, so it must be this user's.
    pub fn connect(path: &Path) -> Result<Self, ConnectError> {
        let suffix = fs::read(path).map_err(|error| match error.kind() {
            // A file that is being deleted cannot be opened.
            ErrorKind::PermissionDenied if !path.exists() => ConnectError::Absent,
            ErrorKind::NotFound | ErrorKind::NotADirectory => ConnectError::Absent,
            _ => ConnectError::System(error),
        })?;
        if !suffix.iter().all(u8::is_ascii_hexdigit) {
            return Err(ConnectError::Refused);
        }
        let pipe = open(&format!("{PREFIX}{}", String::from_utf8_lossy(&suffix)))?;
        if owner_of(&pipe).map_err(ConnectError::System)? != *USER {
            return Err(ConnectError::OtherUser);
        }
        let mut pid = 0;
        // SAFETY: the call writes one number.
        let known = check(unsafe { GetNamedPipeServerProcessId(pipe.as_raw_handle(), &mut pid) });
        let state = Mutex::new(State { pipe: Some(pipe.into()), transfer: None });
        Ok(Self { state, daemon_pid: known.ok().map(|()| pid) })
    }

    /// Returns how many bytes were sent. After `None`, call it again with the same bytes.
    pub fn send(&self, bytes: &[u8]) -> io::Result<Option<usize>> {
        let piece = || bytes[..bytes.len().min(MAX_TRANSFER_BYTES)].to_vec();
        self.transfer(Direction::Send, piece, |_| {})
    }

    /// Returns how many bytes were received. After `None`, call it again with the same buffer.
    pub fn receive(&self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        let length = buffer.len().min(MAX_TRANSFER_BYTES);
        let take = |bytes: &[u8]| buffer[..bytes.len()].copy_from_slice(bytes);
        self.transfer(Direction::Receive, || vec![0; length], take)
    }

    fn transfer(
        &self,
        direction: Direction,
        bytes: impl FnOnce() -> Vec<u8>,
        take: impl FnOnce(&[u8]),
    ) -> io::Result<Option<usize>> {
        let mut state = self.state();
        let transfer = match state.transfer.take() {
            Some(running) => running,
            None => Transfer::start(state.pipe()?, direction, bytes())?,
        };
        let Some(moved) = transfer.outcome()? else {
            state.transfer = Some(transfer);
            return Ok(None);
        };
        take(moved);
        Ok(Some(moved.len()))
    }

    /// Returns false if the time ran out.
    pub fn wait(&self, _direction: Direction, timeout: Duration) -> bool {
        self.state().transfer.as_ref().is_none_or(|transfer| transfer.wait(timeout))
    }

    /// Makes whatever is tried next on this connection fail at once.
    pub fn shut_down(&self) {
        if let Some(pipe) = std::mem::take(&mut *self.state()).pipe {
            // SAFETY: the pipe is open. This also fails the read for which a runtime waits.
            unsafe { CancelIoEx(pipe.as_raw_handle(), std::ptr::null()) };
        }
    }

    /// The same connection, for the current runtime.
    pub fn to_async(&self) -> io::Result<AsyncStream> {
        let pipe = self.state().pipe()?.try_clone()?;
        // SAFETY: the handle is new, and was opened for overlapped use.
        unsafe { NamedPipeClient::from_raw_handle(pipe.into_raw_handle()) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn open(name: &str) -> Result<File, ConnectError> {
    let mut options = File::options();
    options.read(true).write(true).custom_flags(FILE_FLAG_OVERLAPPED);
    // Whoever listens may learn who we are, but cannot act as us.
    options.security_qos_flags(SECURITY_IDENTIFICATION);
    let started = Instant::now();
    loop {
        match options.open(name) {
            Ok(pipe) => return Ok(pipe),
            Err(error) if !is_code(&error, &[ERROR_PIPE_BUSY]) => {
                return Err(match error.kind() {
                    ErrorKind::NotFound => ConnectError::Refused,
                    ErrorKind::PermissionDenied => ConnectError::OtherUser,
                    _ => ConnectError::System(error),
                });
            }
            Err(_) if started.elapsed() > BUSY_TIMEOUT => return Err(ConnectError::Full),
            // SAFETY: the name ends with a zero.
            Err(_) => _ = unsafe { WaitNamedPipeW(wide(name).as_ptr(), 50) },
        }
    }
}

pub struct Listener {
    name: String,
    descriptor: Descriptor,
    /// The instance of the pipe that the next client gets.
    waiting: tokio::sync::Mutex<NamedPipeServer>,
}

/// A daemon's connection.
pub struct Accepted {
    pub stream: BufReader<NamedPipeServer>,
    pub client_pid: Option<u32>,
}

impl Listener {
    /// Call it within a runtime.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let suffix = format!("{:032x}", fastrand::u128(..));
        let (name, descriptor) = (format!("{PREFIX}{suffix}"), Descriptor::for_pipe()?);
        let waiting = instance(&name, &descriptor, true)?.into();
        crate::replace::write(path, suffix.as_bytes())?;
        Ok(Self { name, descriptor, waiting })
    }

    /// The system admits only this user's processes on this machine.
    pub async fn accept(&self) -> io::Result<Accepted> {
        let mut waiting = self.waiting.lock().await;
        let connected = waiting.connect().await;
        let pipe = std::mem::replace(&mut *waiting, instance(&self.name, &self.descriptor, false)?);
        connected?;
        let mut pid = 0;
        // SAFETY: the call writes one number.
        let known = check(unsafe { GetNamedPipeClientProcessId(pipe.as_raw_handle(), &mut pid) });
        Ok(Accepted { stream: BufReader::new(pipe), client_pid: known.ok().map(|()| pid) })
    }
}

fn instance(name: &str, descriptor: &Descriptor, is_first: bool) -> io::Result<NamedPipeServer> {
    let mut options = ServerOptions::new();
    options.first_pipe_instance(is_first).reject_remote_clients(true);
    let mut attributes = descriptor.attributes();
    // SAFETY: the attributes are valid during the call.
    unsafe { options.create_with_security_attributes_raw(name, (&raw mut attributes).cast()) }
}

impl Accepted {
    /// Waits for the client's first byte, and leaves it to be read. `None` if the client has left.
    pub async fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.stream.fill_buf().await?.first().copied())
    }
}
