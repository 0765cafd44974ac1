//! occ's command line.
//!
//! Arguments go from raw to resolved in two steps. [`Args`] is what the user typed. A [`Request`]
//! is one compile for one target, with defaults filled in and all that has no effect removed. Its
//! normalised arguments are what is keyed, so equal spellings share a key. A client's own daemon
//! gets the request itself. A farm gets the arguments, and checks them as it would a user's.

mod args;
mod batch;
mod error;
mod kernel_options;
mod language;
mod nvrtc_options;
mod request;
mod resolve;
mod shader_options;
mod switch;
mod target;
#[cfg(test)]
mod tests;
mod translator_options;

pub use args::{Args, Backend, Emulation, Goal};
pub use batch::BATCH_SYNTAX;
pub use error::Error;
pub use kernel_options::{DebugInfo, KernelOptions, split_build_string};
pub use language::{Family, Language};
pub use request::{Product, Request};
pub use resolve::Resolved;
pub use switch::{Switch, Switches};
pub use target::{Architecture, Device, Platform, Sm, Target, Tier, Version};
pub use translator_options::TranslatorOptions;

use shadercache_model::Compiler;

/// Stands for the pipelines wherever a request is keyed, recorded and relocated as a compiler's is.
pub static PIPELINES: Compiler = Compiler { names: &["shadercache"], ..Compiler::CAUTIOUS };
