//! What all Unixes do alike. The rest comes from the folder of the `kernel`.

pub mod c_stream;
pub mod daemonize;
pub mod files;
pub mod folders;
pub mod held_input;
pub mod inputs;
pub mod interruption;
pub mod launcher;
pub(crate) mod limits;
pub mod local_socket;
pub mod mapped_file;
pub mod paths;
pub mod process;
pub(crate) mod stamps;
pub mod streams;

#[cfg(target_os = "linux")]
use crate::linux as kernel;
#[cfg(target_os = "macos")]
use crate::macos as kernel;

pub use kernel::{conditions, process_handle, stamp, usage};
