//! What a library that is loaded into another's program needs of glibc's dynamic loader, on x86-64.
#![allow(unsafe_code)]

mod elf;
mod fork;
mod loader;

pub use crate::types::Companions;
pub use fork::without_fork;
pub use libc::{RTLD_DEEPBIND, RTLD_DEFAULT, RTLD_NEXT};
pub use loader::{
    Module, bound_for, defined_anywhere, is_own_dlsym_first, real_dlopen, real_dlsym,
};

/// The daemon would be a child that the program may wait for, so `shadercache hook` starts it.
pub const MAY_START_DAEMON: bool = false;

/// The bits of this thread's floating-point mode that change results. They are zero by default.
pub fn float_mode() -> u32 {
    const ROUNDING_AND_DENORMALS: u32 = 0xe040;
    let mut mode = 0_u32;
    // SAFETY: it writes four bytes to `mode`.
    unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack)) };
    mode & ROUNDING_AND_DENORMALS
}
