//! What only Linux has.

pub mod conditions;
pub mod daemonize;
pub mod files;
#[cfg(all(target_env = "gnu", target_arch = "x86_64"))]
pub mod loaded;
pub mod open_folder;
pub mod process;
pub mod process_handle;
pub mod socket;
pub mod stamp;
pub mod terminal;
pub mod usage;
