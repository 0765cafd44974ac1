//! occ's command line.
//!
//! Arguments go from raw to resolved in two steps. [`Args`] is what the user typed. A [`Request`]
//! is one compile for one target, with defaults filled in and all that has no effect removed. It
//! travels to the daemon as normalised arguments, so equal spellings share a key.

mod args;
mod kernel_options;
mod language;
mod request;
mod resolve;
mod shader_options;
mod switch;
mod target;
#[cfg(test)]
mod tests;
mod translator_options;

pub use args::{Args, Backend, Emulation, Goal};
pub use kernel_options::{DebugInfo, KernelOptions, split_build_string};
pub use language::Language;
pub use request::{Product, Request};
pub use resolve::Resolved;
pub use switch::{Switch, Switches};
pub use target::{Architecture, Device, Family, Platform, Sm, Target, Tier, Version};
pub use translator_options::TranslatorOptions;

use bstr::BString;
use shadercache_model::{Compiler, Uncacheable};

/// Stands for the pipelines wherever a request is keyed, traced and relocated as a compiler's is.
pub static PIPELINES: Compiler = Compiler {
    names: &["shadercache"],
    parse: |args| {
        let request =
            Request::from_args(args).map_err(|_| Uncacheable::TooHard("a malformed request"));
        Ok(request?.invocation())
    },
    ..Compiler::CAUTIOUS
};

/// A command line that cannot be carried out. Its text is one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Not a failure: the text that `--help` or `--version` asked for.
    #[error("{0}")]
    Shown(String),
    #[error("{0}")]
    Syntax(String),
    #[error("no source: name it with --src FILE")]
    NoSource,
    #[error("cannot tell the language of {0} from its extension: name it with --lang")]
    UnknownLanguage(BString),
    #[error(
        "{0} is in libfloor's C++ dialect, which needs libfloor's patched clang: cache a real occ \
         with `shadercache /path/to/occ ARGS`, or name another language with --lang"
    )]
    Libfloor(BString),
    #[error("{language} cannot be compiled for {target}; its targets are {possible}")]
    NoRoute { language: Language, target: Family, possible: String },
    #[error("invalid value '{value}' for {flag}: expected {expected}")]
    Value { flag: &'static str, value: String, expected: String },
    #[error("unknown option {option} for {language}")]
    UnknownOption { option: BString, language: Language },
    #[error("{0} lacks its value")]
    MissingValue(BString),
    #[error("{0}")]
    Conflict(&'static str),
}

impl Error {
    fn value(flag: &'static str, value: impl ToString, expected: impl Into<String>) -> Self {
        Self::Value { flag, value: value.to_string(), expected: expected.into() }
    }
}
