//! Memory that crosses between the program and us.

use std::cell::UnsafeCell;

/// A copy of a result for the program, which may read it as words or as a string, and write to it.
pub struct Buffer {
    words: Box<[UnsafeCell<u64>]>,
    pub length: usize,
}

// SAFETY: only the program touches the words, under the rules of the real library's results.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn new(content: &[u8]) -> Self {
        let (whole, rest) = content.as_chunks();
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        let words =
            whole.iter().chain([&last, &[0; 8]]).map(|&word| u64::from_ne_bytes(word).into());
        Self { words: words.collect(), length: content.len() }
    }

    pub fn start(&self) -> *mut u8 {
        UnsafeCell::raw_get(self.words.as_ptr()).cast()
    }
}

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
