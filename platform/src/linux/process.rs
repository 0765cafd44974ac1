//! Processes and sockets' peers, as Linux has them.

use rustix::process::{
    Resource, Signal, getpid, getppid, getrlimit, set_parent_process_death_signal,
};
use std::fs;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::RwLock;

/// Whether a signal holds the process. Being traced does not count: strace stops it all the time.
pub fn is_stopped(pid: u32) -> bool {
    let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit(|&byte| byte == b')').next().is_some_and(|fields| fields.starts_with(b" T"))
}

pub(crate) fn children(pid: u32) -> Vec<u32> {
    let mut pids = Vec::new();
    for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        pids.extend(children.split(' ').filter_map(|child| child.parse::<u32>().ok()));
    }
    pids
}

pub(crate) fn forbid_core_file() {
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
}

/// The process at the other end of a Unix socket. Its id is 0 if it is in another namespace, as
/// seen from a sandboxed build; rustix's call cannot return that.
#[allow(unsafe_code)]
pub fn peer_of(socket: &impl AsRawFd) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let (mut size, place) = (size_of_val(&peer) as libc::socklen_t, (&raw mut peer).cast());
    // SAFETY: the kernel writes at most `size` bytes to `peer`.
    let done = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut size)
    };
    if done < 0 { Err(io::Error::last_os_error()) } else { Ok(peer) }
}

/// Has the child killed when the thread that starts it ends, as it does when this process is killed.
#[allow(unsafe_code)]
pub fn end_with_parent(command: &mut Command) {
    let parent = Some(getpid());
    let arm = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() == parent { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    };
    // SAFETY: between fork and exec this makes two system calls, and allocates nothing.
    unsafe { command.pre_exec(arm) };
}

/// Leaves the child only its three standard streams.
#[allow(unsafe_code)]
pub fn close_other_descriptors(command: &mut Command) {
    // SAFETY: between fork and exec this makes one system call, and allocates nothing.
    unsafe {
        command.pre_exec(|| {
            let closed =
                libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
            if closed < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
        })
    };
}

/// Fails if `ulimit -u` leaves no room for that many more threads or processes.
pub fn require_room_for(tasks: usize) -> io::Result<()> {
    let on_machine = u64::from(rustix::system::sysinfo().procs) + tasks as u64;
    if getrlimit(Resource::Nproc).current.is_none_or(|limit| limit > on_machine) {
        return Ok(());
    }
    // The kernel does not tell how many of them are this user's, so it has to be tried.
    let gate = RwLock::new(());
    std::thread::scope(|scope| {
        let _closed = gate.write();
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, || drop(gate.read()));
        (0..tasks).try_for_each(|task| start(task).map(drop))
    })
}
