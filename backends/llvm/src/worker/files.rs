//! Files by way of C's streams: that is where the daemon hands a resident job its inputs.
#![allow(unsafe_code)]

use anyhow::{Context, Result};
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::FromRawFd;

fn open(path: &str, mode: &CStr) -> io::Result<File> {
    let path = CString::new(path)?;
    // SAFETY: both strings end with a zero. The stream is not used again, so the file is the only
    // owner of its descriptor.
    unsafe {
        let stream = libc::fopen(path.as_ptr(), mode.as_ptr());
        if stream.is_null() {
            return Err(io::Error::last_os_error());
        }
        Ok(File::from_raw_fd(libc::fileno(stream)))
    }
}

pub fn read(path: &str) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    // `take` keeps the standard library from asking for the size with `statx`, which a resident job may not call.
    let read = open(path, c"rb").and_then(|file| file.take(u64::MAX).read_to_end(&mut content));
    read.with_context(|| format!("cannot read {path}"))?;
    Ok(content)
}

pub fn write(path: &str, content: &[u8]) -> Result<()> {
    let written = open(path, c"wb").and_then(|mut file| file.write_all(content));
    written.with_context(|| format!("cannot write {path}"))
}
