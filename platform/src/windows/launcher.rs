//! A process that stands in front of another program. It cannot become that program here, so it
//! waits for it, and ends as it did.

use super::command_line::after_words;
use super::process::{TiedChild, shell_status};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::process::CommandExt;
use std::process::Command;
use windows_sys::Win32::Foundation::ERROR_BROKEN_PIPE;
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::Environment::GetCommandLineW;

/// A process starts here as it has to be.
pub fn prepare() {}

/// The end of this process's command line as it was typed, if these are its last arguments. Each
/// program splits its line by itself, and `cmd` for one does so by rules of its own.
pub fn typed_arguments(args: &[OsString]) -> Option<OsString> {
    let own = Vec::from_iter(std::env::args_os());
    let before = own.strip_suffix(args)?.len();
    // SAFETY: the system keeps the line, which ends with a zero.
    let line = unsafe {
        let start = GetCommandLineW();
        Vec::from_iter((0..).map(|at| *start.add(at)).take_while(|&unit| unit != 0))
    };
    Some(OsString::from_wide(after_words(&line, before)))
}

/// Gives the command our caller's arguments.
pub fn pass_arguments<'a>(command: &'a mut Command, args: &[OsString]) -> &'a mut Command {
    match typed_arguments(args).filter(|line| !line.is_empty()) {
        Some(line) => command.raw_arg(line),
        None => command.args(args),
    }
}

/// Runs the command in place of this process. It returns on failure. A program's first word is
/// always its path here.
pub fn exec(command: &mut Command, _name: &OsStr) -> io::Error {
    /// The child gets Ctrl-C too, and decides what it means.
    extern "system" fn carry_on(_event: u32) -> i32 {
        true.into()
    }
    let ended = TiedChild::spawn(command).and_then(|mut child| {
        // SAFETY: the handler does nothing.
        unsafe { SetConsoleCtrlHandler(Some(carry_on), true.into()) };
        child.wait()
    });
    match ended {
        Ok(status) => std::process::exit(shell_status(status)),
        Err(error) => error,
    }
}

/// The status for `main` to return. One that needs all 32 bits ends the process here.
pub fn exit_status(status: i32) -> u8 {
    u8::try_from(status).unwrap_or_else(|_| std::process::exit(status))
}

/// Ends this process as a Unix shell would report that signal.
pub fn end_by(signal: i32) -> ! {
    std::process::exit(128 + signal)
}

/// Ends this process in silence, as its reader has left.
pub fn end_by_closed_pipe() -> ! {
    std::process::exit(ERROR_BROKEN_PIPE as i32)
}
