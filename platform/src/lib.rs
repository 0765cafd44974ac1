//! The one way to the operating system: processes, signals, sockets, files and standard folders.

pub mod c_stream;
pub mod held_folder;
pub mod inputs;
pub mod interruption;
pub mod launcher;
pub mod output;
mod paths;
pub mod process;
pub mod program;
pub mod replace;
pub mod stamp;
pub mod streams;
pub mod usage;

pub use paths::{as_bytes, as_path, may_execute, may_read};
