//! Receives stopped calls from the kernel, and answers them.
#![allow(unsafe_code)]

use super::call::{Notification, open_flags};
use super::filter::filter;
use super::memory::Memory;
use crate::recording::Obstacle;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

/// On a busy machine, a thread may wait this long for its turn to end.
const SURVIVOR_TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };

/// What becomes of a stopped call.
pub enum Reply {
    /// The kernel carries it out.
    Continue,
    Fail(Errno),
    Return(i64),
    /// An `open` gives this file.
    File(File),
    /// This file becomes the process's standard input, and the kernel then carries the call out.
    Input(File),
}

/// Receives the stopped calls of the thread that installed it, and of its descendants.
pub struct Listener {
    descriptor: OwnedFd,
    last_id: Cell<Option<u64>>,
    has_lost_a_call: Cell<bool>,
}

/// The flags with which to install the filter.
pub fn filter_flags() -> libc::c_ulong {
    // Without `SPEC_ALLOW`, older kernels slow a filtered process down.
    let always = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // From Linux 5.19 on, signals can be held back while we work on a call.
    let better = always | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: with no filter the call fails, by EFAULT if it knows the flags.
    unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, better, 0usize) };
    if io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT) { better } else { always }
}

impl From<OwnedFd> for Listener {
    fn from(listener: OwnedFd) -> Self {
        const SET_FLAGS: libc::Ioctl = 0x4008_2104;
        const WAKE_ON_THIS_CORE: libc::c_ulong = 1;
        // SAFETY: the ioctl takes a plain number. Kernels before 6.6 refuse it, which only costs speed.
        unsafe { libc::ioctl(listener.as_raw_fd(), SET_FLAGS, WAKE_ON_THIS_CORE) };
        Self { descriptor: listener, last_id: Cell::new(None), has_lost_a_call: Cell::new(false) }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Listener {
    pub fn install(is_transparent: bool) -> io::Result<Self> {
        Self::with_filter(filter(is_transparent))
    }

    fn with_filter(mut filter: Vec<libc::sock_filter>) -> io::Result<Self> {
        rustix::thread::set_no_new_privs(true)?;
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // SAFETY: `program` and `filter` outlive the call, which returns a new descriptor or -1.
        unsafe {
            match libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                filter_flags(),
                &program,
            ) {
                ..0 => Err(io::Error::last_os_error()),
                listener => Ok(OwnedFd::from_raw_fd(listener as i32).into()),
            }
        }
    }

    /// Waits for a call. `None` if the caller was killed or interrupted meanwhile.
    pub fn next(&self) -> Option<Notification> {
        // SAFETY: the structure holds only integers, and the kernel wants it zeroed.
        let mut notification: Notification = unsafe { std::mem::zeroed() };
        self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification).ok()?;
        // The kernel numbers the calls, so a gap shows one that was withdrawn.
        let before = self.last_id.replace(Some(notification.id));
        if before.is_some_and(|before| before.wrapping_add(1) != notification.id) {
            self.has_lost_a_call.set(true);
        }
        Some(notification)
    }

    /// Fails once a signal has broken off a call before we could answer it. The program may then
    /// have got EINTR from a call such as `stat`, which it never would without us.
    pub fn require_all_answered(&self) -> io::Result<()> {
        if self.has_lost_a_call.get() { Err(Obstacle::Signal.into()) } else { Ok(()) }
    }

    pub fn reply(&self, stopped: &Notification, reply: Reply) -> io::Result<()> {
        let mut response = libc::seccomp_notif_resp { id: stopped.id, val: 0, error: 0, flags: 0 };
        let mut sent = Ok(());
        match reply {
            Reply::Continue => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Reply::Fail(error) => response.error = -error.raw_os_error(),
            Reply::Return(value) => response.val = value,
            Reply::Input(file) => {
                sent = self.give(stopped, &file, libc::SECCOMP_ADDFD_FLAG_SETFD, 0);
                response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
            }
            Reply::File(file) => {
                let flags = open_flags(stopped) & libc::O_CLOEXEC;
                sent = self.give(stopped, &file, libc::SECCOMP_ADDFD_FLAG_SEND, flags);
                if sent.is_ok() {
                    return sent;
                }
                response.error = -libc::EIO;
            }
        }
        match self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) {
            // The caller is gone, or was interrupted.
            Err(error) if error.raw_os_error() == Some(libc::ENOENT) => {
                self.has_lost_a_call.set(true);
                Ok(())
            }
            answered => answered.and(sent),
        }
    }

    /// Gives the caller a descriptor of `file`. With `SETFD` for `how`, it is its standard input.
    fn give(
        &self,
        stopped: &Notification,
        file: &File,
        how: libc::c_ulong,
        flags: i32,
    ) -> io::Result<()> {
        let mut given = libc::seccomp_notif_addfd {
            id: stopped.id,
            flags: how as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: flags as u32,
        };
        self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut given)
    }

    /// Whether any process but the `starter` thread, which is about to end, still has the filter.
    /// Their calls pass meanwhile.
    pub fn has_survivors(&self, is_starter: impl Fn(&Notification) -> bool) -> bool {
        loop {
            let mut watched = [PollFd::new(&self.descriptor, PollFlags::IN)];
            let _ = retry_on_intr(|| poll(&mut watched, Some(&SURVIVOR_TIMEOUT)));
            let events = watched[0].revents();
            if !events.contains(PollFlags::IN) {
                return !events.contains(PollFlags::HUP);
            }
            let Some(stopped) = self.next() else { return true };
            if self.reply(&stopped, Reply::Continue).is_err() || !is_starter(&stopped) {
                return true;
            }
        }
    }

    /// A filter cannot be taken off, and without a listener its calls fail. So if any process
    /// still has it, a fork of this one lets their calls pass until the last has ended.
    pub fn leave_to_caretaker(self) {
        let is_unused = |timeout| {
            let mut watched = [PollFd::new(&self.descriptor, PollFlags::IN)];
            let _ = poll(&mut watched, timeout);
            watched[0].revents().contains(PollFlags::HUP)
        };
        // The thread that installed it may take a moment longer to go.
        if is_unused(Some(&Timespec { tv_sec: 0, tv_nsec: 2_000_000 })) {
            return;
        }
        // SAFETY: the child only makes system calls, allocates nothing, and never returns. libc's
        // `fork` would wait for locks that a stopped thread may hold.
        unsafe {
            if libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) == 0 {
                let kept = self.descriptor.as_raw_fd();
                libc::setsid();
                libc::chdir(c"/".as_ptr());
                libc::syscall(libc::SYS_close_range, 0, kept - 1, 0);
                libc::syscall(libc::SYS_close_range, kept + 1, u32::MAX, 0);
                while !is_unused(None) {
                    self.next().map(|stopped| self.reply(&stopped, Reply::Continue));
                }
                libc::_exit(0);
            }
        }
    }

    fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
        // SAFETY: each caller in this file passes the structure that its request is defined with.
        let done = unsafe {
            libc::ioctl(self.descriptor.as_raw_fd(), request, std::ptr::from_mut(argument))
        };
        if done < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}

/// Does once what a tracer does, under a filter that stops no call and stays with this thread.
pub fn try_listening() -> io::Result<()> {
    let code = (libc::BPF_RET | libc::BPF_K) as u16;
    let allow = libc::sock_filter { code, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW };
    let listener = Listener::with_filter(vec![allow])?;
    let own_text = Memory(std::process::id()).string(c"".as_ptr() as u64);
    own_text.ok_or_else(io::Error::last_os_error)?;
    // SAFETY: the structure holds only integers.
    let no_call: Notification = unsafe { std::mem::zeroed() };
    let file = File::from(listener.descriptor.try_clone()?);
    // Before Linux 5.14 the request itself is refused, and not just the unknown call.
    match listener.give(&no_call, &file, libc::SECCOMP_ADDFD_FLAG_SEND, 0) {
        Err(error) if error.raw_os_error() != Some(libc::ENOENT) => Err(error),
        _ => Ok(()),
    }
}

/// Leaves signals to the other threads, so that none breaks off a call of this one.
pub fn block_signals() {
    // SAFETY: `all` is a valid set, which the first call fills and the second reads.
    unsafe {
        let mut all: libc::sigset_t = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
    }
}
