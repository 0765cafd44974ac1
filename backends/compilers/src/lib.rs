//! What each compiler's command line means. Nothing here touches a file or starts a program.
//!
//! Each known compiler has one file under [`compilers`], which turns arguments into an invocation
//! with the help of a table of [`flags`]. [`occ`] reads the command line of our own back ends.

pub mod compilers;
mod directives;
pub mod flags;
mod hash_order;
mod help;
pub mod makefile;
mod nesting;
pub mod occ;
mod search_list;
mod shadermake;

pub use compilers::{batch_syntax, named, requested};
pub use hash_order::libstdcxx_hash;
pub use help::unknown_flags;
pub use nesting::Nesting;
