//! The thin client.
//!
//! It has C's `main`, because Rust's own start reads `/proc/self/maps` to guard the stack, which is
//! a tenth of a hit.
#![no_main]
#![allow(unsafe_code)]

#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    let args = std::env::args_os().collect();
    std::process::exit(shadercache_client::cli::main(args, hook_library()).into())
}

#[cfg(has_hook)]
fn hook_library() -> &'static [u8] {
    unsafe extern "C" {
        static HOOK_START: [u8; 0];
        static HOOK_END: [u8; 0];
    }
    let (start, end) = (&raw const HOOK_START, &raw const HOOK_END);
    // SAFETY: `build.rs` puts the library between the two, in memory that cannot be written.
    unsafe { std::slice::from_raw_parts(start.cast(), end as usize - start as usize) }
}

#[cfg(not(has_hook))]
fn hook_library() -> &'static [u8] {
    &[]
}
