//! The one way to the operating system: processes, signals, sockets, files and standard folders.

pub mod c_stream;
pub mod held_folder;
pub mod interruption;
mod paths;
pub mod process;
pub mod stamp;

pub use paths::{as_bytes, as_path, may_execute};
