//! What can be wrong with a command line.

use super::language::{Family, Language};
use bstr::BString;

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
    pub(super) fn value(
        flag: &'static str,
        value: impl ToString,
        expected: impl Into<String>,
    ) -> Self {
        Self::Value { flag, value: value.to_string(), expected: expected.into() }
    }
}
