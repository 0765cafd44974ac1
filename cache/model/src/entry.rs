//! The unit that tiers hold: a key, what has to hold for a hit, and the digest of a result.

use crate::digest::Digest;
use bytes::Bytes;
use std::time::SystemTime;

/// What an entry is for. Keys differ between kinds; the kind is for listing and counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EntryKind {
    /// A compile of the launcher, of occ's command line or of a harness.
    Compiled,
    /// One stage of a pipeline.
    Stage,
    /// A value that a caller put under a key of its own.
    Caller,
    /// A chunk of the Vulkan CTS's cache file.
    Cts,
    /// What is left of a compile after the compiler's first part.
    Cutoff,
}

impl EntryKind {
    /// Whether it serves a part of a request, and so counts as neither a request nor an entry.
    pub fn is_part(self) -> bool {
        matches!(self, Self::Stage | Self::Cutoff)
    }
}

/// One stored result, without its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The manifest key, within its namespace.
    pub key: Digest,
    /// The digest of [`Self::manifest`], which tells the entries under one key apart.
    pub id: Digest,
    /// What it is for.
    pub kind: EntryKind,
    /// An encoded [`crate::ManifestEntry`]. It is empty where the key alone decides.
    pub manifest: Bytes,
    /// The digest of the result.
    pub result: Digest,
    /// Who made it: `local`, or `NAME@HOST` of a token.
    pub producer: String,
    /// A name for people, such as the source's. A zero byte and the options may follow it.
    pub label: String,
    /// How long its compile took.
    pub compile_micros: u64,
    /// When it was stored, by the farm's clock if it came from one.
    pub created: SystemTime,
    /// The tier that it was fetched from or is meant for. It is empty if it is tied to none.
    pub origin: String,
}

/// The most that an [`Entry::label`] holds of a command line.
const MAX_OPTIONS_BYTES: usize = 4096;

/// Makes an [`Entry::label`]. The options have no field of their own, since the store's format has
/// none, and the manifest entry's bytes are its identity.
pub fn join_label(name: &str, options: &str) -> String {
    if options.is_empty() {
        return name.into();
    }
    format!("{name}\0{}", &options[..options.floor_char_boundary(MAX_OPTIONS_BYTES)])
}

/// The name and the options in an [`Entry::label`].
pub fn split_label(label: &str) -> (&str, &str) {
    label.split_once('\0').unwrap_or((label, ""))
}
