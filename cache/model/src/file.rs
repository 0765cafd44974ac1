//! File queries and their answers. Everything that a compile depends on is a list of these.

use crate::digest::Digest;
use crate::path::FilePath;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// A way of accessing a path. The numbers are part of toolchains' digests.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum AccessKind {
    /// What is there, following links, and the content if it is a regular file.
    #[default]
    Content = 0,
    /// What is there, following links.
    Kind = 1,
    /// What is there, and the target if it is a link.
    Link = 2,
    /// The names in a folder.
    Listing = 3,
    /// What is there, and whether the caller may execute it.
    Executable = 4,
    /// Gives [`FileKind::Link`] if a folder above the path is a link, and else [`FileKind::Folder`].
    Unlinked = 5,
    /// What is there, following links, with its mode, its owners and the time of its last write.
    Attributes = 6,
}

/// What is at a path. The numbers are part of toolchains' digests.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum FileKind {
    /// Nothing.
    #[default]
    Absent = 0,
    /// A regular file.
    File = 1,
    /// A directory.
    Folder = 2,
    /// A symbolic link.
    Link = 3,
    /// A regular file that the caller may execute.
    Executable = 4,
    /// A device, a pipe, or something that cannot be read. It matches no manifest entry.
    Other = 5,
}

/// One access to a path, spelled as the compiler would spell it for this caller.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FileQuery {
    /// How the path is accessed.
    pub access: AccessKind,
    /// A relative path starts at the caller's working folder.
    pub path: FilePath,
}

impl FileQuery {
    /// Copies the path.
    pub fn new(access: AccessKind, path: impl AsRef<[u8]>) -> Self {
        Self { access, path: FilePath::new(path) }
    }
}

/// The answer to a [`FileQuery`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileState {
    /// What is there.
    pub kind: FileKind,
    /// The digest of the content, the link's target or the listing, if the query asked for it.
    pub digest: Option<Digest>,
    /// Equal for two names of one file, as `#pragma once` can tell. It is zero for other kinds.
    pub identity: u64,
}

impl FileState {
    /// A state without a digest.
    pub fn of(kind: FileKind) -> Self {
        Self { kind, ..Self::default() }
    }

    /// A state with a digest.
    pub fn with_digest(kind: FileKind, digest: Digest) -> Self {
        Self { kind, digest: Some(digest), identity: 0 }
    }

    /// The digest as it enters a key, where a missing one is an empty field.
    pub fn digest_bytes(&self) -> &[u8] {
        self.digest.as_ref().map_or(&[], Digest::as_ref)
    }
}

/// A query that a compiler made, with what it found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observation {
    /// What it asked.
    pub query: FileQuery,
    /// What it found.
    pub state: FileState,
}

/// The answer to a query, together with the file's bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SuppliedFile {
    /// What was asked.
    pub query: FileQuery,
    /// What is there.
    pub state: FileState,
    /// Empty unless the query is for the content of a regular file.
    pub content: Bytes,
}
