//! The launcher in front of every compiler, with the bare compiler as the oracle.

mod base_dir;
mod build_systems;
mod chains;
mod differential;
mod explain;
mod files;
pub mod fork_server;
mod sharing;
mod spirv_link;
mod stamps;
pub mod subjects;
mod toolchains;
mod tools;
mod tracing;
