//! The functions through which a program first reaches the hook.

#[cfg(not(windows))]
mod linux;
#[cfg(windows)]
mod windows;
