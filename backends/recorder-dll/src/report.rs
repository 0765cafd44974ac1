//! This process's end of its channel to the client.

use crate::channel::{Channel, Event, Role, name_for};
use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::sync::{Mutex, PoisonError};
use windows_sys::Win32::Foundation::{
    CloseHandle, CompareObjectHandles, GetLastError, HANDLE, SetLastError, WAIT_OBJECT_0,
};
use windows_sys::Win32::System::Memory::{FILE_MAP_WRITE, MapViewOfFile, OpenFileMappingW};
use windows_sys::Win32::System::Threading::{
    GetCurrentThreadId, INFINITE, SetEvent, WaitForMultipleObjects,
};

static CHANNEL: AtomicPtr<Channel> = AtomicPtr::new(null_mut());

/// For each thread, the path that it last gave to Win32. Whoever holds this has the channel.
static SPELLINGS: Mutex<BTreeMap<u32, Vec<u16>>> = Mutex::new(BTreeMap::new());
/// The thread that holds it. That thread's calls are ours, and are not reported.
static HOLDER: AtomicU32 = AtomicU32::new(0);

pub fn connect() -> Option<Role> {
    // SAFETY: the name ends with a zero, and the client has made the memory a `Channel`.
    let role = unsafe {
        let memory = OpenFileMappingW(FILE_MAP_WRITE, 0, name_for(std::process::id()).as_ptr());
        let channel = MapViewOfFile(memory, FILE_MAP_WRITE, 0, 0, 0).Value.cast::<Channel>();
        CloseHandle(memory);
        CHANNEL.store(channel, SeqCst);
        channel.as_ref()?.role
    };
    [Role::Program, Role::Sample, Role::ChildOfSample].get(role as usize).copied()
}

/// The program finds its last error as it left it.
fn exclusively(work: impl FnOnce(&mut Vec<u16>)) {
    // SAFETY: these calls take and give numbers.
    let (thread, error) = unsafe { (GetCurrentThreadId(), GetLastError()) };
    if HOLDER.load(SeqCst) == thread {
        return;
    }
    let mut spellings = SPELLINGS.lock().unwrap_or_else(PoisonError::into_inner);
    HOLDER.store(thread, SeqCst);
    work(spellings.entry(thread).or_default());
    HOLDER.store(0, SeqCst);
    // SAFETY: as above.
    unsafe { SetLastError(error) };
}

pub fn note_spelling(path: &[u16]) {
    exclusively(|spelling| path.clone_into(spelling));
}

pub fn send(event: Event, number: u64, path: &[u16]) {
    exclusively(|spelling| exchange(event, number, [path, spelling]));
}

/// `describe` may call the system. With `None` nothing is reported.
pub fn send_with(describe: impl FnOnce() -> Option<(Event, Vec<u16>)>) {
    exclusively(|spelling| {
        if let Some((event, path)) = describe() {
            exchange(event, 0, [&path, spelling]);
        }
    });
}

/// Returns when the client has dealt with the event, or has gone.
fn exchange(event: Event, number: u64, texts: [&[u16]; 2]) {
    let channel = CHANNEL.load(SeqCst);
    // SAFETY: hooks exist only with a channel. The client reads it only while an event waits.
    unsafe {
        if (*channel).is_closed.load(SeqCst) {
            return;
        }
        (*channel).number = number;
        (*channel).texts[0].set(texts[0]);
        (*channel).texts[1].set(texts[1]);
        (*channel).waiting.store(event as u32 + 1, SeqCst);
        SetEvent((*channel).asked as HANDLE);
        let ends = [(*channel).answered as HANDLE, (*channel).client as HANDLE];
        if WaitForMultipleObjects(2, ends.as_ptr(), 0, INFINITE) != WAIT_OBJECT_0 {
            (*channel).is_closed.store(true, SeqCst);
        }
    }
}

pub fn is_clients_input(file: HANDLE) -> bool {
    // SAFETY: hooks exist only with a channel. The call only compares, and takes any handles.
    unsafe {
        let (input, error) = ((*CHANNEL.load(SeqCst)).input as HANDLE, GetLastError());
        let is_same = !input.is_null() && CompareObjectHandles(file, input) != 0;
        SetLastError(error);
        is_same
    }
}
