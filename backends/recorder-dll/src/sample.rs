//! Makes each access of [`crate::channel::SAMPLE`] by the usual Win32 or C call, in the working folder.

use crate::channel::Role;
use std::ffi::{c_char, c_int, c_void};
use std::fs::{self, File};
use std::process::Command;
use windows_sys::Win32::Storage::FileSystem::{
    FindFirstFileW, GetFileAttributesExW, GetFileAttributesW, GetFileExInfoStandard,
};
use windows_sys::Win32::System::LibraryLoader::LoadLibraryW;
use windows_sys::w;

unsafe extern "C" {
    fn fopen(path: *const c_char, mode: *const c_char) -> *mut c_void;
    fn _stat64(path: *const c_char, found: *mut c_void) -> c_int;
}

/// Runs in place of the program's `main`. Only the folder `listed` exists beforehand.
pub unsafe extern "system" fn run(role: usize) {
    if role == Role::ChildOfSample as usize {
        let _ = File::open("read-by-child");
        std::process::exit(0);
    }
    let mut answer = [0u64; 128];
    let answer = answer.as_mut_ptr();
    // SAFETY: every text ends with a zero, and each answer fits.
    unsafe {
        fopen(c"read-by-c".as_ptr(), c"rb".as_ptr());
        GetFileAttributesW(w!("attributes"));
        GetFileAttributesExW(w!("more-attributes"), GetFileExInfoStandard, answer.cast());
        _stat64(c"stat".as_ptr(), answer.cast());
        FindFirstFileW(w!("found"), answer.cast());
        LoadLibraryW(w!(".\\library.dll"));
    }
    let _ = File::open("read");
    let _ = fs::read_dir("listed");
    let _ = fs::write("written", "").and_then(|()| fs::rename("written", "renamed"));
    let _ = fs::create_dir("made");
    let _ = std::env::current_exe().and_then(|own| Command::new(own).arg("--version").status());
    std::process::exit(0);
}
