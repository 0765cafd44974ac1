//! Processes, as macOS describes them.
#![allow(unsafe_code)]

use rustix::process::{Resource, Rlimit, setrlimit};
use std::ffi::c_int;
use std::mem::MaybeUninit;

/// No compiler has more at once.
const MAX_CHILDREN: usize = 1024;

/// Whether a signal holds the process.
pub fn is_stopped(pid: u32) -> bool {
    bsd_info(pid).is_some_and(|info| info.pbi_status == libc::SSTOP)
}

pub(crate) fn children(pid: u32) -> Vec<u32> {
    let mut pids = vec![0u32; MAX_CHILDREN];
    let size = size_of_val(&pids[..]) as c_int;
    // SAFETY: the call writes at most `size` bytes.
    unsafe { libc::proc_listchildpids(pid as libc::pid_t, pids.as_mut_ptr().cast(), size) };
    pids.retain(|&pid| pid != 0);
    pids
}

pub(crate) fn forbid_core_file() {
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
}

/// `None` once the process has ended.
pub(super) fn bsd_info(pid: u32) -> Option<libc::proc_bsdinfo> {
    // SAFETY: that is the structure of this flavour.
    let info: libc::proc_bsdinfo = unsafe { info(pid, libc::PROC_PIDTBSDINFO) }?;
    (info.pbi_status != libc::SZOMB).then_some(info)
}

pub(super) fn task_info(pid: u32) -> Option<libc::proc_taskinfo> {
    // SAFETY: that is the structure of this flavour.
    unsafe { info(pid, libc::PROC_PIDTASKINFO) }
}

/// # Safety
///
/// `T` is the structure that the kernel fills in for `flavour`.
unsafe fn info<T>(pid: u32, flavour: c_int) -> Option<T> {
    let mut info = MaybeUninit::<T>::uninit();
    let size = size_of::<T>() as c_int;
    // SAFETY: the call writes at most `size` bytes, and returns how many it wrote.
    unsafe {
        let written = libc::proc_pidinfo(pid as c_int, flavour, 0, info.as_mut_ptr().cast(), size);
        (written == size).then(|| info.assume_init())
    }
}
