//! Compiling on a Remote Execution API service.
//!
//! The misses of one toolchain are gathered into bundles. Each bundle is one action, whose input
//! root also holds that toolchain and our own daemon. There the daemon runs the jobs as a replica
//! would, and writes their entries into the one output.

pub mod bundles;
mod calls;
pub mod error;
mod input_root;
pub mod job;
mod operation;
pub mod service;
#[cfg(test)]
mod tests;
pub mod worker;
