//! The executors of Linux: persistent workers, fork servers and the sandbox.

mod fork_server;
mod idle;
mod lifeline;
mod persistent;
mod preload;
mod process_key;
mod runner;
mod sandbox;
mod sandboxed;
mod scratch;
mod self_check;
#[cfg(test)]
mod shim_tests;
mod starts;
mod virtual_files;

pub use fork_server::RunningForkServer;
pub use runner::Runner;
pub use sandbox::{NoSandbox, check_sandbox};
