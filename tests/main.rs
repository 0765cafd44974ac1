//! End-to-end tests: the real programs and the real compilers. `scripts/test` installs those.
#![allow(clippy::unwrap_used, clippy::print_stderr)]

mod daemon;
mod glslc;
mod launcher;
mod resident;
mod support;
