//! What the hook needs of the dynamic loader, and of processes.

mod linux;

pub use linux::*;
