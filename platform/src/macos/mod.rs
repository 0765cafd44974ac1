//! What only macOS has.

pub mod conditions;
pub mod daemonize;
pub mod files;
pub mod process;
pub mod process_handle;
pub mod socket;
pub mod stamp;
pub mod usage;
