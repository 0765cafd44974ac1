//! A process that stands in front of another program, and may become it. That program inherits the
//! signals and descriptors that it would have got from our caller.
#![allow(unsafe_code)]

use crate::interruption;
use crate::process::{forbid_core_file, keep_status};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

static CALLER_IGNORES_SIGPIPE: AtomicBool = AtomicBool::new(false);

/// Does what Rust's own start would do, in a way that [`exec`] can take back.
pub fn prepare() {
    // SAFETY: these calls take numbers and a constant.
    let before = unsafe {
        // A closed standard stream must not come to mean the daemon's socket. It still takes no text.
        for stream in 0..3 {
            if libc::fcntl(stream, libc::F_GETFD) < 0 {
                libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
            }
        }
        libc::signal(libc::SIGPIPE, libc::SIG_IGN)
    };
    CALLER_IGNORES_SIGPIPE.store(before == libc::SIG_IGN, Ordering::Relaxed);
    interruption::survive_file_size_limit();
}

/// The text from which these arguments were split, on a system where each program splits its own.
pub fn typed_arguments(_args: &[OsString]) -> Option<OsString> {
    None
}

/// Gives the command our caller's arguments.
pub fn pass_arguments<'a>(command: &'a mut Command, args: &[OsString]) -> &'a mut Command {
    command.args(args)
}

/// The status for `main` to return.
pub fn exit_status(status: i32) -> u8 {
    status as u8
}

/// Runs the command in place of this process, with `name` as its first word. It returns on failure.
pub fn exec(command: &mut Command, name: &OsStr) -> io::Error {
    if CALLER_IGNORES_SIGPIPE.load(Ordering::Relaxed) {
        // SAFETY: the closure makes one system call. It runs after Rust has reset the signal.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGPIPE, libc::SIG_IGN);
                Ok(())
            })
        };
    }
    keep_status(command);
    command.arg0(name).exec()
}

/// Ends this process as the signal has ended a compiler. A core file of ours would only mislead.
pub fn end_by(signal: i32) -> ! {
    forbid_core_file();
    interruption::end_by(signal);
    // The caller has blocked the signal.
    std::process::exit(128 + signal)
}

/// Ends this process in silence, as any program does whose reader has left.
pub fn end_by_closed_pipe() -> ! {
    end_by(libc::SIGPIPE)
}
