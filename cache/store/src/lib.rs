//! The store on disk: entries under keys, each leading to a result. It knows no compiler.
//!
//! Records and compressed results are *frames*, appended to *segment* files. The segments are the
//! whole truth. The *catalog* says where to look, from a sled index and from memory for what was
//! written since; it only gives hints, so losing it costs a scan and nothing else. Space comes back
//! in one way, whether for the size cap or after damage: what is worth keeping in a segment is
//! copied to the newest one, and the file is deleted.

#[cfg(panic = "abort")]
compile_error!("sled panics on a damaged index, and the store has to catch that");

mod arrivals;
mod catalog;
mod common;
mod error;
mod evict;
mod folder;
mod frame;
mod index;
mod read;
mod readers;
mod recent;
mod row;
mod segment;
mod store;
#[cfg(test)]
mod tests;
mod touches;
mod transfer;
mod upkeep;
mod verify;
mod volume;
mod write;

pub use folder::FORMAT;
pub use shadercache_model::{Entry, EntryKind};
pub use store::{OpenError, Store, Usage};
pub use transfer::{ImportError, Imported};
pub use verify::Verified;
pub use write::{ENTRIES_PER_KEY, NewEntry};
