//! Reads arrays and strings that C code owns.
#![allow(unsafe_code)]

/// # Safety
/// `start` is null, or leads to `length` items that stay as they are during `'a`.
pub unsafe fn counted<'a, T>(start: *const T, length: usize) -> &'a [T] {
    if start.is_null() {
        return &[];
    }
    // SAFETY: the caller says so.
    unsafe { std::slice::from_raw_parts(start, length) }
}

/// A string of any width without its zero, or `None` for null.
///
/// # Safety
/// As for [`counted`], up to a zero.
pub unsafe fn terminated<'a, T: Default + PartialEq>(start: *const T) -> Option<&'a [T]> {
    if start.is_null() {
        return None;
    }
    // SAFETY: nothing after the zero is read.
    unsafe { Some(counted(start, (0..).take_while(|&at| *start.add(at) != T::default()).count())) }
}
