//! Unix sockets, as macOS has them.

use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionbio};
use rustix::net::{AddressFamily, SendFlags, SocketType, sockopt};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

pub const MAX_ADDRESS_BYTES: usize = 103;

/// The socket itself is told to raise no signal.
pub const WITHOUT_SIGNAL: SendFlags = SendFlags::empty();

/// One that does not block, and that no child inherits.
pub fn new_socket() -> io::Result<OwnedFd> {
    let socket = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
    fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    ioctl_fionbio(&socket, true)?;
    sockopt::set_socket_nosigpipe(&socket, true)?;
    Ok(socket)
}

/// The user and the process at the other end. The process is 0 if it has left already.
#[allow(unsafe_code)]
pub fn user_and_pid_of(socket: &impl AsRawFd) -> io::Result<(u32, u32)> {
    let (mut user, mut group, mut pid) = (u32::MAX, u32::MAX, 0u32);
    let mut size = size_of_val(&pid) as libc::socklen_t;
    // SAFETY: each call writes only the numbers that it is given.
    unsafe {
        if libc::getpeereid(socket.as_raw_fd(), &mut user, &mut group) < 0 {
            return Err(io::Error::last_os_error());
        }
        let place = (&raw mut pid).cast();
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_LOCAL,
            libc::LOCAL_PEERPID,
            place,
            &mut size,
        );
    }
    Ok((user, pid))
}

/// Calls `open` with a short path to the folder, which is a link in a private folder.
pub fn by_short_path<T>(folder: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let private = tempfile::tempdir_in("/tmp")?;
    let link = private.path().join("folder");
    std::os::unix::fs::symlink(std::path::absolute(folder)?, &link)?;
    open(&link)
}
