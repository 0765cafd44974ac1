//! This process's standard input, read to its end so that it can be keyed. A file in memory then
//! takes its place, and a program that is started later still gets all of it.

use crate::inputs::NULL_DEVICE;
use crate::process::MemoryFile;
use crate::stamp::{FileType, Stamp};
use bytes::Bytes;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{OFlags, SeekFrom, seek, tell};
use rustix::stdio::{dup2_stdin, stdin};
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read};
use std::sync::OnceLock;

static HELD: OnceLock<Result<HeldInput, ErrorKind>> = OnceLock::new();

pub struct HeldInput {
    pub content: Bytes,
    /// The identity of the pipe that it came from, which is now empty.
    pub drained: Option<u64>,
}

impl HeldInput {
    /// Reads it at the first call. A terminal is left alone. Past `max_bytes` the error is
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
        Stamp::of_file(stdin()).is_ok_and(|stamp| stamp.kind == FileType::File)
    }

    /// Another descriptor, with the same position.
    pub fn share(&self) -> io::Result<File> {
        Ok(stdin().try_clone_to_owned()?.into())
    }

    pub fn rewind(&self) -> io::Result<()> {
        Ok(seek(stdin(), SeekFrom::Start(0)).map(drop)?)
    }

    fn read(max_bytes: u64) -> io::Result<Self> {
        if stdin().is_terminal() {
            return Err(ErrorKind::Unsupported.into());
        }
        let position = tell(stdin());
        let drained = position.is_err().then_some(Stamp::of_file(stdin())?.identity());
        let mut input = File::from(stdin().try_clone_to_owned()?).take(max_bytes.saturating_add(1));
        let mut content = Vec::new();
        let mut hold = || {
            while let Err(error) = input.read_to_end(&mut content) {
                if error.kind() != ErrorKind::WouldBlock {
                    return Err(error);
                }
                let _ = poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], None);
            }
            // A shell's loop may go on reading the same file.
            let _ = position.and_then(|start| seek(stdin(), SeekFrom::Start(start)));
            if content.len() as u64 > max_bytes {
                return Err(ErrorKind::FileTooLarge.into());
            }
            Ok(dup2_stdin(MemoryFile::with_content(&content)?.reopen(OFlags::RDONLY)?)?)
        };
        let held = hold();
        if held.is_err() && drained.is_some() && !content.is_empty() {
            // Nobody must take the rest of a pipe for the whole.
            dup2_stdin(File::options().write(true).open(NULL_DEVICE)?)?;
        }
        held.map(|()| Self { content: content.into(), drained })
    }
}
