//! The thin client, as a library.
//!
//! [`Connection`] reaches the daemon, starting it if need be. [`dialogue`] carries one compile, and
//! [`deliver`] writes its outputs. [`cli`] is the program `shadercache` on top of them.

pub mod builder;
pub mod cli;
mod connection;
pub mod deliver;
pub mod dialogue;
mod direct;
mod liveness;
mod program;
mod signals;
mod start;

pub use connection::{Connection, PrivateDaemon};
