//! What the daemon notes of each miss, for `shadercache explain`. It never leaves the machine.

use crate::digest::Digest;

/// One miss, or one command that ran uncached.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Miss {
    /// When it happened, since 1970.
    pub seconds: u64,
    /// The compiler's name.
    pub compiler: String,
    /// The caller's working folder.
    pub working_folder: String,
    /// Absolute. For a command that was not understood, every word that may be a path is a source.
    pub sources: Vec<String>,
    /// Absolute.
    pub outputs: Vec<String>,
    /// Absent for a command that ran uncached.
    pub manifest_key: Option<Digest>,
    /// What the manifest key was made of.
    pub ingredients: Vec<Ingredient>,
    /// The causes that were known at once, such as a changed header. Each is a sentence.
    pub causes: Vec<String>,
    /// Why the result was not stored. It is empty if it was.
    pub not_stored: String,
    /// The time that was saved, if the compile was cut off.
    pub cutoff_micros: Option<u64>,
}

/// One part of a manifest key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ingredient {
    /// What kind of part it is.
    pub sort: Sort,
    /// A path, an option or a variable's name.
    pub name: String,
    /// The start of a digest of its content. A variable's value may be a secret.
    pub content: u64,
}

/// The kinds of [`Ingredient`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    /// A source of the command line.
    Source,
    /// A flag with its values.
    Option,
    /// A file of the toolchain.
    Part,
    /// An environment variable.
    Variable,
}
