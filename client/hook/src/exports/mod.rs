//! The functions through which a program first reaches the hook.

mod linux;
