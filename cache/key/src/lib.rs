//! Keys, and the manifests under them. Nothing here touches a file or starts a program.
//!
//! A [`Job`] is one compile as one caller spelled it. What is known before the compiler runs gives
//! its *manifest key*. A job records a compile as a manifest entry and a result that are free of the
//! caller's folders. A [`Manifest`] finds the entry that holds for a later caller, whose job then
//! renders the result with its own paths.
//!
//! ```
//! use shadercache_key::KeyBuilder;
//!
//! let key = |first, second| KeyBuilder::new("example").field(first).field(second).finish();
//! assert_ne!(key("ab", "c"), key("a", "bc"));
//! ```

#![warn(missing_docs)]

mod builder;
mod callback;
pub mod explain;
mod job;
mod observed;
mod place;
pub mod reach;
mod record;
mod replay;
mod roots;
pub mod runtime;
mod search;
#[cfg(test)]
mod tests;
mod windows;

pub use builder::{KEY_SCHEME, KeyBuilder, KeyPrefix};
pub use callback::IncludeCall;
pub use job::{CLOCK_MACROS, Job, Mentions};
pub use replay::{Manifest, Replay};
pub use shadercache_model::Digest;
