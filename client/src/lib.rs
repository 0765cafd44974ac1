//! The thin client, as a library.
//!
//! [`cli`] is the program `shadercache`, and [`harness`] compiles from memory. Under them,
//! `connection` and `direct` reach the daemon, `dialogue` carries one compile, and `deliver` writes
//! its outputs.

mod answerer;
mod batch;
mod builder;
pub mod cli;
mod connection;
mod cts;
mod deliver;
mod dialogue;
mod direct;
pub mod harness;
mod link;
mod liveness;
mod no_signal;
mod own_compiler;
mod program;
mod start;

pub use connection::Connection;

/// The runtime has no thread of its own: most commands are over before one would pay off.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
