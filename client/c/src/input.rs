//! Reads what a caller's pointers lead to.

use crate::reply::{Refusal, invalid};
use bytes::Bytes;
use shadercache_platform::as_path;
use std::ffi::{CStr, c_char};
use std::path::PathBuf;

/// No setting allows a larger input, so a larger size is a mistake and must not be read.
const MAX_INPUT_BYTES: usize = 1 << 30;

pub unsafe fn copy(data: *const u8, size: usize) -> Result<Bytes, Refusal> {
    match size {
        0 => Ok(Bytes::new()),
        _ if data.is_null() => Err(invalid("a pointer is NULL, but its size is not 0")),
        MAX_INPUT_BYTES.. => Err(invalid("a size is 1 GiB or more")),
        // SAFETY: the caller's promise.
        _ => Ok(Bytes::copy_from_slice(unsafe { std::slice::from_raw_parts(data, size) })),
    }
}

pub unsafe fn text<'a>(text: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}

pub unsafe fn path(path: *const c_char) -> Option<PathBuf> {
    // SAFETY: the caller's promise.
    unsafe { text(path) }.map(|path| as_path(path).into())
}

/// The texts of a list that ends with NULL.
pub unsafe fn texts<'a>(list: *const *const c_char) -> impl Iterator<Item = &'a [u8]> {
    // SAFETY: the caller's promise.
    (0..).map_while(move |at| (!list.is_null()).then(|| unsafe { text(*list.add(at)) })?)
}

/// A structure that starts with its size. That of a newer header is taken if its further fields are
/// all zero, which is what they mean when they are not set.
pub unsafe fn sized<'a, T>(given: *const T, name: &str) -> Result<&'a T, Refusal> {
    const MAX_STRUCT_BYTES: usize = 4096;
    // SAFETY: the caller's promise.
    let size = unsafe { given.cast::<usize>().as_ref() };
    let &size = size.ok_or_else(|| invalid(&format!("{name}: the pointer is NULL")))?;
    if !(size_of::<T>()..MAX_STRUCT_BYTES).contains(&size) {
        return Err(invalid(&format!("{name}: struct_size is not the structure's size")));
    }
    // SAFETY: the structure has `size` bytes, and these lie past our own fields.
    let further =
        unsafe { std::slice::from_raw_parts(given.add(1).cast::<u8>(), size - size_of::<T>()) };
    if further.iter().any(|&byte| byte != 0) {
        return Err(invalid(&format!("{name}: a field is set that this library does not have")));
    }
    // SAFETY: it is large enough.
    Ok(unsafe { &*given })
}
