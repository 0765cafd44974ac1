//! Starts a daemon that holds nothing of its client's, and tells it when to end.

use super::api::{check, owned, wide};
use super::command_line::push_word;
use super::inputs::{NULL_DEVICE, SYSTEM_VARIABLES};
use super::streams::replace_standard;
use std::fs::File;
use std::io::{self, PipeWriter, Read};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::AsRawHandle;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::time::Duration;
use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};
use windows_sys::Win32::Foundation::{CloseHandle, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Console::{STD_ERROR_HANDLE, STD_OUTPUT_HANDLE};
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SetErrorMode,
};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW,
    CREATE_UNICODE_ENVIRONMENT, CreateProcessW, DeleteProcThreadAttributeList,
    EXTENDED_STARTUPINFO_PRESENT, GetCurrentProcess, InitializeProcThreadAttributeList,
    NORMAL_PRIORITY_CLASS, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROCESS_INFORMATION,
    STARTF_USESTDHANDLES, STARTUPINFOEXW, SetPriorityClass, UpdateProcThreadAttribute,
};

/// Starts a daemon, and waits until it calls [`detach`] or ends. Returns what it printed.
pub fn start(command: Command, timeout: Duration) -> io::Result<Vec<u8>> {
    let (mut printed, theirs) = io::pipe()?;
    // A job that allows no way out ends the daemon with the build.
    spawn(&command, &theirs, CREATE_BREAKAWAY_FROM_JOB).or_else(|_| spawn(&command, &theirs, 0))?;
    drop(theirs);
    let (give, take) = std::sync::mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        let mut message = Vec::new();
        let _ = printed.read_to_end(&mut message);
        give.send(message)
    })?;
    Ok(take.recv_timeout(timeout).unwrap_or_default())
}

/// `Command` would pass on every handle that can be inherited. A build that waits for the end of
/// one of its pipes would then wait for the daemon.
fn spawn(command: &Command, output: &PipeWriter, flags: u32) -> io::Result<()> {
    let mut line = Vec::new();
    for word in [command.get_program()].into_iter().chain(command.get_args()) {
        push_word(&mut line, word.encode_wide());
    }
    line.push(0);
    // OpenDAL has no option for this, and would speak a protocol that GitHub has retired.
    let mut variables = wide("ACTIONS_CACHE_SERVICE_V2=true");
    for name in SYSTEM_VARIABLES {
        if let Some(value) = std::env::var_os(name) {
            variables.extend(name.encode_utf16().chain([b'='.into()]).chain(wide(value)));
        }
    }
    variables.push(0);
    // A working folder cannot be deleted, so it is to be none of the build's.
    let folder = wide(std::env::var_os("SystemRoot").unwrap_or_else(|| "\\".into()));
    let program = wide(command.get_program());
    // Its console has no window. Without one, each of its children would open a window.
    let flags = flags | CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP;
    let handles = [output.as_raw_handle()];
    let mut list = [0usize; 32];
    let (mut size, list) = (size_of_val(&list), list.as_mut_ptr().cast());
    let mut startup = STARTUPINFOEXW { lpAttributeList: list, ..Default::default() };
    startup.StartupInfo.cb = size_of_val(&startup) as u32;
    startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
    startup.StartupInfo.hStdOutput = handles[0];
    startup.StartupInfo.hStdError = handles[0];
    let mut started = PROCESS_INFORMATION::default();
    // SAFETY: every text ends with a zero, the list has `size` bytes, and all outlive the calls.
    unsafe {
        check(SetHandleInformation(handles[0], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT))?;
        check(InitializeProcThreadAttributeList(list, 1, 0, &mut size))?;
        let (kind, value) = (PROC_THREAD_ATTRIBUTE_HANDLE_LIST as usize, handles.as_ptr().cast());
        let listed = UpdateProcThreadAttribute(
            list,
            0,
            kind,
            value,
            size_of_val(&handles),
            null_mut(),
            null(),
        );
        let created = check(listed).and_then(|()| {
            check(CreateProcessW(
                program.as_ptr(),
                line.as_mut_ptr(),
                null(),
                null(),
                true.into(),
                flags | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT,
                variables.as_ptr().cast(),
                folder.as_ptr(),
                (&raw const startup).cast(),
                &mut started,
            ))
        });
        DeleteProcThreadAttributeList(list);
        created?;
        owned(started.hThread).and(owned(started.hProcess)).map(drop)
    }
}

/// Sheds the client's priority. [`start`] has passed on nothing else.
pub fn shed() {
    // SAFETY: the call takes numbers.
    unsafe { SetPriorityClass(GetCurrentProcess(), NORMAL_PRIORITY_CLASS) };
}

/// What every daemon needs: a compiler that crashes is not to wait for a click in a dialog.
pub fn prepare() {
    // SAFETY: the call takes a number.
    unsafe { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX) };
}

/// Lets go of the standard streams, which tells the client that the daemon is ready.
pub fn detach() -> io::Result<()> {
    let mut handles = vec![io::stdout().as_raw_handle(), io::stderr().as_raw_handle()];
    for stream in [STD_OUTPUT_HANDLE, STD_ERROR_HANDLE] {
        replace_standard(stream, File::options().write(true).open(NULL_DEVICE)?)?;
    }
    handles.dedup();
    for handle in handles {
        // SAFETY: it is no standard stream any more, and nothing else has it.
        unsafe { CloseHandle(handle) };
    }
    Ok(())
}

/// The events of its console that ask a daemon to end.
pub struct ShutdownSignals(CtrlC, CtrlBreak, CtrlClose);

impl ShutdownSignals {
    /// Call it within a runtime.
    pub fn catch() -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?, ctrl_close()?))
    }

    /// No event asks a server to reload here.
    pub fn survive_reload(&self) -> io::Result<()> {
        Ok(())
    }

    /// Returns the event's name.
    pub async fn next(&mut self) -> &'static str {
        tokio::select! {
            _ = self.0.recv() => "Ctrl-C",
            _ = self.1.recv() => "Ctrl-Break",
            _ = self.2.recv() => "its console was closed",
        }
    }
}
