//! The programs on Windows, with the bare compiler as the oracle. `scripts/test-windows` runs these
//! under Wine. `TEST_PROGRAMS` is the folder of the programs, and `TEST_COMPILERS` the one that
//! `scripts/setup-windows` fills.
#![cfg(windows)]
#![allow(clippy::unwrap_used)]

mod compilers;
mod daemon;
mod exec;
mod hook;
mod paths;
mod project;
