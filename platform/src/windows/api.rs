//! The conventions of Windows' calls: their errors, their handles and their text.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};
use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_INFO_BY_HANDLE_CLASS, FILE_READ_ATTRIBUTES,
    GetFileInformationByHandleEx, GetVolumeInformationByHandleW,
};
use windows_sys::Win32::System::IO::DeviceIoControl;
use windows_sys::Win32::System::Ioctl::FSCTL_SET_SPARSE;

/// Takes the result of a call that gives 0 on failure.
pub fn check(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn is_code(error: &io::Error, codes: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&(code as u32)))
}

/// # Safety
/// A call has just returned `handle`, and nothing else closes it.
pub unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the caller gives it away.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// UTF-16, with a closing zero.
pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// Opens a file or a folder with rights that leave its content alone, so it is in nobody's way.
pub fn open_with(path: &Path, rights: u32, flags: u32) -> io::Result<File> {
    File::options().access_mode(rights).custom_flags(FILE_FLAG_BACKUP_SEMANTICS | flags).open(path)
}

pub fn open_to_examine(path: &Path) -> io::Result<File> {
    open_with(path, FILE_READ_ATTRIBUTES, 0)
}

/// # Safety
/// `T` is the structure of that class.
pub unsafe fn information<T>(file: &File, class: FILE_INFO_BY_HANDLE_CLASS) -> io::Result<T> {
    let (mut found, size) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as u32);
    let place = found.as_mut_ptr().cast();
    // SAFETY: the call writes at most `size` bytes, and all these structures are plain numbers.
    unsafe {
        check(GetFileInformationByHandleEx(file.as_raw_handle(), class, place, size))?;
        Ok(found.assume_init())
    }
}

/// The name and the flags of the file system that holds a file.
pub fn file_system(file: &File) -> io::Result<(String, u32)> {
    let (mut name, mut flags, none) = ([0; 32], 0, null_mut());
    let (handle, place) = (file.as_raw_handle(), name.as_mut_ptr());
    // SAFETY: the name has room for 32 units, and the other answers may be left out.
    check(unsafe {
        GetVolumeInformationByHandleW(handle, null_mut(), 0, none, none, &mut flags, place, 32)
    })?;
    Ok((String::from_utf16_lossy(&name).trim_end_matches('\0').into(), flags))
}

/// Sends the file system a request that takes no input.
pub fn control(file: &File, request: u32, answer: &mut [u64]) -> io::Result<()> {
    let (handle, size, mut written) = (file.as_raw_handle(), size_of_val(answer) as u32, 0);
    let place = if answer.is_empty() { null_mut() } else { answer.as_mut_ptr().cast() };
    // SAFETY: the call writes at most `size` bytes, and has ended when it returns.
    check(unsafe {
        DeviceIoControl(handle, request, null(), 0, place, size, &mut written, null_mut())
    })
}

/// Lets the unwritten parts of a file take no room, where the file system can.
pub fn make_sparse(file: &File) {
    let _ = control(file, FSCTL_SET_SPARSE, &mut []);
}
