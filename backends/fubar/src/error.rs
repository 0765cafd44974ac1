//! What can be wrong with an archive, or with the JSON files that describe one.

use thiserror::Error;

#[derive(Debug, Error, PartialEq, Eq)]
pub enum FormatError {
    #[error("it does not start with `{0}`")]
    Magic(&'static str),
    #[error("format version {0} is not supported; 4 to 7 are")]
    Version(u32),
    #[error("it is cut short in {0}")]
    Truncated(&'static str),
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
    #[error("entry {index}: {cause}")]
    InEntry { index: usize, cause: Box<FormatError> },
    #[error("its body of {size} bytes is past the limit of {limit}")]
    TooLarge { size: u64, limit: u64 },
    #[error("`{0}` is too large for the format")]
    TooWide(&'static str),
    #[error("format version {version} has no `{what}`")]
    NotInVersion { what: &'static str, version: u32 },
    #[error("the target has an unknown `{0}`")]
    UnknownTarget(&'static str),
    #[error("the function name {0:?} holds a NUL")]
    NulInName(String),
}

#[derive(Debug, Error)]
pub enum JsonError {
    #[error("it is not UTF-8 text: {0}")]
    Encoding(#[from] std::str::Utf8Error),
    #[error("a comment is not closed, or a `/` starts none")]
    Comment,
    #[error(transparent)]
    Syntax(#[from] serde_json::Error),
    #[error("the list of targets is empty")]
    NoTargets,
    /// `number` counts from 1.
    #[error("target {number}: {problem}")]
    Target { number: usize, problem: TargetError },
}

/// What is wrong with one object of a targets file.
#[derive(Debug, Error)]
pub enum TargetError {
    #[error("the key `{0}` is missing")]
    MissingKey(&'static str),
    #[error("`{key}` is {found}, but must be {expected}")]
    Value { key: &'static str, found: String, expected: String },
    #[error("`ptx` must be at least 8.0")]
    OldPtx,
    #[error("this vendor's devices have no `simd_width` of {0}")]
    SimdWidth(u8),
    #[error(transparent)]
    Format(#[from] FormatError),
}
