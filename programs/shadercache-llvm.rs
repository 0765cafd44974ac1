//! Rust's usual start-up opens files and polls descriptors, which a resident job may not do.
#![no_main]
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

#[unsafe(no_mangle)]
unsafe extern "C" fn main(count: c_int, words: *const *const c_char) -> c_int {
    // SAFETY: the C runtime passes `count` strings that end with a zero.
    let word = |index| unsafe { CStr::from_ptr(*words.offset(index)) };
    let args = (0..count as isize).map(|index| OsStr::from_bytes(word(index).to_bytes()).into());
    shadercache_llvm_worker::run(args.collect())
}
