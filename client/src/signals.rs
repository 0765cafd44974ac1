//! What the program `shadercache` does about signals. The library leaves them to its host.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::MaybeUninit;

/// Under `ulimit -f`, a write to the cache's own files is to fail and not to end the process. A
/// handler, unlike ignoring the signal, does not pass on to the compiler.
pub fn survive_file_size_limit() {
    extern "C" fn carry_on(_: c_int) {}
    // SAFETY: the handler does nothing.
    unsafe {
        if libc::signal(libc::SIGXFSZ, carry_on as *const () as usize) == libc::SIG_IGN {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        }
    }
}

/// Holds back Ctrl-C and its like on this thread until `work` is done.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let (mut held, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigemptyset` fills the first set before it is read, and `pthread_sigmask` the second.
    unsafe {
        libc::sigemptyset(held.as_mut_ptr());
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
            libc::sigaddset(held.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, held.as_ptr(), before.as_mut_ptr());
    }
    let outcome = work();
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    outcome
}
