//! The executors, which run compilers for the daemon in other processes.
//!
//! A [`Runner`] takes a [`Task`], whose files come from [`Sources`], and runs it in the first of
//! these ways that works:
//!
//! 1. In a *persistent worker*: the user's own program, kept alive by a preloaded library that
//!    calls its `main` for each job and gets every file from the daemon.
//! 2. In a *sandboxed* fork of a [`RunningForkServer`], which is the program held before its `main`
//!    with its libraries loaded. Local clients also fork it, to run it on their own files.
//! 3. In a new sandboxed process.
//!
//! The first two are *warm*. A toolchain runs warm only after a self-check, which compares its warm
//! results with those of new processes. [`NotWarm`] lists the reasons why a task runs cold.
//!
//! Where none of them works, a pipeline's tool can still run as a plain [`Subprocess`].
//! Only Linux has the three ways above.

mod error;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod other_systems;
mod sources;
mod subprocess;
mod task;

pub use error::{NotWarm, RunError};
#[cfg(target_os = "linux")]
pub use linux::{NoSandbox, Runner, RunningForkServer, check_sandbox};
#[cfg(not(target_os = "linux"))]
pub use other_systems::{NoSandbox, Runner, RunningForkServer, check_sandbox};
pub use sources::{MemorySources, Sources};
pub use subprocess::Subprocess;
pub use task::{OptimiserCache, Ran, Task, Tool};
