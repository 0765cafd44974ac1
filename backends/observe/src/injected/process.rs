//! One recorded process: how the DLL gets into it, and the client's end of its channel.
#![allow(unsafe_code)]

use super::channel::{Channel, Event, Role, name_for};
use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::io::{AsRawHandle, BorrowedHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use windows_sys::Win32::Foundation::{
    DUPLICATE_SAME_ACCESS, DuplicateHandle, ERROR_ALREADY_EXISTS, GetLastError, HANDLE,
    INVALID_HANDLE_VALUE, WAIT_TIMEOUT,
};
use windows_sys::Win32::System::Diagnostics::Debug::WriteProcessMemory;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP_WRITE, MEM_COMMIT, MEM_RESERVE, MEMORY_MAPPED_VIEW_ADDRESS,
    MapViewOfFile, PAGE_READWRITE, UnmapViewOfFile, VirtualAllocEx,
};
use windows_sys::Win32::System::Threading::{
    CreateEventW, GetCurrentProcess, IsWow64Process, OpenProcess, OpenThread, PROCESS_ALL_ACCESS,
    QueueUserAPC, SetEvent, THREAD_SET_CONTEXT, WaitForMultipleObjects, WaitForSingleObject,
};
use windows_sys::{s, w};

fn check(succeeded: bool) -> io::Result<()> {
    if succeeded { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// # Safety
/// A call has just returned `handle`, and nothing else closes it.
unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: the caller gives it away.
    check(!handle.is_null()).map(|()| unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// An event that wakes one waiter each time it is set.
pub struct Signal(OwnedHandle);

impl Signal {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the call takes no text, and the handle is new.
        unsafe { owned(CreateEventW(null(), 0, 0, null())) }.map(Self)
    }

    fn set(&self) {
        // SAFETY: the event is open.
        unsafe { SetEvent(self.0.as_raw_handle()) };
    }

    /// Also returns when the process has ended.
    pub fn wait(&self, process: &impl AsRawHandle, timeout: Duration) {
        let ends = [self.0.as_raw_handle(), process.as_raw_handle()];
        // SAFETY: both are open.
        unsafe { WaitForMultipleObjects(2, ends.as_ptr(), 0, timeout.as_millis() as u32) };
    }
}

/// What all processes of a run are given.
pub struct Injection<'a> {
    pub library: &'a Path,
    pub asked: Signal,
    /// The standard input, if reading it is to be reported.
    pub input: Option<BorrowedHandle<'a>>,
}

/// What a process waits to do.
pub struct Message {
    pub event: Event,
    pub number: u64,
    /// In the kernel's spelling. It is empty if it could not be had.
    pub path: OsString,
    /// What the thread last gave to Win32, which may be the same path.
    pub spelling: OsString,
}

/// Once this is dropped, the process goes on unrecorded.
pub struct Recorded {
    process: OwnedHandle,
    /// The channel has its name only while this is open.
    _memory: OwnedHandle,
    channel: *mut Channel,
    answered: Signal,
}

impl Recorded {
    /// For a process that has not run yet. Its thread loads the DLL after the program's own
    /// libraries, and before its `main`.
    pub fn inject(injection: &Injection, pid: u32, thread: HANDLE, role: Role) -> io::Result<Self> {
        let answered = Signal::new()?;
        let library = Vec::from_iter(injection.library.as_os_str().encode_wide().chain([0]));
        let (name, size) = (name_for(pid), size_of::<Channel>() as u32);
        // SAFETY: each handle is new or open, and each text ends with a zero. Zeroes are a valid
        // `Channel`. kernel32 has one address in all processes of one architecture.
        unsafe {
            let (process, mut is_32_bit) = (owned(OpenProcess(PROCESS_ALL_ACCESS, 0, pid))?, 0);
            let target = process.as_raw_handle();
            check(IsWow64Process(target, &mut is_32_bit) != 0)?;
            if is_32_bit != 0 {
                return Err(io::Error::new(io::ErrorKind::Unsupported, "it is a 32-bit program"));
            }
            let memory = CreateFileMappingW(
                INVALID_HANDLE_VALUE,
                null(),
                PAGE_READWRITE,
                0,
                size,
                name.as_ptr(),
            );
            let memory = owned(memory)?;
            check(GetLastError() != ERROR_ALREADY_EXISTS)?;
            let channel = MapViewOfFile(memory.as_raw_handle(), FILE_MAP_WRITE, 0, 0, 0).Value;
            check(!channel.is_null())?;
            let recorded = Self { process, _memory: memory, channel: channel.cast(), answered };
            let lend = |handle: HANDLE| {
                let (own, mut lent) = (GetCurrentProcess(), null_mut());
                check(
                    DuplicateHandle(own, handle, target, &mut lent, 0, 0, DUPLICATE_SAME_ACCESS)
                        != 0,
                )
                .map(|()| lent as usize)
            };
            let channel = &mut *recorded.channel;
            channel.role = role as u32;
            channel.asked = lend(injection.asked.0.as_raw_handle())?;
            channel.answered = lend(recorded.answered.0.as_raw_handle())?;
            channel.client = lend(GetCurrentProcess())?;
            channel.input =
                injection.input.and_then(|it| lend(it.as_raw_handle()).ok()).unwrap_or(0);

            let bytes = size_of_val(&library[..]);
            let path =
                VirtualAllocEx(target, null(), bytes, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
            check(
                WriteProcessMemory(target, path, library.as_ptr().cast(), bytes, null_mut()) != 0,
            )?;
            let load = GetProcAddress(GetModuleHandleW(w!("kernel32")), s!("LoadLibraryW"));
            let load: Option<unsafe extern "system" fn(usize)> = std::mem::transmute(load);
            check(load.is_some() && QueueUserAPC(load, thread, path as usize) != 0)?;
            Ok(recorded)
        }
    }

    /// `ids` is the number of an [`Event::Child`].
    pub fn inject_child(injection: &Injection, ids: u64, role: Role) -> io::Result<Self> {
        // SAFETY: the call takes numbers, and the handle is new.
        let thread = unsafe { owned(OpenThread(THREAD_SET_CONTEXT, 0, ids as u32))? };
        Self::inject(injection, (ids >> 32) as u32, thread.as_raw_handle(), role)
    }

    pub fn message(&self) -> Option<Message> {
        // SAFETY: the process leaves the channel alone while an event waits.
        unsafe {
            let index = (*self.channel).waiting.load(SeqCst).checked_sub(1)?;
            let channel = &*self.channel;
            let [path, spelling] = channel.texts.each_ref().map(|it| OsString::from_wide(it.get()));
            let event = Event::ALL.get(index as usize).copied().unwrap_or(Event::Unclear);
            Some(Message { event, number: channel.number, path, spelling })
        }
    }

    /// Lets the process go on after its message.
    pub fn answer(&self) {
        // SAFETY: the channel is mapped.
        unsafe { (*self.channel).waiting.store(0, SeqCst) };
        self.answered.set();
    }

    pub fn is_running(&self) -> bool {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.process.as_raw_handle(), 0) == WAIT_TIMEOUT }
    }
}

impl Drop for Recorded {
    fn drop(&mut self) {
        // SAFETY: the channel is mapped, and is not used again.
        unsafe {
            (*self.channel).is_closed.store(true, SeqCst);
            UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: self.channel.cast() });
        }
        self.answered.set();
    }
}
