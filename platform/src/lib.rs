//! The one way to the operating system: processes, signals, sockets, files and standard folders.
//!
//! The files beside this one hold for every system. The folders `unix` and `windows` each give the
//! same modules with the same items, and `unix` takes what Unixes differ in from `linux` or `macos`. What a
//! system lacks is an error of the kind `Unsupported` that names it.

pub mod foreign;
pub mod held_folder;
pub mod open_folder;
pub mod output;
pub mod program;
pub mod replace;
mod types;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

pub use system::paths::{as_bytes, as_path, may_execute, may_read};
pub use system::{
    conditions, daemonize, folders, held_input, inputs, interruption, launcher, local_socket,
    mapped_file, process, process_handle, stamp, streams, usage,
};
// Only Linux's own tracer and workers need these.
#[cfg(target_os = "linux")]
pub use linux::terminal;
#[cfg(unix)]
pub use unix::c_stream;
// The systems that have a hook.
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
pub use linux::loaded;
#[cfg(windows)]
pub use windows::loaded;

/// A path in either spelling, as other programs take it.
pub fn as_native(path: &[u8]) -> &[u8] {
    as_path(path).as_os_str().as_encoded_bytes()
}

// Its rules are plain text, so its tests run here too.
#[cfg(all(test, unix))]
#[path = "windows/command_line.rs"]
mod command_line;
