//! The counters behind `stats`.

use parking_lot::Mutex;
use shadercache_model::{EntryKind, NotStored, count_reason};
use std::collections::BTreeMap;

/// Each request is one hit, one miss or one uncacheable call. A stage is no request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// The requests that were served a stored result, from whichever tier.
    pub hits: u64,
    /// The requests that were not.
    pub misses: u64,
    /// The commands that ran unchanged.
    pub uncacheable: u64,
    /// The requests for which this machine ran a compiler.
    pub compiles: u64,
    /// Those of the compiles that ran on a persistent worker or a fork server.
    pub warm_compiles: u64,
    /// The compile time of the results that were served as hits.
    pub saved_micros: u64,
    /// Why commands ran unchanged.
    pub uncacheable_reasons: BTreeMap<String, u64>,
    /// Why misses were not stored.
    pub not_stored_reasons: BTreeMap<String, u64>,
    /// The hits that were computed again and compared.
    pub rechecks: u64,
    /// Those of the rechecks that differed.
    pub recheck_failures: u64,
    /// The stages of pipelines that ran.
    pub stages_run: u64,
    /// The stages whose result was known.
    pub stages_reused: u64,
}

/// The statistics, as the engine counts them.
#[derive(Default)]
pub struct Counters(Mutex<Statistics>);

impl Counters {
    /// Goes on from what an earlier daemon counted.
    pub fn new(earlier: Statistics) -> Self {
        Self(Mutex::new(earlier))
    }

    /// With `zero`, counting starts again.
    pub fn read(&self, zero: bool) -> Statistics {
        let mut counted = self.0.lock();
        if zero { std::mem::take(&mut counted) } else { counted.clone() }
    }

    /// Counts a command that a client ran unchanged.
    pub fn uncacheable(&self, reason: &str) {
        self.change(|counted| {
            counted.uncacheable += 1;
            counted.compiles += 1;
            count_reason(&mut counted.uncacheable_reasons, reason);
        });
    }

    /// Counts a compiler that a client ran although it had the result.
    pub fn repeated(&self) {
        self.change(|counted| counted.compiles += 1);
    }

    pub(crate) fn answered(&self, kind: EntryKind, is_hit: bool, saved_micros: u64) {
        if is_hit { self.hit(kind, saved_micros) } else { self.miss(kind) }
    }

    pub(crate) fn hit(&self, kind: EntryKind, saved_micros: u64) {
        self.change(|counted| match kind {
            EntryKind::Stage => counted.stages_reused += 1,
            _ => {
                counted.hits += 1;
                counted.saved_micros = counted.saved_micros.saturating_add(saved_micros);
            }
        });
    }

    pub(crate) fn miss(&self, kind: EntryKind) {
        self.change(|counted| match kind {
            EntryKind::Stage => counted.stages_run += 1,
            _ => counted.misses += 1,
        });
    }

    pub(crate) fn compiled(&self, kind: EntryKind) {
        self.change(|counted| counted.compiles += u64::from(kind != EntryKind::Stage));
    }

    pub(crate) fn ran_warm(&self, kind: EntryKind) {
        self.change(|counted| counted.warm_compiles += u64::from(kind != EntryKind::Stage));
    }

    /// Counts a miss whose result was not stored.
    pub fn not_stored(&self, kind: EntryKind, reason: &NotStored) {
        if kind != EntryKind::Stage {
            self.change(|counted| {
                count_reason(&mut counted.not_stored_reasons, &reason.to_string())
            });
        }
    }

    pub(crate) fn rechecked(&self, differs: bool) {
        self.change(|counted| {
            counted.rechecks += 1;
            counted.recheck_failures += u64::from(differs);
        });
    }

    fn change(&self, change: impl FnOnce(&mut Statistics)) {
        change(&mut self.0.lock());
    }
}
