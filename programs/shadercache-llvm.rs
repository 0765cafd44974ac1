//! Rust's usual start-up opens files and polls descriptors, which a worker's job may not do.
#![no_main]
#![allow(unsafe_code)]

use shadercache_platform::as_path;
use std::ffi::{CStr, c_char, c_int};

#[unsafe(no_mangle)]
unsafe extern "C" fn main(count: c_int, words: *const *const c_char) -> c_int {
    // SAFETY: the C runtime passes `count` strings that end with a zero.
    let word = |index| unsafe { CStr::from_ptr(*words.offset(index)) };
    let args = (0..count as isize).map(|index| as_path(word(index).to_bytes()).into());
    shadercache_llvm_worker::run(args.collect())
}
