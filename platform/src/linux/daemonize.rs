//! What only Linux lets a daemon shed.
#![allow(unsafe_code)]

use rustix::thread::CpuSet;
use std::fs;

pub fn last_signal() -> libc::c_int {
    libc::SIGRTMAX()
}

/// Any process may take back its CPUs and its I/O class. Its priority it may raise only if it has
/// the right to.
pub fn reset_scheduling() {
    const IOPRIO_WHO_PROCESS: libc::c_int = 1;
    let _ = rustix::process::setpriority_process(None, 0);
    // SAFETY: zeroes are a valid `sched_param`, and the other arguments are numbers.
    unsafe {
        libc::sched_setscheduler(0, libc::SCHED_OTHER, &std::mem::zeroed());
        libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, 0);
    }
    let mut all = CpuSet::new();
    (0..CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
    let _ = rustix::thread::sched_setaffinity(None, &all);
    let _ = fs::write("/proc/self/oom_score_adj", "0");
}
