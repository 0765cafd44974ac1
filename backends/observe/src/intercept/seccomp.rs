//! The system calls behind [`super::run`].
#![allow(unsafe_code)]

use super::Reply;
use super::call::{AUDIT_ARCH, WATCHED, open_flags};
use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter,
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

pub type Notification = libc::seccomp_notif;

/// Receives the stopped calls of the thread that installed it, and of its descendants.
pub struct Listener(OwnedFd);

/// Without `SPEC_ALLOW`, older kernels slow a filtered process down.
pub const FILTER_FLAGS: libc::c_ulong =
    libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;

impl From<OwnedFd> for Listener {
    fn from(listener: OwnedFd) -> Self {
        const SET_FLAGS: libc::Ioctl = 0x4008_2104;
        const WAKE_ON_THIS_CORE: libc::c_ulong = 1;
        // SAFETY: the ioctl takes a plain number. Kernels before 6.6 refuse it, which only costs speed.
        unsafe { libc::ioctl(listener.as_raw_fd(), SET_FLAGS, WAKE_ON_THIS_CORE) };
        Self(listener)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Listener {
    pub fn install() -> io::Result<Self> {
        rustix::thread::set_no_new_privs(true)?;
        let mut filter = filter();
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // SAFETY: `program` and `filter` outlive the call, which returns a new descriptor or -1.
        unsafe {
            match libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                FILTER_FLAGS,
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
        self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification).ok().map(|()| notification)
    }

    pub fn reply(&self, stopped: &Notification, reply: Reply) -> io::Result<()> {
        let mut response = libc::seccomp_notif_resp { id: stopped.id, val: 0, error: 0, flags: 0 };
        let mut sent = Ok(());
        match reply {
            Reply::Continue => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Reply::Fail(error) => response.error = -error.raw_os_error(),
            Reply::Return(value) => response.val = value,
            Reply::File(file) => {
                let mut given = libc::seccomp_notif_addfd {
                    id: stopped.id,
                    flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
                    srcfd: file.as_raw_fd() as u32,
                    newfd: 0,
                    newfd_flags: (open_flags(stopped) & libc::O_CLOEXEC) as u32,
                };
                sent = self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut given);
                if sent.is_ok() {
                    return sent;
                }
                response.error = -libc::EIO;
            }
        }
        match self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) {
            // The caller is gone, or was interrupted and will call again.
            Err(error) if error.raw_os_error() == Some(libc::ENOENT) => Ok(()),
            answered => answered.and(sent),
        }
    }

    /// A filter cannot be taken off, and without a listener its calls fail. So if any process
    /// still has it, a fork of this one lets their calls pass until the last has ended.
    pub fn leave_to_caretaker(self) {
        let is_unused = |timeout| {
            let mut watched = [PollFd::new(&self.0, PollFlags::IN)];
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
                let kept = self.0.as_raw_fd();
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
        let done =
            unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) };
        if done < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}

pub fn filter() -> Vec<sock_filter> {
    // Offsets in the kernel's `seccomp_data`.
    let (number, architecture, argument) = (0, 4, |index: u32| 16 + 8 * index);
    let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let test = |kind, value, if_so, if_not| step(BPF_JMP | kind | BPF_K, value, if_so, if_not);
    let stop = step(BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0);
    let allow = step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
    const FIRST_X32_CALL: u32 = 0x4000_0000;
    let mut filter = vec![load(architecture), test(BPF_JEQ, AUDIT_ARCH, 1, 0), stop];
    filter.extend([load(number), test(BPF_JGE, FIRST_X32_CALL, 0, 1), stop]);
    // With AT_EMPTY_PATH these two stand for `fstat`, which names no path.
    for (call, flags) in [(libc::SYS_newfstatat, 3), (libc::SYS_statx, 2)] {
        filter.extend([test(BPF_JEQ, call as u32, 0, 4), load(argument(flags))]);
        filter.extend([test(BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 1), allow, stop]);
    }
    for &call in WATCHED.iter().copied().flatten() {
        filter.extend([test(BPF_JEQ, call as u32, 0, 1), stop]);
    }
    filter.push(allow);
    filter
}

/// The memory of a thread that is stopped in a call.
#[derive(Clone, Copy)]
pub struct Memory(pub(super) u32);

impl Memory {
    pub(super) fn string(self, mut address: u64) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            // A read must not run into the next page, which may be unmapped.
            let mut piece = [0u8; 256];
            let piece = &mut piece[..256.min(4096 - (address % 4096) as usize)];
            let local = libc::iovec { iov_base: piece.as_mut_ptr().cast(), iov_len: piece.len() };
            let remote = libc::iovec { iov_base: address as *mut _, iov_len: piece.len() };
            // SAFETY: only `piece` is written, within its length.
            if unsafe { libc::process_vm_readv(self.0 as i32, &local, 1, &remote, 1, 0) } < 0 {
                return None;
            }
            let end = piece.iter().position(|&byte| byte == 0);
            text.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Some(text);
            }
            address += piece.len() as u64;
        }
        None
    }

    /// Fills in a buffer that the stopped call has passed. `T` is plain data.
    pub fn write<T: Copy>(self, address: u64, values: &[T]) -> io::Result<()> {
        let iov_len = size_of_val(values);
        let local = libc::iovec { iov_base: values.as_ptr().cast_mut().cast(), iov_len };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len };
        // SAFETY: in this process only `values` is read, within its length.
        let written = unsafe { libc::process_vm_writev(self.0 as i32, &local, 1, &remote, 1, 0) };
        if written < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}
