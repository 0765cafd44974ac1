//! Unix sockets, as Linux has them.

use super::files::OWN_DESCRIPTORS;
use super::process::peer_of;
use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType, socket_with};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

pub const MAX_ADDRESS_BYTES: usize = 107;

pub const WITHOUT_SIGNAL: SendFlags = SendFlags::NOSIGNAL;

/// One that does not block, and that no child inherits.
pub fn new_socket() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?)
}

/// The user and the process at the other end. The process is 0 if this one cannot see it.
pub fn user_and_pid_of(socket: &impl AsRawFd) -> io::Result<(u32, u32)> {
    peer_of(socket).map(|peer| (peer.uid, peer.pid as u32))
}

/// Calls `open` with a short path to the folder.
pub fn by_short_path<T>(folder: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    open(&Path::new(OWN_DESCRIPTORS).join(folder.as_raw_fd().to_string()))
}
