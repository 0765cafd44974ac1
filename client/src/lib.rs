//! The thin client, as a library.
//!
//! [`Connection`] reaches the daemon, starting it if need be. [`dialogue`] carries one compile, and
//! [`deliver`] writes its outputs. [`cli`] is the program `shadercache` on top of them.
//! [`harness`] compiles from memory.

mod batch;
pub mod builder;
pub mod cli;
mod connection;
mod cts;
pub mod deliver;
pub mod dialogue;
mod direct;
pub mod harness;
mod liveness;
mod no_signal;
mod program;
mod signals;
mod start;

pub use connection::{Connection, PrivateDaemon};
