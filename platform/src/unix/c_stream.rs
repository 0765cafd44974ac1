//! Files that are opened as C's streams, which a preloaded library can answer for.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;

/// `mode` is that of `fopen`.
pub fn with_file<T>(
    path: &str,
    mode: &CStr,
    work: impl FnOnce(&File) -> io::Result<T>,
) -> io::Result<T> {
    let path = CString::new(path)?;
    // SAFETY: both strings end with a zero. The file only borrows the descriptor of the stream,
    // whose own buffer is never used.
    unsafe {
        let stream = libc::fopen(path.as_ptr(), mode.as_ptr());
        if stream.is_null() {
            return Err(io::Error::last_os_error());
        }
        let result = work(&ManuallyDrop::new(File::from_raw_fd(libc::fileno(stream))));
        libc::fclose(stream);
        result
    }
}
