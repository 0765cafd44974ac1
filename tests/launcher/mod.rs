//! The launcher in front of every compiler, with the bare compiler as the oracle.

mod base_dir;
mod build_systems;
mod chains;
mod cuda;
pub mod cutoff;
mod differential;
mod exec;
mod explain;
mod files;
mod first_parts;
pub mod fork_server;
mod other_compilers;
mod portable;
mod sharing;
mod spirv_link;
mod stamps;
mod standard_input;
pub mod subjects;
mod toolchains;
mod tools;
mod tracing;
