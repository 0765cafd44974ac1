//! The paths behind the kernel's structures and handles.

use crate::channel::MAX_PATH_UNITS;
use std::ptr::null_mut;
use windows_sys::Wdk::Foundation::OBJECT_ATTRIBUTES;
use windows_sys::Win32::Foundation::{HANDLE, UNICODE_STRING};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_TYPE_DISK, GetFileType, GetFinalPathNameByHandleW,
};
use windows_sys::Win32::System::LibraryLoader::GetModuleFileNameW;
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

/// # Safety
/// `text` is null or valid.
pub unsafe fn counted<'a>(text: *const UNICODE_STRING) -> &'a [u16] {
    // SAFETY: such a text has `Length` bytes.
    unsafe {
        match text.as_ref().filter(|text| !text.Buffer.is_null()) {
            Some(text) => std::slice::from_raw_parts(text.Buffer, usize::from(text.Length) / 2),
            None => &[],
        }
    }
}

/// # Safety
/// `text` is null or ends with a zero.
pub unsafe fn terminated(text: *const u16) -> Vec<u16> {
    if text.is_null() {
        return Vec::new();
    }
    // SAFETY: nothing is read past the zero.
    (0..).map(|at| unsafe { *text.add(at) }).take_while(|&unit| unit != 0).collect()
}

/// `fill` gets the room for a path, and gives its length. The path is empty if that fails.
fn filled(fill: impl FnOnce(*mut u16, u32) -> u32) -> Vec<u16> {
    let mut path = vec![0; MAX_PATH_UNITS];
    let length = fill(path.as_mut_ptr(), MAX_PATH_UNITS as u32) as usize;
    path.truncate(if length < MAX_PATH_UNITS { length } else { 0 });
    path
}

/// The path of `name` in an open folder, or by itself. `None` if that is a pipe or a console.
pub fn under(folder: HANDLE, name: &[u16]) -> Option<Vec<u16>> {
    if folder.is_null() {
        return Some(name.to_vec());
    }
    // SAFETY: both calls take any handle, and the room is as large as it is said to be.
    let mut path = unsafe {
        if GetFileType(folder) != FILE_TYPE_DISK {
            return None;
        }
        filled(|room, units| GetFinalPathNameByHandleW(folder, room, units, 0))
    };
    if !path.is_empty() && !name.is_empty() {
        path.extend((!path.ends_with(&[b'\\'.into()])).then_some(u16::from(b'\\')));
        path.extend(name);
    }
    Some(path)
}

/// # Safety
/// `object` is null or valid.
pub unsafe fn of_object(object: *const OBJECT_ATTRIBUTES) -> Option<Vec<u16>> {
    // SAFETY: a valid object has a valid name.
    unsafe { under(object.as_ref()?.RootDirectory, counted((*object).ObjectName)) }
}

/// The program and the libraries that were loaded before any hook.
pub fn of_modules() -> Vec<Vec<u16>> {
    let (mut modules, mut bytes) = ([null_mut(); 1024], 0);
    let room = size_of_val(&modules) as u32;
    // SAFETY: each room is as large as it is said to be.
    unsafe {
        K32EnumProcessModules(GetCurrentProcess(), modules.as_mut_ptr(), room, &mut bytes);
        let loaded = modules.iter().take_while(|module| !module.is_null());
        loaded.map(|&it| filled(|room, units| GetModuleFileNameW(it, room, units))).collect()
    }
}
