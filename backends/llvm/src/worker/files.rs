//! Files by way of C's streams: that is where the daemon hands a resident job its inputs.
#![allow(unsafe_code)]

use anyhow::{Context, Result};
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;

fn with_file<T>(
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

pub fn read(path: &str) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    // Without `take`, the size is asked for with `statx`, which a resident job may not call.
    let read = with_file(path, c"rb", |file| file.take(u64::MAX).read_to_end(&mut content));
    read.with_context(|| format!("cannot read {path}"))?;
    Ok(content)
}

pub fn write(path: &str, content: &[u8]) -> Result<()> {
    let written = with_file(path, c"wb", |mut file| file.write_all(content));
    written.with_context(|| format!("cannot write {path}"))
}
