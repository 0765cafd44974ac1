//! Sees which files a program uses, and what is in them.
//!
//! The [`SeccompRecorder`] records a compile, and [`identify`] learns what a toolchain consists of.
//! A [`FileHasher`] answers the same file queries again later, mostly from remembered digests.
//!
//! Only the folder `seccomp` belongs to Linux. The rest reaches the system through the platform crate.

mod digests;
mod environment;
mod executable;
mod hasher;
mod identity;
mod notes;
mod probe;
mod recording;
mod seccomp;
mod watchdog;

pub use environment::Environment;
pub use executable::interpreter;
pub use hasher::FileHasher;
pub use identity::Identity;
pub use notes::{identify, remove_oldest_notes};
pub use probe::{Probe, ToolchainError};
pub use seccomp::{FinishedStep, SeccompRecorder, Step, StepRunner, inputs_of, intercept};
pub use shadercache_engine::RecordError;
pub use watchdog::Watchdog;
