//! Windows 10 and later.
#![allow(unsafe_code)]

mod api;
mod command_line;
pub mod conditions;
pub mod daemonize;
pub mod files;
pub mod folders;
pub mod held_input;
pub mod inputs;
pub mod interruption;
pub mod launcher;
pub mod loaded;
pub mod local_socket;
pub mod mapped_file;
pub mod paths;
pub mod process;
pub mod process_handle;
mod security;
pub mod stamp;
pub mod streams;
mod transfer;
pub mod usage;
