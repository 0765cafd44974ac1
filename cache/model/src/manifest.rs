//! The stored form of a compile. It is free of the caller's folders wherever the result is.

use crate::digest::Digest;
use crate::file::{AccessKind, FileKind};
use crate::path::FilePath;
use crate::run::OutputFile;
use bytes::Bytes;

/// Everything that one compile saw. If all of it still holds, so does the result.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ManifestEntry {
    /// In the order of their first occurrence.
    pub steps: Vec<Step>,
    /// If the result holds the caller's paths, this is their digest.
    pub bound_to: Option<Digest>,
    /// If the toolchain looked for files of its own, this is a digest of where it is installed.
    pub installation: Option<Digest>,
    /// Who else had a hand in the result, through a cutoff. A purge of theirs voids it too.
    pub contributors: Vec<Contributor>,
}

/// The producer of a remainder that a result was built on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contributor {
    /// As in [`crate::Entry`].
    pub producer: String,
    /// When the remainder was stored, by the farm's clock, since 1970.
    pub created_micros: u64,
}

/// One observation, with its path relative to an anchor of the command line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// How the path was accessed.
    pub access: AccessKind,
    /// The anchor with which the path starts, counted from 1, or 0 for none.
    pub anchor: u32,
    /// The rest of the path.
    pub name: FilePath,
    /// What was there.
    pub kind: FileKind,
    /// As in [`crate::FileState`].
    pub digest: Option<Digest>,
    /// The first step that met the same file, counted from 1, or 0 if none came before.
    pub same_file_as: u32,
}

/// A successful compile, as it is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredResult {
    /// The outputs that are the same for every caller.
    pub files: Vec<OutputFile>,
    /// The outputs that are depfiles. They are written from the manifest entry for each caller.
    pub depfiles: Vec<u32>,
    /// What the compiler printed on standard output.
    pub stdout: Vec<Piece>,
    /// What the compiler printed on standard error.
    pub stderr: Vec<Piece>,
}

/// A piece of a text in which each caller's own paths are filled in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Piece {
    /// Printed as it stands.
    pub text: Bytes,
    /// The caller's anchor that follows the text, counted from 1, or 0 for none.
    pub anchor: u32,
}
