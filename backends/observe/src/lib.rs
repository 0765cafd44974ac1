//! Sees which files a program uses, and what is in them. This crate is the seam to Linux.
//!
//! [`intercept`] stops a process tree at each system call that names a path. On top of it, [`trace`]
//! records a compile and [`identify`] learns what a toolchain consists of. A [`Looker`] answers the
//! same questions again later, mostly from remembered digests.

mod answer;
mod capture;
mod compile;
mod digests;
mod environment;
mod executable;
pub mod intercept;
pub mod interruption;
mod look;
mod probe;
pub mod process;
mod stamp;
mod toolchain;
mod tracer;

pub use compile::{inputs_of, trace};
pub use environment::Environment;
pub use executable::interpreter;
pub use look::Looker;
pub use probe::{Probe, ToolchainError};
pub use toolchain::{Identity, identify};

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Paths travel as bytes.
pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn as_bytes(path: &(impl AsRef<OsStr> + ?Sized)) -> &[u8] {
    path.as_ref().as_bytes()
}
