//! What the engine needs to know of something that it caches.

use crate::tier::Candidate;
use bytes::Bytes;
use shadercache_key::Manifest;
use shadercache_model::{Digest, Entry, EntryKind, ManifestEntry, NotStored, RequestError};
use std::sync::Arc;

/// One request, parsed. The defaults suit an action whose key covers all of its inputs.
pub trait Action: Send + Sync + 'static {
    /// What the caller gets, whether it succeeded or not.
    type Output: Send + Sync + 'static;

    /// The kind of its entries.
    const KIND: EntryKind;

    /// The manifest key. The engine adds the caller's namespace.
    fn key(&self) -> Digest;

    /// The same request as an earlier release keyed it. Its entries are served, and none is added.
    fn earlier(&self) -> Option<&Arc<Self>> {
        None
    }

    /// Names the request in a way that outlasts edits of its sources. Prefetch lists are found by it.
    fn command_key(&self) -> Digest {
        self.key()
    }

    /// A key and a text that describe its toolchain. They are shared beside a build's prefetch
    /// list, so that a machine that misses can find out how its own toolchain differs.
    fn describe_toolchain(&self) -> Option<(Digest, Bytes)> {
        None
    }

    /// A name for people, such as the source's.
    fn label(&self) -> String;

    /// The name of its compiler in the table of compilers, or nothing.
    fn compiler(&self) -> &'static str {
        ""
    }

    /// What tells it from other actions with its label, for people.
    fn options(&self) -> String {
        String::new()
    }

    /// Finds the entries of a manifest that hold for this caller's files.
    fn matching(
        &self,
        manifest: &Manifest<Candidate>,
        _source: Source,
    ) -> impl Future<Output = Result<Matches, RequestError>> + Send {
        let entries = manifest.iter().enumerate();
        let unconditional =
            entries.filter(|(_, (_, candidate))| candidate.entry.manifest.is_empty());
        let indexes = unconditional.map(|(index, _)| index).collect();
        std::future::ready(Ok(Matches { indexes, changed_files: Vec::new() }))
    }

    /// The output that a stored result stands for. `None` if it does not fit, which is a miss.
    fn render(&self, entry: &ManifestEntry, result: Bytes) -> Option<Self::Output>;

    /// Roughly the bytes that [`Self::record`] has to go through.
    fn size(output: &Self::Output) -> usize;

    /// What is to be stored of a new output.
    fn record(&self, output: &Self::Output) -> Result<Record, NotStored>;

    /// Compares a hit with what a recheck gave.
    fn compare(
        &self,
        _entry: &ManifestEntry,
        _cached: &Self::Output,
        _fresh: &Self::Output,
    ) -> Comparison {
        Comparison::Inconclusive
    }

    /// Whether a miss may build on stored parts, which would bring back an evicted result.
    fn has_cutoff(&self) -> bool {
        false
    }

    /// Hears which entry is served without a recheck.
    fn note_hit(&self, _entry: &Entry) {}

    /// Hears of a miss, with the local entries that did not hold, and why it was not stored.
    fn note_miss(&self, _known: &Manifest<Candidate>, _: &Self::Output, _: Option<&NotStored>) {}

    /// Hears that a hit has failed its recheck.
    fn note_eviction(&self, _notice: &str) {}
}

/// Where a manifest comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// This machine's own store.
    Local,
    /// Another machine, which may not make the caller look at just any path.
    Shared,
}

/// The outcome of [`Action::matching`].
#[derive(Debug, Default)]
pub struct Matches {
    /// The positions of the entries that hold, the best one first.
    pub indexes: Vec<usize>,
    /// If none holds, the files of the nearest entry that differ.
    pub changed_files: Vec<String>,
}

/// What is kept of an output.
#[derive(Debug)]
pub enum Record {
    /// A success, which is stored and shared.
    Entry {
        /// An encoded manifest entry, or nothing if the key alone decides.
        manifest: Bytes,
        /// What [`Action::render`] gets on a hit.
        result: Bytes,
        /// The time that a hit saves.
        compile_micros: u64,
    },
    /// A failure that the key alone decides. It is remembered in memory and goes nowhere else.
    Rejection(Bytes),
}

/// The outcome of a recheck.
#[derive(Debug, PartialEq, Eq)]
pub enum Comparison {
    /// The hit was right.
    Same,
    /// Names the first thing that differs.
    Differs(String),
    /// The recheck proves nothing, as when a file was saved since the lookup.
    Inconclusive,
}
