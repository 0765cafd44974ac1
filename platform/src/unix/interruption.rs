//! Holds back Ctrl-C and its like while temporary files exist, whichever thread the signal finds.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32};

static DEFERRALS: AtomicU32 = AtomicU32::new(0);
static PENDING: AtomicI32 = AtomicI32::new(0);

/// The process ends by the signal when the last of these is dropped. Long work under one has to ask
/// [`is_pending`] now and then. It is for programs: a library leaves signals to its host.
pub struct Deferral(());

impl Deferral {
    pub fn begin() -> Self {
        static CAUGHT: Once = Once::new();
        CAUGHT.call_once(|| {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
                catch(signal, note);
            }
        });
        DEFERRALS.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        if DEFERRALS.fetch_sub(1, SeqCst) == 1 && is_pending() {
            end_by(PENDING.load(SeqCst));
        }
    }
}

pub fn is_pending() -> bool {
    PENDING.load(SeqCst) != 0
}

/// Under `ulimit -f`, a write to the cache's own files is to fail and not to end the process. A
/// handler, unlike ignoring the signal, does not pass on to the compiler.
pub fn survive_file_size_limit() {
    extern "C" fn carry_on(_: c_int) {}
    catch(libc::SIGXFSZ, carry_on);
}

/// A call that waits is broken off. A signal that is ignored, as under `nohup`, stays so.
fn catch(signal: c_int, handler: extern "C" fn(c_int)) {
    // SAFETY: zeroes are a valid `sigaction`. The handlers use only atomics, `signal` and `raise`.
    unsafe {
        let mut before: libc::sigaction = std::mem::zeroed();
        let action = libc::sigaction { sa_sigaction: handler as usize, ..before };
        libc::sigaction(signal, &action, &mut before);
        if before.sa_sigaction == libc::SIG_IGN {
            libc::signal(signal, libc::SIG_IGN);
        }
    }
}

extern "C" fn note(signal: c_int) {
    // A second signal does not wait for work that may be stuck.
    if PENDING.swap(signal, SeqCst) != 0 || DEFERRALS.load(SeqCst) == 0 {
        end_by(signal);
    }
}

pub(crate) fn end_by(signal: c_int) {
    // SAFETY: neither call touches memory, and both may be made in a handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
