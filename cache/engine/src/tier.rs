//! Where entries are held: in memory, on disk, on a farm or in an object store.

use crate::distance::Distance;
use async_trait::async_trait;
use bytes::Bytes;
use shadercache_key::Manifest;
use shadercache_model::{Digest, Entry};
use std::io;
use std::sync::Arc;
use tokio::sync::oneshot;

/// A place that holds entries. Reading never fails: a tier that is in trouble has nothing.
#[async_trait]
pub trait Tier: Send + Sync {
    /// Marks the local copies of this tier's entries. Only callers that use a tier of the same
    /// origin are served those. It is empty for a tier that every caller of this daemon may trust.
    fn origin(&self) -> &str {
        ""
    }

    /// Set for a tier that a build must not simply wait for. The engine then decides how long it
    /// does, races the compile against it, and prefetches. Its calls may take seconds, and must
    /// give nothing at once while it is known to be down.
    fn distance(&self) -> Option<&Distance> {
        None
    }

    /// Whether the callers of this tier may be served the local copies of that origin.
    fn vouches_for(&self, origin: &str) -> bool {
        origin == self.origin()
    }

    /// The entries under `key`, the newest first. A tier may leave out the `known` ones.
    async fn lookup(&self, key: Digest, known: &[Digest]) -> Option<Candidates>;

    /// The candidate's result, checked against its digest, unless it is larger than `max_bytes`.
    async fn fetch(&self, candidate: &Candidate, max_bytes: u64) -> Option<Bytes>;

    /// Adds an entry, or replaces the one with its key and id. A shared tier sends it on in the
    /// background, so that no build waits.
    async fn put(&self, entry: &Entry, result: &Bytes) -> io::Result<()>;

    /// Announces that this machine is about to compute `key`. If another one is doing so already,
    /// this waits for it. Only a machine that `will_publish` makes others wait.
    async fn claim(&self, _key: Digest, _will_publish: bool) -> Claim {
        Claim::Unheard
    }

    /// Drops an entry that was purged or has failed a recheck, if this tier is ours to change.
    fn remove(&self, _entry: &Entry) {}

    /// Hears what became of a request.
    fn note(&self, _event: Event) {}

    /// Hears the same with the request's subject, for a shared tier that keeps figures.
    fn count(&self, _subject: Subject, _event: Event) {}
}

/// The request that an [`Event`] is about.
#[derive(Clone, Copy, Debug)]
pub struct Subject {
    /// The manifest key, within its namespace.
    pub key: Digest,
    /// See [`crate::Action::compiler`].
    pub compiler: &'static str,
}

impl Subject {
    pub(crate) fn tell(self, tier: &dyn Tier, event: Event) {
        tier.note(event);
        tier.count(self, event);
    }
}

/// The answer to [`Tier::claim`].
pub enum Claim {
    /// No machine waits for this one.
    Unheard,
    /// Others wait until this is dropped, or after a message until the tier has the result.
    Granted(oneshot::Sender<()>),
    /// Another machine has finished or given up, so it is worth looking again.
    Ended,
}

/// The answer to a lookup.
#[derive(Clone)]
pub struct Candidates {
    /// What has to hold for each entry.
    pub manifest: Arc<Manifest<Candidate>>,
    /// Whether a lookup that names these as known might find more.
    pub more: bool,
}

/// An entry that may turn out to be a hit.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The entry, as the local store would keep it.
    pub entry: Entry,
    /// The result in the tier's own packing, if the tier sent it along to save a round trip.
    pub packed: Bytes,
}

impl From<Entry> for Candidate {
    fn from(entry: Entry) -> Self {
        Self { entry, packed: Bytes::new() }
    }
}

/// What a tier may want to count, or to act on.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// An entry was served without this tier being read.
    HitElsewhere(&'a Entry),
    /// An entry was served from this tier.
    Hit(&'a Entry),
    /// No tier had the result.
    Miss,
    /// These files kept the tier's nearest entry from being a hit.
    Changed(&'a [String]),
}
