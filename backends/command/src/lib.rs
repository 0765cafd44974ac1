//! What each compiler's command line means. Nothing here touches a file or starts a program.
//!
//! A [`Compiler`] turns arguments into an [`Invocation`] with the help of a table of [`flags`].
//! With the caller's folder and toolchain that makes a [`Job`], which has a first digest. A job
//! records a compile as a trace and a result that are free of the caller's folders. A [`TraceSet`]
//! finds the trace that holds for a later caller, whose job then renders the result.

pub mod compilers;
pub mod explain;
pub mod flags;
mod hash_order;
mod invocation;
mod job;
mod nesting;
pub mod occ;
mod place;
pub mod reach;
mod record;
mod replay;
mod roots;

pub use compilers::Compiler;
pub use hash_order::libstdcxx_hash;
pub use invocation::{Binding, Invocation, Output, OutputKind, Uncacheable, Word};
pub use job::{CLOCK_MACROS, Job, Mentions};
pub use nesting::Nesting;
pub use record::NotStored;
pub use replay::{Replay, TraceSet};
pub use roots::{file_name, holds, is_library, resolved};
