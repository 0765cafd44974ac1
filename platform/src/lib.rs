//! The one way to the operating system: processes, signals, sockets, files and standard folders.

pub mod c_stream;
pub mod conditions;
pub mod daemonize;
pub mod folders;
pub mod held_folder;
pub mod held_input;
pub mod inputs;
pub mod interruption;
pub mod launcher;
pub mod local_socket;
pub mod mapped_file;
pub mod output;
mod paths;
pub mod process;
pub mod process_handle;
pub mod program;
pub mod replace;
pub mod stamp;
pub mod streams;
pub mod terminal;
pub mod usage;

pub use paths::{as_bytes, as_path, may_execute, may_read};
