//! The ways by which a program can reach the real library's setters without the hook. An option
//! that was set so would be missing from the key.

use crate::library::{Library, once};
use shadercache_platform::loaded::is_own_dlsym_first;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

static IS_NOTED: AtomicBool = AtomicBool::new(false);

/// The program is about to get the address of a real function, or code that may.
pub fn note_bypass() {
    IS_NOTED.store(true, SeqCst);
}

pub fn may_be_bypassed(library: &Library) -> bool {
    static SEES_LOOKUPS: OnceLock<bool> = OnceLock::new();
    let sees_lookups = SEES_LOOKUPS.get().copied().unwrap_or_else(|| {
        let is_first = is_own_dlsym_first();
        *once(&SEES_LOOKUPS, || is_first)
    });
    IS_NOTED.load(SeqCst) || !sees_lookups || library.module.defines_versions()
}
