//! Memory that we hand to the program.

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
