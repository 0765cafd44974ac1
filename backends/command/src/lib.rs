//! What each compiler's command line means. Nothing here touches a file or starts a program.
//!
//! A [`Compiler`] turns arguments into an [`Invocation`] with the help of a table of [`flags`].

pub mod compilers;
pub mod flags;
mod invocation;
pub mod occ;

pub use compilers::Compiler;
pub use invocation::{Binding, Invocation, Output, OutputKind, Uncacheable, Word};
