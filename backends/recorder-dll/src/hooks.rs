//! The system's calls that name a file, start a process, or read the standard input or the date.
//!
//! Every argument is taken as one machine word, which is how x86-64 passes them all. Only the
//! lower half of a 32-bit one has a meaning.

use crate::channel::Event;
use crate::{names, report};
use minhook::{MH_STATUS, MinHook};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use windows_sys::Wdk::Storage::FileSystem::*;
use windows_sys::Win32::Foundation::{
    GENERIC_ALL, GENERIC_EXECUTE, GENERIC_READ, GENERIC_WRITE, HANDLE,
};
use windows_sys::Win32::Storage::FileSystem::{
    DELETE, FILE_APPEND_DATA, FILE_EXECUTE, FILE_READ_DATA, FILE_WRITE_ATTRIBUTES, FILE_WRITE_DATA,
};
use windows_sys::Win32::System::Threading::{GetProcessId, GetThreadId, ResumeThread};

const MAXIMUM_ALLOWED: u32 = 1 << 25;
const READING: u32 = FILE_READ_DATA | FILE_EXECUTE | GENERIC_READ | GENERIC_EXECUTE;
const WRITING: u32 = FILE_WRITE_DATA
    | FILE_APPEND_DATA
    | FILE_WRITE_ATTRIBUTES
    | GENERIC_WRITE
    | GENERIC_ALL
    | MAXIMUM_ALLOWED;
const THREAD_IS_SUSPENDED: usize = 1;

/// Each row names a call, and says what happens before it and after it. `after` gets its result.
macro_rules! hooks {
    ($($library:literal $name:ident($($word:ident)*) => $before:expr $(, then $after:expr)?;)*) => {
        /// False if a call exists and cannot be hooked.
        pub fn install() -> bool {
            let hooked = [$({
                static ORIGINAL: AtomicUsize = AtomicUsize::new(0);
                #[allow(unused_mut, unused_unsafe)]
                unsafe extern "system" fn hook($(mut $word: usize),*) -> usize {
                    type Call = unsafe extern "system" fn($($word: usize),*) -> usize;
                    // SAFETY: the words are the valid arguments of a call of this shape.
                    unsafe {
                        let _noted = $before;
                        let result = std::mem::transmute::<usize, Call>(ORIGINAL.load(SeqCst))($($word),*);
                        $(($after)(result, _noted);)?
                        result
                    }
                }
                // SAFETY: the hook has the shape of the call, and does not run before it is enabled.
                match unsafe { MinHook::create_hook_api($library, stringify!($name), hook as _) } {
                    Ok(original) => {
                        ORIGINAL.store(original as usize, SeqCst);
                        true
                    }
                    Err(status) => status == MH_STATUS::MH_ERROR_FUNCTION_NOT_FOUND,
                }
            }),*];
            // SAFETY: each hook knows its original by now.
            !hooked.contains(&false) && unsafe { MinHook::enable_all_hooks() }.is_ok()
        }
    };
}

hooks! {
    "ntdll" NtCreateFile(a rights object d e f g disposition options j k) =>
        opens(object, rights as u32, disposition as u32, options as u32);
    "ntdll" NtOpenFile(a rights object d e options) =>
        opens(object, rights as u32, FILE_OPEN, options as u32);
    "ntdll" NtQueryAttributesFile(object b) => names_object(Event::Look, object);
    "ntdll" NtQueryFullAttributesFile(object b) => names_object(Event::Look, object);
    "ntdll" NtQueryInformationByName(object b c d e) => names_object(Event::Look, object);
    "ntdll" NtDeleteFile(object) => names_object(Event::Remove, object);
    "ntdll" NtQueryDirectoryFile(folder b c d e f g h i mask restarts) =>
        searches(folder, mask, restarts as u8 != 0);
    "ntdll" NtQueryDirectoryFileEx(folder b c d e f g h flags mask) =>
        searches(folder, mask, flags & 1 != 0);
    "ntdll" NtSetInformationFile(file b details d class) => changes(file, details, class as i32);
    "ntdll" NtReadFile(file b c d e f g h i) => reads(file);
    "ntdll" NtCreateUserProcess(process thread c d e f g thread_flags i j k) =>
        suspend(&mut thread_flags),
        then |result, resumes| started(result, process, thread, resumes);
    // Win32 turns each path into the kernel's by one of these, just before its call.
    "ntdll" RtlDosPathNameToNtPathName_U(path b c d) => spells(path);
    "ntdll" RtlDosPathNameToNtPathName_U_WithStatus(path b c d) => spells(path);
    "ntdll" RtlDosPathNameToRelativeNtPathName_U(path b c d) => spells(path);
    "ntdll" RtlDosPathNameToRelativeNtPathName_U_WithStatus(path b c d) => spells(path);
    "kernelbase" ReadConsoleA(a b c d e) => report::send(Event::Input, 0, &[]);
    "kernelbase" ReadConsoleW(a b c d e) => report::send(Event::Input, 0, &[]);
    "kernelbase" GetLocalTime(a) => report::send(Event::Clock, 0, &[]);
    "kernelbase" GetTimeZoneInformation(a) => report::send(Event::Clock, 0, &[]);
}

unsafe fn names_object(event: Event, object: usize) {
    // SAFETY: it is an argument of the call.
    report::send_with(|| Some((event, unsafe { names::of_object(object as _) }?)));
}

unsafe fn opens(object: usize, rights: u32, disposition: u32, options: u32) {
    let is_folder = options & FILE_DIRECTORY_FILE != 0;
    let event = match disposition {
        _ if options & FILE_OPEN_BY_FILE_ID != 0 => Event::Unclear,
        FILE_CREATE => Event::Create,
        FILE_SUPERSEDE | FILE_OVERWRITE_IF => Event::Replace,
        FILE_OPEN if rights & WRITING != 0 && !is_folder => Event::Update,
        FILE_OPEN if rights & READING != 0 && rights & DELETE != 0 => Event::Update,
        FILE_OPEN if rights & DELETE != 0 => Event::Remove,
        FILE_OPEN if rights & READING != 0 && !is_folder => Event::Read,
        FILE_OPEN => Event::Look,
        _ => Event::Update,
    };
    // SAFETY: it is an argument of the call.
    unsafe { names_object(event, object) };
}

/// A search for one name only looks at that name. A search that goes on has no mask.
unsafe fn searches(folder: usize, mask: usize, restarts: bool) {
    // SAFETY: it is an argument of the call.
    let mask = unsafe { names::counted(mask as _) };
    let is_name = !mask.is_empty() && !"*?<>\"".encode_utf16().any(|wild| mask.contains(&wild));
    let (event, name) = if is_name { (Event::Look, mask) } else { (Event::List, &[][..]) };
    static LAST_BY_NAME: AtomicUsize = AtomicUsize::new(0);
    if mask.is_empty() && !restarts && LAST_BY_NAME.load(SeqCst) == folder {
        return;
    }
    LAST_BY_NAME.store(if is_name { folder } else { 0 }, SeqCst);
    report::send_with(|| Some((event, names::under(folder as HANDLE, name)?)));
}

#[allow(non_upper_case_globals)]
unsafe fn changes(file: usize, details: usize, class: FILE_INFORMATION_CLASS) {
    let event = match class {
        FileRenameInformation | FileRenameInformationEx => Event::Replace,
        FileLinkInformation | FileLinkInformationEx => Event::Link,
        _ => return,
    };
    report::send_with(|| {
        let details = details as *const FILE_RENAME_INFORMATION;
        // SAFETY: these classes all have this structure, whose name runs on past its end.
        let (folder, name) = unsafe {
            let (start, bytes) = (&raw const (*details).FileName, (*details).FileNameLength);
            ((*details).RootDirectory, std::slice::from_raw_parts(start.cast(), bytes as usize / 2))
        };
        let backslash = u16::from(b'\\');
        if !folder.is_null() || name.contains(&backslash) {
            return Some((event, names::under(folder, name)?));
        }
        // A bare name stays in the file's own folder.
        let mut path = names::under(file as HANDLE, &[])?;
        path.truncate(path.iter().rposition(|&unit| unit == backslash).map_or(0, |at| at + 1));
        Some((event, [&path, name].concat()))
    });
}

fn reads(file: usize) {
    if report::is_clients_input(file as HANDLE) {
        report::send(Event::Input, 0, &[]);
    }
}

/// Returns whether the caller wanted the thread to run.
fn suspend(flags: &mut usize) -> bool {
    std::mem::replace(flags, *flags | THREAD_IS_SUSPENDED) & THREAD_IS_SUSPENDED == 0
}

unsafe fn started(result: usize, process: usize, thread: usize, resumes: bool) {
    if (result as i32) < 0 {
        return;
    }
    // SAFETY: the call has written both handles.
    unsafe {
        let (process, thread) = (*(process as *const HANDLE), *(thread as *const HANDLE));
        let ids = u64::from(GetProcessId(process)) << 32 | u64::from(GetThreadId(thread));
        report::send(Event::Child, ids, &[]);
        if resumes {
            ResumeThread(thread);
        }
    }
}

unsafe fn spells(path: usize) {
    // SAFETY: it is an argument of the call.
    report::note_spelling(&unsafe { names::terminated(path as _) });
}
