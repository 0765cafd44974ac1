//! The functions of `include/shadercache.h`, over the Rust client.
//!
//! # Safety
//!
//! For every function, each pointer is NULL or valid as the header describes it.

#![allow(unsafe_code, clippy::missing_safety_doc)]

mod client;
mod compile;
mod harness;
mod input;
mod reply;
mod request;
mod result;
