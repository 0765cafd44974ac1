//! This process's standard output and standard error, without a buffer in between.

use super::api::check;
use super::inputs::NULL_DEVICE;
use super::interruption;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::windows::io::{AsHandle, AsRawHandle, IntoRawHandle};
use windows_sys::Win32::Foundation::{CompareObjectHandles, HANDLE};
use windows_sys::Win32::System::Console::{
    CONSOLE_SCREEN_BUFFER_INFO, GetConsoleScreenBufferInfo, STD_HANDLE, STD_OUTPUT_HANDLE,
    SetStdHandle,
};

pub use crate::types::{Layout, Stream};

impl Stream {
    /// A console gets UTF-8 as text, and all else gets the bytes. A closed stream is an error.
    pub fn write_all(self, text: &[u8]) -> io::Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        if interruption::is_pending() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let is_text = self.is_terminal() && str::from_utf8(text).is_ok();
        match self {
            Self::Output if is_text => io::stdout().write_all(text).and(io::stdout().flush()),
            Self::Error if is_text => io::stderr().write_all(text),
            Self::Output => {
                File::from(io::stdout().as_handle().try_clone_to_owned()?).write_all(text)
            }
            Self::Error => {
                File::from(io::stderr().as_handle().try_clone_to_owned()?).write_all(text)
            }
        }
    }

    pub fn is_terminal(self) -> bool {
        match self {
            Self::Output => io::stdout().is_terminal(),
            Self::Error => io::stderr().is_terminal(),
        }
    }

    fn handle(self) -> HANDLE {
        match self {
            Self::Output => io::stdout().as_raw_handle(),
            Self::Error => io::stderr().as_raw_handle(),
        }
    }

    fn columns(self) -> Option<u16> {
        let mut screen = CONSOLE_SCREEN_BUFFER_INFO::default();
        // SAFETY: the call fills in that structure.
        check(unsafe { GetConsoleScreenBufferInfo(self.handle(), &mut screen) }).ok()?;
        Some(screen.dwSize.X as u16)
    }
}

impl Layout {
    /// That of this process.
    pub fn own() -> Self {
        Self {
            are_merged: are_merged(),
            columns: [Stream::Output, Stream::Error].map(Stream::columns),
        }
    }
}

/// Whether both streams lead to one pipe, file or console, where the order of their lines shows.
pub fn are_merged() -> bool {
    // SAFETY: the call only compares, and takes any handles.
    let is_same = unsafe { CompareObjectHandles(Stream::Output.handle(), Stream::Error.handle()) };
    is_same != 0 || (Stream::Output.is_terminal() && Stream::Error.is_terminal())
}

/// From now on, what this process or a program in its place prints on standard output is dropped.
pub fn discard_output() -> io::Result<()> {
    replace_standard(STD_OUTPUT_HANDLE, File::options().write(true).open(NULL_DEVICE)?)
}

/// The old handle stays open.
pub(crate) fn replace_standard(stream: STD_HANDLE, file: File) -> io::Result<()> {
    // SAFETY: the process keeps the handle for good.
    check(unsafe { SetStdHandle(stream, file.into_raw_handle()) })
}
