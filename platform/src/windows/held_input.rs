//! This process's standard input, read to its end so that it can be keyed. A temporary file then
//! takes its place, and a program that is started later still gets all of it.

use super::inputs::NULL_DEVICE;
use super::stamp::{FileType, Stamp};
use super::streams::replace_standard;
use bytes::Bytes;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Seek, SeekFrom, Write, stdin};
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::sync::OnceLock;
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_CHAR, GetFileType};
use windows_sys::Win32::System::Console::STD_INPUT_HANDLE;

static HELD: OnceLock<Result<HeldInput, ErrorKind>> = OnceLock::new();

pub struct HeldInput {
    pub content: Bytes,
}

fn input() -> io::Result<File> {
    Ok(stdin().as_handle().try_clone_to_owned()?.into())
}

impl HeldInput {
    /// Reads it at the first call. A console is left alone. Past `max_bytes` the error is
    /// `FileTooLarge`, and the input can no longer be read by anyone.
    pub fn get(max_bytes: u64) -> Result<&'static Self, ErrorKind> {
        let held = HELD.get_or_init(|| Self::read(max_bytes).map_err(|error| error.kind()));
        held.as_ref().map_err(|&kind| kind)
    }

    /// Does not read.
    pub fn if_held() -> Option<&'static Self> {
        HELD.get()?.as_ref().ok()
    }

    /// Whether reading it now would neither wait nor take anything from another reader.
    pub fn is_plain_file() -> bool {
        input().and_then(|file| Stamp::of_file(&file)).is_ok_and(|it| it.kind == FileType::File)
    }

    /// Whether it is `NUL` or another device without a keyboard, which has nothing to key.
    pub fn is_null() -> bool {
        // SAFETY: the call takes any handle.
        !stdin().is_terminal() && unsafe { GetFileType(stdin().as_raw_handle()) } == FILE_TYPE_CHAR
    }

    pub fn rewind(&self) -> io::Result<()> {
        input()?.rewind()
    }

    fn read(max_bytes: u64) -> io::Result<Self> {
        if stdin().is_terminal() {
            return Err(ErrorKind::Unsupported.into());
        }
        let mut given = input()?;
        let position = Self::is_plain_file().then(|| given.stream_position()).transpose()?;
        let mut content = Vec::new();
        let mut hold = || {
            (&given).take(max_bytes.saturating_add(1)).read_to_end(&mut content)?;
            // A script's loop may go on reading the same file.
            position.map(|start| given.seek(SeekFrom::Start(start))).transpose()?;
            if content.len() as u64 > max_bytes {
                return Err(ErrorKind::FileTooLarge.into());
            }
            let mut copy = tempfile::tempfile()?;
            copy.write_all(&content).and_then(|()| copy.rewind())?;
            replace_standard(STD_INPUT_HANDLE, copy)
        };
        let held = hold();
        if held.is_err() && position.is_none() && !content.is_empty() {
            // Nobody must take the rest of a pipe for the whole.
            replace_standard(STD_INPUT_HANDLE, File::options().write(true).open(NULL_DEVICE)?)?;
        }
        held.map(|()| Self { content: content.into() })
    }
}
