//! The memory that the client shares with one recorded process. The recorder's DLL has this file too.

use std::sync::atomic::{AtomicBool, AtomicU32};

/// The most UTF-16 units that a path can have.
pub const MAX_PATH_UNITS: usize = 1 << 15;

/// The name of a process's channel, with a closing zero. The number changes with this file.
pub fn name_for(pid: u32) -> Vec<u16> {
    format!("Local\\shadercache-recorder-1-{pid}\0").encode_utf16().collect()
}

/// What a process is about to do. Nearly all name a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// All hooks are in place.
    Ready,
    /// It asks what is there.
    Look,
    Read,
    List,
    /// It makes a file or a folder, and fails if there is one.
    Create,
    /// It writes a file, or renames one to this path. Nothing of an old one stays.
    Replace,
    /// It opens a file to change it, and may keep what is there.
    Update,
    /// It may delete the file, or rename it.
    Remove,
    Link,
    /// It has started a process, which waits. The number holds that one's id and its thread's.
    Child,
    /// It reads the client's standard input.
    Input,
    Clock,
    /// It names a file in a way that cannot be followed.
    Unclear,
}

impl Event {
    #[rustfmt::skip]
    pub const ALL: [Self; 13] = [
        Self::Ready, Self::Look, Self::Read, Self::List, Self::Create, Self::Replace, Self::Update,
        Self::Remove, Self::Link, Self::Child, Self::Input, Self::Clock, Self::Unclear,
    ];
}

/// What a process is started for. The sample shows that the hooks see every kind of access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Program,
    Sample,
    ChildOfSample,
}

/// The handles are valid in the recorded process.
#[repr(C)]
pub struct Channel {
    pub role: u32,
    /// The events that the process and the client set when they have spoken.
    pub asked: usize,
    pub answered: usize,
    pub client: usize,
    /// The client's standard input, if reading it is to be reported.
    pub input: usize,
    /// Set when the client listens no more.
    pub is_closed: AtomicBool,
    /// One more than the [`Event`] that waits for the client, or zero.
    pub waiting: AtomicU32,
    pub number: u64,
    /// The path in the kernel's spelling, and the path that the thread last gave to Win32.
    pub texts: [Text; 2],
}

#[repr(C)]
pub struct Text {
    length: usize,
    units: [u16; MAX_PATH_UNITS],
}

impl Text {
    pub fn set(&mut self, units: &[u16]) {
        self.length = units.len().min(MAX_PATH_UNITS);
        self.units[..self.length].copy_from_slice(&units[..self.length]);
    }

    pub fn get(&self) -> &[u16] {
        &self.units[..self.length.min(MAX_PATH_UNITS)]
    }
}

/// Each access of the sample, by the name of its file.
#[rustfmt::skip]
pub const SAMPLE: [(Event, &str); 12] = [
    (Event::Read, "read"), (Event::Read, "read-by-c"), (Event::Look, "attributes"),
    (Event::Look, "more-attributes"), (Event::Look, "stat"), (Event::Look, "found"),
    (Event::List, "listed"), (Event::Look, "library.dll"), (Event::Replace, "written"),
    (Event::Replace, "renamed"), (Event::Create, "made"), (Event::Read, "read-by-child"),
];
