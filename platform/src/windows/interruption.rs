//! Holds back Ctrl-C and its like while temporary files exist.

use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;

static DEFERRALS: AtomicU32 = AtomicU32::new(0);
static IS_PENDING: AtomicBool = AtomicBool::new(false);

/// The process ends as by Ctrl-C when the last of these is dropped. Long work under one has to ask
/// [`is_pending`] now and then. It is for programs: a library leaves the console to its host.
pub struct Deferral(());

impl Deferral {
    pub fn begin() -> Self {
        static CAUGHT: Once = Once::new();
        // SAFETY: the handler uses only atomics.
        CAUGHT.call_once(|| _ = unsafe { SetConsoleCtrlHandler(Some(note), true.into()) });
        DEFERRALS.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        if DEFERRALS.fetch_sub(1, SeqCst) == 1 && is_pending() {
            std::process::exit(STATUS_CONTROL_C_EXIT);
        }
    }
}

pub fn is_pending() -> bool {
    IS_PENDING.load(SeqCst)
}

/// Returns whether the process goes on. A second event does not wait for work that may be stuck.
extern "system" fn note(_event: u32) -> i32 {
    (!IS_PENDING.swap(true, SeqCst) && DEFERRALS.load(SeqCst) > 0).into()
}
