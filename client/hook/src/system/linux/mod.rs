//! Linux with glibc, on x86-64.

mod elf;
mod fork;
mod loader;

pub use fork::without_fork;
pub use loader::{Companions, Module, bound_for, defined_anywhere, real_dlsym};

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
