//! End-to-end tests: the real programs and the real compilers. `scripts/test` installs those.
#![allow(clippy::unwrap_used, clippy::print_stderr)]

mod daemon;
mod fuzz;
mod glslc;
mod launcher;
mod limits;
mod resident;
mod store;
mod support;
mod survival;
