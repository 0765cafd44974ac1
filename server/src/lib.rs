//! The daemon. It keeps the store, lets equal requests wait for one compile, and runs compilers in
//! other processes. It never opens a user's file: it asks the client.
//!
//! `lifecycle` starts and ends it. A request is followed from top to bottom in `compile`.

mod admin;
mod cache;
mod caller;
mod compile;
mod daemon;
mod farm;
mod flight;
mod harness;
mod inheritance;
mod inspect;
mod journal;
mod life;
mod lifecycle;
mod loader;
mod local_socket;
mod logging;
mod options;
mod pulse;
mod services;
mod spares;
mod statistics;
mod tenancy;
mod toolbox;
mod workshop;

pub use lifecycle::run;
pub use loader::load_standard_input;
pub use options::Options;
