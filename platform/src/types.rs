//! The plain types that each system's modules offer.

use std::io;
use std::ops::{Deref, DerefMut};
use std::process::Child;
use std::time::Duration;

/// How often a running compiler is checked against its limits.
pub const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// What `shell_status` gives after `kill -9`.
pub const KILLED: i32 = 128 + 9;

/// Whose a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    ThisUser,
    /// Root, unless that is this user.
    System,
    OtherUser,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("there is no socket")]
    Absent,
    /// The socket is that of a daemon which was killed, or which runs on another machine.
    #[error("nobody listens on its socket")]
    Refused,
    #[error("its daemon takes no calls")]
    Full,
    #[error("its daemon belongs to another user")]
    OtherUser,
    #[error("cannot connect to its socket: {0}")]
    System(io::Error),
}

#[derive(Clone, Copy)]
pub enum Direction {
    Send,
    Receive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileType {
    File,
    Folder,
    Link,
    Other,
}

/// One of this process's own streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Output,
    Error,
}

/// What a program can learn of where its two streams lead. The default is two files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub are_merged: bool,
    /// For standard output and standard error: the width, if it is a terminal.
    pub columns: [Option<u16>; 2],
}

/// What a running process uses.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// That of all its threads, and of the children that it has waited for.
    pub cpu_time: Duration,
    /// It counts a page that several processes share for each of them.
    pub resident_bytes: u64,
    /// Whether it runs or waits for a core.
    pub is_runnable: bool,
}

/// How a client compares with its daemon.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Comparison {
    /// A daemon that this client started would be worse in nothing and better in something. Two
    /// clients are never both freer than the other's daemon, so daemons do not take turns.
    pub is_freer: bool,
    /// A compiler would have a higher priority, a higher limit or more CPUs as this client's child.
    pub has_more_resources: bool,
}

/// How a file of a held folder is opened.
#[derive(Clone, Copy)]
pub enum Access {
    Read,
    ReadWrite,
    /// As `ReadWrite`, for a private file that does not exist yet.
    CreateNew,
}

/// The files that take part in a library's work although it does not name them.
#[cfg(any(windows, all(target_os = "linux", target_env = "gnu", target_arch = "x86_64")))]
pub struct Companions {
    /// How the names of those start that it loads by itself.
    pub loaded: &'static [&'static str],
    /// Words in the names of its inner functions. On Linux, whatever defines one may stand in for its own.
    pub symbols: &'static [&'static str],
}

/// A child that does not outlive this process. On Windows, nor do its descendants while it runs.
/// macOS cannot arrange that: there it gets the signals of the process group, or runs to its end.
pub struct TiedChild(pub(crate) Child);

impl Deref for TiedChild {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for TiedChild {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}
