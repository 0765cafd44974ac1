//! The library that `shadercache hook` preloads into a program. On Windows it stands in for
//! `dxcompiler.dll`.
//!
//! `exports` takes the place of libshaderc's and libdxcompiler's functions, and finds the real
//! ones. `shaderc` and `dxc` turn a compile into a call of the client, and a stored result into
//! what the library would return.
//!
//! Nothing runs before the program's first call. The functions and objects here have the contracts
//! of `shaderc.h` and `dxcapi.h`, on which their `unsafe` blocks rely.
#![cfg(any(windows, all(target_os = "linux", target_env = "gnu", target_arch = "x86_64")))]
#![allow(unsafe_code)]

mod buffer;
mod dxc;
mod exports;
mod library;
#[cfg(not(windows))]
mod shaderc;
