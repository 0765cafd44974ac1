//! libdxcompiler's `IDxcCompiler3`, and the `IDxcCompiler` that older programs use.
//!
//! The program gets a compiler of ours around the real one. Every other class is the library's own.

mod blob;
mod call;
mod com;
mod compiler;
mod includes;
mod result;

pub use call::KIND;
pub use com::{Guid, Status};
pub use compiler::create;
