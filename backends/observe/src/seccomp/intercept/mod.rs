//! Runs a program and stops its whole process tree at each system call that names a path.
//!
//! This is seccomp's user notification. Unlike a preloaded library it also sees static programs and
//! the dynamic loader, and unlike ptrace it costs nothing on the other system calls.

mod call;
mod filter;
mod fork;
mod listener;
mod memory;
mod supervisor;

pub use call::{Action, Call, StatBuffer, path_behind};
pub use filter::WATCHED;
pub use fork::{Fork, ForkSandbox};
pub use listener::Reply;
pub(super) use listener::try_listening;
pub use memory::Memory;
pub use supervisor::{Handler, run};
