//! The thin client, as a library.
//!
//! [`cli`] is the program `shadercache`, and [`library`] and [`harness`] compile from memory.
//! Under them, a `session`
//! carries one request to the daemon, over the `direct` transport or over `grpc`. `compile` makes such
//! a request for the user's own compiler, and `builder` for occ's command line. `deliver` writes the
//! outputs, and `fallback` decides what happens when the cache gives no result.

mod answerer;
mod base_dir;
mod batch;
mod builder;
pub mod cli;
mod compile;
mod connection;
mod cts;
mod daemons;
mod deliver;
mod direct;
mod ephemeral_folder;
mod fallback;
mod first_part;
mod foresight;
mod grpc;
pub mod harness;
pub mod hooked;
mod intermediate;
pub mod library;
mod liveness;
mod once;
mod own_compiler;
mod program;
mod response_files;
mod runtime;
mod session;
mod start;
mod steps;
mod stop;
mod tools;
mod uncached;
mod xcrun;

pub use connection::Connection;
