//! Process trees, sockets' peers and files in memory, as Linux has them.

use rustix::process::{
    Pid, Resource, Signal, getpid, getppid, getrlimit, kill_process,
    set_parent_process_death_signal,
};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::RwLock;

/// Whether a signal holds the process. Being traced does not count: strace stops it all the time.
pub fn is_stopped(pid: u32) -> bool {
    let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit(|&byte| byte == b')').next().is_some_and(|fields| fields.starts_with(b" T"))
}

/// `pid` must be a child that has not been waited for.
pub fn kill_tree(pid: u32) {
    let send = |pid: u32, signal| {
        // It may have ended by itself.
        let _ = Pid::from_raw(pid as i32).map(|pid| kill_process(pid, signal));
    };
    // A process that is stopped starts no child that the walk would miss.
    for pid in walk(pid, |pid| send(pid, Signal::STOP)) {
        send(pid, Signal::KILL);
    }
}

/// The process and all its descendants.
pub fn tree(root: u32) -> Vec<u32> {
    walk(root, |_| {})
}

fn walk(root: u32, visit: impl Fn(u32)) -> Vec<u32> {
    let mut pids = vec![root];
    let mut next = 0;
    while let Some(&pid) = pids.get(next) {
        visit(pid);
        for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            pids.extend(children.split(' ').filter_map(|child| child.parse::<u32>().ok()));
        }
        next += 1;
    }
    pids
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

/// A file without a name, to hand to a child.
pub struct MemoryFile(File);

impl MemoryFile {
    pub fn new() -> io::Result<Self> {
        Ok(Self(rustix::fs::memfd_create("shadercache", rustix::fs::MemfdFlags::CLOEXEC)?.into()))
    }

    pub fn with_content(content: &[u8]) -> io::Result<Self> {
        let memory = Self::new()?;
        memory.0.write_all_at(content, 0)?;
        Ok(memory)
    }

    /// Opens it again, with a position of its own. `flags` are those of a call of `open`.
    pub fn reopen(&self, flags: rustix::fs::OFlags) -> io::Result<File> {
        use rustix::fs::{Mode, OFlags};
        let flags = flags & (OFlags::ACCMODE | OFlags::APPEND | OFlags::TRUNC) | OFlags::CLOEXEC;
        let path = format!("/proc/self/fd/{}", self.0.as_raw_fd());
        Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
    }

    /// For a child's standard output, which several processes may write at once.
    pub fn appender(&self) -> io::Result<File> {
        self.reopen(rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::APPEND)
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    pub fn size(&self) -> u64 {
        self.0.metadata().map_or(0, |metadata| metadata.len())
    }

    pub fn content(&self) -> io::Result<bytes::Bytes> {
        let mut content = vec![0; self.size() as usize];
        self.0.read_exact_at(&mut content, 0)?;
        Ok(content.into())
    }
}
