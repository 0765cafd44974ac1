//! The state that all requests share, and the steps on tiers that a request is made of.

use crate::action::{Action, Record, Source};
use crate::admission::{Admission, PurgeRules, judge};
use crate::context::Context;
use crate::flight::Flights;
use crate::memory::{Memory, in_memory};
use crate::overflow::Overflow;
use crate::prefetch::Builds;
use crate::scheduler::sized;
use crate::statistics::Counters;
use crate::tier::{Candidate, Candidates, Event, Subject, Tier};
use bytes::Bytes;
use shadercache_key::Manifest;
use shadercache_model::{Digest, Entry, EntryKind, ManifestEntry, NotStored, RequestError};
use std::sync::Arc;
use std::time::SystemTime;

const REJECTION_MEMORY: u64 = 2 << 20;

/// See [`Engine::get_or_compute`].
pub struct Engine {
    /// What `stats` shows.
    pub counters: Counters,
    pub(crate) local: Arc<dyn Tier>,
    pub(crate) flights: Flights,
    pub(crate) rejections: Memory<Bytes>,
    pub(crate) builds: Builds,
    pub(crate) overflow: Overflow,
    purges: Arc<dyn PurgeRules>,
}

/// An entry that holds for a caller, with the output that it stands for.
pub struct Hit<T> {
    /// It has the caller's own paths.
    pub output: T,
    manifest: Arc<Manifest<Candidate>>,
    index: usize,
}

impl<T> Hit<T> {
    /// The stored entry.
    pub fn entry(&self) -> &Entry {
        &self.manifest.get(self.index).1.entry
    }

    pub(crate) fn manifest_entry(&self) -> &ManifestEntry {
        self.manifest.get(self.index).0
    }
}

impl Engine {
    /// `local` is read first, and keeps a copy of whatever a shared tier gives. Misses go to
    /// other machines when more than `cores` of them are under way.
    pub fn new(
        local: Arc<dyn Tier>,
        purges: Arc<dyn PurgeRules>,
        counters: Counters,
        cores: usize,
    ) -> Self {
        let (flights, rejections) = (Flights::default(), in_memory(REJECTION_MEMORY));
        let (builds, overflow) = (Builds::new(local.clone()), Overflow::new(cores));
        Self { counters, builds, overflow, local, flights, rejections, purges }
    }

    /// Ends the build that uses this tier, and gives the tier the list of what the build used.
    pub async fn save_prefetch_list(&self, tier: &dyn Tier) {
        self.builds.end(tier).await;
    }

    /// The tier of this machine.
    pub fn local(&self) -> &dyn Tier {
        &*self.local
    }

    /// Forgets the failures that are remembered in memory.
    pub fn forget_rejections(&self) {
        self.rejections.clear();
    }

    /// Whether this caller may have the entry. One that was purged is removed from `tier`.
    pub fn admits(&self, context: &Context, tier: &dyn Tier, entry: &Entry) -> bool {
        let admission = judge(&*self.purges, context, entry);
        if admission == Admission::Purged {
            tier.remove(entry);
        }
        admission == Admission::Admitted
    }

    /// The same for a candidate, which is also void if what it was built on was purged.
    fn admits_candidate(
        &self,
        context: &Context,
        tier: &dyn Tier,
        (manifest_entry, candidate): (&ManifestEntry, &Candidate),
    ) -> bool {
        if !self.admits(context, tier, &candidate.entry) {
            return false;
        }
        let is_purged = |it| self.purges.cover_contributor(&context.caller.namespace, it);
        let is_void = manifest_entry.contributors.iter().any(is_purged);
        if is_void {
            tier.remove(&candidate.entry);
        }
        !is_void
    }

    /// The entries of a tier that this caller may have, for one that replays them by itself.
    /// `key` is within the caller's namespace.
    pub async fn entries(
        &self,
        context: &Context,
        tier: &dyn Tier,
        key: Digest,
        known: &[Digest],
    ) -> Vec<Candidate> {
        let Some(found) = tier.lookup(key, known).await else { return Vec::new() };
        let unknown = found.manifest.iter().filter(|(_, it)| !known.contains(&it.entry.id));
        let admitted = unknown.filter(|&it| self.admits_candidate(context, tier, it));
        admitted.map(|(_, candidate)| candidate.clone()).collect()
    }

    /// The result of a shared tier's candidate. The local tier keeps a copy if it can.
    pub async fn pull(&self, tier: &dyn Tier, candidate: &Candidate, limit: u64) -> Option<Bytes> {
        let result = tier.fetch(candidate, limit).await?;
        let _ = self.local.put(&candidate.entry, &result).await;
        Some(result)
    }

    /// Finds the hit among candidates that `tier` gave, and keeps a copy of it.
    pub async fn adopt<A: Action>(
        &self,
        context: &Context,
        action: &A,
        tier: &dyn Tier,
        found: &Candidates,
    ) -> Result<Option<Hit<A::Output>>, RequestError> {
        Ok(self.select(context, action, tier, found, Source::Shared).await?.ok())
    }

    /// The first candidate that holds, is admitted and can be read. Failing that, the files that
    /// differ from the nearest one's.
    pub(crate) async fn select<A: Action>(
        &self,
        context: &Context,
        action: &A,
        tier: &dyn Tier,
        found: &Candidates,
        source: Source,
    ) -> Result<Result<Hit<A::Output>, Vec<String>>, RequestError> {
        let matches = action.matching(&found.manifest, source).await?;
        let limit = context.limits.result_bytes;
        for index in matches.indexes {
            let (manifest_entry, candidate) = found.manifest.get(index);
            if candidate.entry.kind != A::KIND
                || !self.admits_candidate(context, tier, (manifest_entry, candidate))
            {
                continue;
            }
            let Some(result) = tier.fetch(candidate, limit).await else { continue };
            let Some(output) = action.render(manifest_entry, result.clone()) else { continue };
            if source == Source::Shared && !context.read_only {
                // A full disk only means that it is fetched again.
                let _ = self.local.put(&candidate.entry, &result).await;
            }
            return Ok(Ok(Hit { output, manifest: found.manifest.clone(), index }));
        }
        Ok(Err(matches.changed_files))
    }

    /// Stores an output and publishes it. It is given back with its entry's id.
    pub async fn put<A: Action>(
        &self,
        context: &Context,
        action: &Arc<A>,
        output: A::Output,
    ) -> Result<(A::Output, Result<Digest, NotStored>), RequestError> {
        if context.read_only {
            return Ok((output, Err(NotStored::ReadOnly)));
        }
        let key = context.caller.scoped(action.key());
        let (owned, producer) = (action.clone(), context.caller.name.clone());
        // A compile is right for any tier. A caller's own value is meant only for its own.
        let tier = context.shared.first().filter(|_| A::KIND == EntryKind::Caller);
        let origin = tier.map(|tier| tier.origin().to_owned()).unwrap_or_default();
        let bytes = A::size(&output);
        let record = move || {
            let recorded = owned.record(&output).map(|record| match record {
                Record::Rejection(answer) => (None, answer),
                Record::Entry { manifest, result, compile_micros } => {
                    let entry = Entry {
                        key,
                        id: Digest::of(&manifest),
                        kind: A::KIND,
                        manifest,
                        result: Digest::of(&result),
                        producer,
                        label: shadercache_model::join_label(&owned.label(), &owned.options()),
                        compile_micros,
                        created: SystemTime::now(),
                        origin,
                    };
                    (Some(entry), result)
                }
            });
            (output, recorded)
        };
        let (output, recorded) = sized(bytes, record).await?;
        let stored = match recorded {
            Ok((Some(entry), result)) => self.store(context, &entry, &result).await,
            Ok((None, answer)) => {
                self.rejections.insert(key, answer);
                Err(NotStored::Failed)
            }
            Err(reason) => Err(reason),
        };
        Ok((output, stored))
    }

    async fn store(
        &self,
        context: &Context,
        entry: &Entry,
        result: &Bytes,
    ) -> Result<Digest, NotStored> {
        self.local.put(entry, result).await.map_err(|_| NotStored::Unwritable)?;
        self.publish(context, entry, result).await;
        Ok(entry.id)
    }

    /// Sends an entry of the local tier to the shared ones, in the background.
    pub async fn publish(&self, context: &Context, entry: &Entry, result: &Bytes) {
        for tier in &context.shared {
            if let Err(error) = tier.put(entry, result).await {
                tracing::warn!(%error, "cannot share a result");
            }
        }
    }

    /// Tells each shared tier of a hit. `from` is the position of the one that gave it.
    pub(crate) fn note_hit(
        context: &Context,
        subject: Subject,
        entry: &Entry,
        from: Option<usize>,
    ) {
        if entry.kind.is_part() {
            return;
        }
        for (position, tier) in context.shared.iter().enumerate() {
            let is_source = from == Some(position);
            if is_source {
                subject.tell(&**tier, Event::Hit(entry));
            } else if !context.read_only {
                // The tier may take this as its cue to upload the entry.
                subject.tell(&**tier, Event::HitElsewhere(entry));
            }
        }
    }
}
