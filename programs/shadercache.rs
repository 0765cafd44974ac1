//! The thin client.
//!
//! It has C's `main`, because Rust's own start reads `/proc/self/maps` to guard the stack, which is
//! a tenth of a hit.
#![no_main]
#![allow(unsafe_code)]

#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    std::process::exit(shadercache_client::cli::main(std::env::args_os().collect()).into())
}
