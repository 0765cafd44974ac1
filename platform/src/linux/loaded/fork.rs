//! Keeps a child from inheriting a lock that another thread of its parent holds.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

static FORKS: RwLock<()> = RwLock::new(());

thread_local! {
    // It has no destructor, whose registration would take the loader's lock.
    static HELD: Cell<Option<ManuallyDrop<RwLockWriteGuard<'static, ()>>>> = const { Cell::new(None) };
}

/// Makes `fork` wait until `work` is done. That must not call the program, a compiler, `dlopen`,
/// `dlsym` or this function.
pub fn without_fork<T>(work: impl FnOnce() -> T) -> T {
    static mut REGISTERED: libc::pthread_once_t = libc::PTHREAD_ONCE_INIT;
    // SAFETY: only `pthread_once` touches the variable. Unlike Rust's `Once`, it knows of forks.
    unsafe { libc::pthread_once(&raw mut REGISTERED, register) };
    let _no_fork = FORKS.read();
    work()
}

extern "C" fn register() {
    // SAFETY: the handlers belong to a library that is never unloaded.
    unsafe { libc::pthread_atfork(Some(hold), Some(release), Some(release)) };
}

/// A child that was forked during `register` has the handlers twice.
extern "C" fn hold() {
    let lock = || ManuallyDrop::new(FORKS.write().unwrap_or_else(PoisonError::into_inner));
    HELD.set(Some(HELD.take().unwrap_or_else(lock)));
}

extern "C" fn release() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}
