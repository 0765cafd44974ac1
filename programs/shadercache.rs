//! The thin client.
//!
//! It has C's `main`. Rust's own start reads `/proc/self/maps` to guard the stack, which is a
//! tenth of a hit; what else it does is done here.
#![no_main]
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

#[unsafe(no_mangle)]
extern "C" fn main(count: c_int, words: *const *const c_char) -> c_int {
    // SAFETY: the C library passes `count` strings. The other calls take numbers and a constant.
    let args = unsafe {
        // A closed standard stream must not come to mean the daemon's socket.
        for stream in 0..3 {
            if libc::fcntl(stream, libc::F_GETFD) < 0 {
                libc::open(c"/dev/null".as_ptr(), libc::O_RDWR);
            }
        }
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        let words = std::slice::from_raw_parts(words, count as usize).iter();
        words.map(|&word| OsStr::from_bytes(CStr::from_ptr(word).to_bytes()).into()).collect()
    };
    std::process::exit(shadercache_client::cli::main(args).into())
}
