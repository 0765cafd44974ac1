//! The daemon. It keeps the store, lets equal requests wait for one compile, and runs compilers in
//! other processes. It never opens a user's file: it asks the client.
//!
//! `lifecycle` starts and ends it, and `parts` is what it is made of. Each of the `services` parses
//! its calls, hands them to the engine, and sends the answer.

mod bundle;
mod instance_lock;
mod lifecycle;
mod loader;
mod logging;
mod options;
mod parts;
mod replacement;
mod runtime;
mod services;
mod statistics;
mod watchdog;

pub use bundle::run_bundle;
pub use lifecycle::run;
pub use loader::load_standard_input;
pub use options::Options;
