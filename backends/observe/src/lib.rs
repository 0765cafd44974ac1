//! Sees which files a program uses, and what is in them. This crate is the seam to Linux.
//!
//! [`intercept`] stops a process tree at each system call that names a path. On top of it, [`trace`]
//! records a compile and [`identify`] learns what a toolchain consists of. A [`FileHasher`] answers the
//! same questions again later, mostly from remembered digests.

mod answer;
mod capture;
mod compile;
mod digests;
mod environment;
mod executable;
mod hasher;
pub mod intercept;
mod probe;
mod toolchain;
mod tracer;
mod watchdog;

pub use compile::{SeccompRecorder, inputs_of};
pub use environment::Environment;
pub use executable::interpreter;
pub use hasher::FileHasher;
pub use probe::{Probe, ToolchainError};
pub use toolchain::{Identity, identify};
pub use watchdog::Watchdog;
