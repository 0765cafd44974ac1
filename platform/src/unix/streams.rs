//! This process's standard output and standard error, without a buffer in between.

use crate::interruption;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;
use rustix::termios::{isatty, tcgetwinsize};
use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;

pub use crate::types::{Layout, Stream};

impl Stream {
    /// Waits for room in a pipe, also in one that does not block. A closed stream is an error.
    pub fn write_all(self, mut text: &[u8]) -> io::Result<()> {
        while !text.is_empty() {
            if interruption::is_pending() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            match rustix::io::write(self.descriptor(), text) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => text = &text[written..],
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => {
                    // The next write says what is wrong, if anything is.
                    let _ = poll(&mut [PollFd::new(&self.descriptor(), PollFlags::OUT)], None);
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    pub fn is_terminal(self) -> bool {
        isatty(self.descriptor())
    }

    fn descriptor(self) -> BorrowedFd<'static> {
        match self {
            Self::Output => rustix::stdio::stdout(),
            Self::Error => rustix::stdio::stderr(),
        }
    }
}

impl Layout {
    /// That of this process.
    pub fn own() -> Self {
        let columns = |stream: Stream| Some(tcgetwinsize(stream.descriptor()).ok()?.ws_col);
        Self { are_merged: are_merged(), columns: [Stream::Output, Stream::Error].map(columns) }
    }
}

/// Whether both streams lead to one pipe, file or terminal, where the order of their lines shows.
pub fn are_merged() -> bool {
    let [Ok(output), Ok(error)] = [Stream::Output, Stream::Error].map(|s| fstat(s.descriptor()))
    else {
        return false;
    };
    let is_device = FileType::from_raw_mode(error.st_mode) == FileType::CharacterDevice;
    (output.st_dev, output.st_ino) == (error.st_dev, error.st_ino)
        && (!is_device || Stream::Error.is_terminal())
}

/// From now on, what this process or a program in its place prints on standard output is dropped.
pub fn discard_output() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?)
}
