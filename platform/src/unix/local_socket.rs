//! The socket between a daemon and its own user's clients. A named pipe could stand behind it.

use super::kernel::socket::{
    MAX_ADDRESS_BYTES, WITHOUT_SIGNAL, by_short_path, new_socket, user_and_pid_of,
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SocketAddrUnix};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;
use tokio::io::Interest;

pub use crate::types::{ConnectError, Direction};

/// A connection for use within a runtime.
pub type AsyncStream = tokio::net::UnixStream;

impl From<io::Error> for ConnectError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Absent,
            io::ErrorKind::ConnectionRefused => Self::Refused,
            io::ErrorKind::WouldBlock => Self::Full,
            _ => Self::System(error),
        }
    }
}

/// A client's connection. Only [`Stream::wait`] blocks.
pub struct Stream {
    socket: UnixStream,
    /// Absent if this process cannot see the daemon's, as from a container.
    pub daemon_pid: Option<u32>,
}

impl Stream {
    /// Sources go to this socket and results come from it, so it must be this user's.
    pub fn connect(path: &Path) -> Result<Self, ConnectError> {
        // A blocking socket would wait for ever once a stopped daemon's backlog is full.
        let socket = at_address(path, |address| {
            let socket = new_socket()?;
            rustix::net::connect(&socket, &SocketAddrUnix::new(address)?)?;
            Ok(socket)
        })?;
        let daemon_pid = pid_of_own_user(&socket)?;
        Ok(Self { socket: socket.into(), daemon_pid })
    }

    /// Returns how many bytes were sent, or `None` if there is no room yet. It raises no signal.
    pub fn send(&self, bytes: &[u8]) -> io::Result<Option<usize>> {
        moved(rustix::net::send(&self.socket, bytes, WITHOUT_SIGNAL))
    }

    /// Returns how many bytes were received, or `None` if none have come yet.
    pub fn receive(&self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        moved(rustix::net::recv(&self.socket, buffer, RecvFlags::empty()).map(|(count, _)| count))
    }

    /// Returns false if the time ran out.
    pub fn wait(&self, direction: Direction, timeout: Duration) -> bool {
        let event = match direction {
            Direction::Send => PollFlags::OUT,
            Direction::Receive => PollFlags::IN,
        };
        let timeout = Timespec::try_from(timeout).ok();
        poll(&mut [PollFd::new(&self.socket, event)], timeout.as_ref()) != Ok(0)
    }

    /// Makes whatever is tried next on this connection fail at once.
    pub fn shut_down(&self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
    }

    /// The same connection, for the current runtime.
    pub fn to_async(&self) -> io::Result<AsyncStream> {
        AsyncStream::from_std(self.socket.try_clone()?)
    }
}

fn moved(transfer: rustix::io::Result<usize>) -> io::Result<Option<usize>> {
    match transfer {
        Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
        Ok(count) => Ok(Some(count)),
        Err(Errno::AGAIN | Errno::INTR) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub struct Listener(tokio::net::UnixListener);

/// A daemon's connection.
pub struct Accepted {
    pub stream: AsyncStream,
    /// Absent if this process cannot see the client's.
    pub client_pid: Option<u32>,
}

impl Listener {
    /// Call it within a runtime.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let listener = at_address(path, |address| UnixListener::bind(address))?;
        listener.set_nonblocking(true)?;
        tokio::net::UnixListener::from_std(listener).map(Self)
    }

    /// The connections of other users are dropped.
    pub async fn accept(&self) -> io::Result<Accepted> {
        loop {
            let (stream, _) = self.0.accept().await?;
            if let Ok(client_pid) = pid_of_own_user(&stream) {
                return Ok(Accepted { stream, client_pid });
            }
        }
    }
}

impl Accepted {
    /// Waits for the client's first byte, and leaves it to be read. `None` if the client has left.
    pub async fn peek(&mut self) -> io::Result<Option<u8>> {
        let mut first = [0];
        let peek = || Ok(rustix::net::recv(&self.stream, &mut first, RecvFlags::PEEK)?.0);
        let count = self.stream.async_io(Interest::READABLE, peek).await?;
        Ok(first[..count].first().copied())
    }
}

fn pid_of_own_user(socket: &impl AsRawFd) -> Result<Option<u32>, ConnectError> {
    let (user, pid) = user_and_pid_of(socket)?;
    if user != rustix::process::geteuid().as_raw() {
        return Err(ConnectError::OtherUser);
    }
    Ok(Some(pid).filter(|&pid| pid > 0))
}

/// Calls `open` with a path to the socket that fits a socket address.
fn at_address<T>(path: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match path.parent().zip(path.file_name()) {
        Some((folder, name)) if path.as_os_str().len() > MAX_ADDRESS_BYTES => {
            by_short_path(folder, |folder| open(&folder.join(name)))
        }
        _ => open(path),
    }
}
