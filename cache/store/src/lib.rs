//! The store on disk: entries under keys, each leading to a result. It knows no compiler.
//!
//! Records and compressed results are *frames*, appended to *segment* files. The segments are the
//! whole truth. The *catalog* says where to look, from a sled index and from memory for what was
//! written since; it only gives hints, so losing it costs a scan and nothing else. Space comes back
//! in one way, whether for the size cap or after damage: what is worth keeping in a segment is
//! copied to the newest one, and the file is deleted.

#[cfg(panic = "abort")]
compile_error!("sled panics on a damaged index, and the store has to catch that");

mod catalog;
mod evict;
mod folder;
mod frame;
mod index;
mod read;
mod readers;
mod row;
mod segment;
mod store;
#[cfg(test)]
mod tests;
mod touches;
mod upkeep;
mod verify;
mod volume;
mod write;

use shadercache_key::Digest;
use std::path::PathBuf;

pub use folder::FORMAT;
pub use shadercache_model::{Entry, EntryKind};
pub use store::Store;

/// The most entries kept under one key.
pub const ENTRIES_PER_KEY: usize = 256;

#[derive(Clone, Copy)]
pub struct NewEntry<'a> {
    pub key: Digest,
    pub kind: EntryKind,
    pub manifest: &'a [u8],
    pub result: &'a [u8],
    pub producer: &'a str,
    pub label: &'a str,
    pub compile_micros: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Entries on every shelf but [`EntryKind::Stage`].
    pub entries: u64,
    /// Disk blocks taken, the index included.
    pub bytes: u64,
}

/// How far [`Store::verify`] has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verified {
    pub checked_bytes: u64,
    pub total_bytes: u64,
    /// Faults found and removed since the store was opened or last verified.
    pub damaged: u64,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the store in {} has format {found}, from a newer shadercache; this one reads format {FORMAT}. \
     Upgrade, or set SHADERCACHE_DIR to another folder",
    dir.display()
)]
pub struct OpenError {
    pub dir: PathBuf,
    pub found: u32,
}
