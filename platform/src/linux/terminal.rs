//! A pseudo-terminal, for a child that prints otherwise on a terminal than into a file.

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::termios::{OptionalActions, OutputModes, Winsize, tcgetattr, tcsetattr, tcsetwinsize};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, FromRawFd};
use std::thread::JoinHandle;

/// What is written to it is copied to a file, byte for byte.
pub struct PseudoTerminal {
    terminal: File,
    /// Closing it ends the copier.
    stop: PipeWriter,
    copier: JoinHandle<io::Result<()>>,
}

impl PseudoTerminal {
    #[allow(unsafe_code)]
    pub fn new(columns: u16, sink: File) -> io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master =
            File::from(rustix::fs::open("/dev/ptmx", flags | OFlags::NONBLOCK, Mode::empty())?);
        // SAFETY: the calls take no pointer, and the second one returns a new descriptor.
        let terminal = unsafe {
            libc::unlockpt(master.as_raw_fd());
            match libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags.bits()) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        // The user's terminal adds its own carriage returns later.
        let mut modes = tcgetattr(&terminal)?;
        modes.output_modes.remove(OutputModes::OPOST);
        tcsetattr(&terminal, OptionalActions::Now, &modes)?;
        tcsetwinsize(
            &terminal,
            Winsize { ws_col: columns, ws_row: 0, ws_xpixel: 0, ws_ypixel: 0 },
        )?;
        let (stopped, stop) = io::pipe()?;
        let copier = std::thread::Builder::new().spawn(move || copy(master, sink, &stopped))?;
        Ok(Self { terminal, stop, copier })
    }

    pub fn for_child(&self) -> io::Result<File> {
        self.terminal.try_clone()
    }

    /// Returns when all that has been written so far is in the file.
    pub fn finish(self) -> io::Result<()> {
        drop(self.stop);
        self.copier.join().map_err(|_| io::ErrorKind::Other)?
    }
}

fn copy(mut master: File, mut sink: File, stopped: &PipeReader) -> io::Result<()> {
    loop {
        let mut waits = [PollFd::new(&master, PollFlags::IN), PollFd::new(stopped, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut waits, None))?;
        let is_last = !waits[1].revents().is_empty();
        match io::copy(&mut master, &mut sink) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ if is_last => return Ok(()),
            _ => {}
        }
    }
}
