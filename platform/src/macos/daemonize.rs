//! What only macOS lets a daemon shed.
#![allow(unsafe_code)]

pub fn last_signal() -> libc::c_int {
    libc::SIGUSR2
}

/// Any process may leave the background. Its priority it may raise only if it has the right to.
pub fn reset_scheduling() {
    let _ = rustix::process::setpriority_process(None, 0);
    // SAFETY: the call takes numbers.
    unsafe { libc::setpriority(libc::PRIO_DARWIN_PROCESS, 0, 0) };
}
