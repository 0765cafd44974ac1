//! Sees which files a program uses, and what is in them.
//!
//! The [`SeccompRecorder`] records a compile, and [`identify`] learns what a toolchain consists of.
//! Where the system refuses tracing, the [`PortableRecorder`] and [`identify_untraced`] stand in.
//! A [`FileHasher`] answers the same file queries again later, mostly from remembered digests.
//!
//! Only the folder `seccomp` belongs to Linux. The rest reaches the system through the platform crate.

// Some of what all recorders could use is so far used only by that of Linux.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod digests;
mod environment;
mod executable;
mod hasher;
mod identity;
mod notes;
mod portable;
mod probe;
mod recording;
mod stamps;
mod step;
mod watchdog;

// Each system's tracer offers the same items.
#[cfg(target_os = "linux")]
mod seccomp;
#[cfg(target_os = "linux")]
use seccomp as system;
#[cfg(target_os = "linux")]
pub use seccomp::intercept;
#[cfg(not(target_os = "linux"))]
mod untraced;
#[cfg(not(target_os = "linux"))]
use untraced as system;

#[cfg(all(windows, target_arch = "x86_64"))]
mod injected;
#[cfg(not(all(windows, target_arch = "x86_64")))]
#[path = "uninjected.rs"]
mod injected;

pub use environment::Environment;
pub use executable::{interpreter, with_interpreter};
pub use hasher::FileHasher;
pub use identity::Identity;
pub use injected::{injection_proof, record_injected};
pub use notes::{identify, identify_untraced, remove_oldest_notes};
pub use portable::{Inputs, OutputClaims, PortableRecorder, Start, Subject};
pub use probe::{Probe, ToolchainError};
pub use shadercache_engine::RecordError;
pub use step::{FinishedStep, Step, StepRunner};
pub use system::{SeccompRecorder, inputs_of, tracing_refusal};
pub use watchdog::Watchdog;
