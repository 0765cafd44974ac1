//! The counters behind `stats`.

use parking_lot::Mutex;
use shadercache_model::{EntryKind, NotStored, Statistics, count_reason};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// A store that fails after this long a pause does so for another build, which is told again.
pub(crate) const NOTICE_PAUSE: Duration = Duration::from_secs(600);

/// Keeps a copy of the statistics that outlives the process. Every hit calls it, so it must be quick.
pub trait Mirror: Send + Sync {
    /// Called after any change.
    fn numbers_changed(&self, counted: &Statistics);
    /// Called after a change of either list of reasons.
    fn reasons_changed(&self, counted: &Statistics);
}

/// The statistics, as the engine counts them.
#[derive(Default)]
pub struct Counters {
    counted: Mutex<Statistics>,
    mirror: Option<Arc<dyn Mirror>>,
    last_unwritable: Mutex<Option<Instant>>,
}

impl Counters {
    /// Goes on from what an earlier daemon counted.
    pub fn new(earlier: Statistics, mirror: Arc<dyn Mirror>) -> Self {
        Self { counted: Mutex::new(earlier), mirror: Some(mirror), ..Self::default() }
    }

    /// With `zero`, counting starts again.
    pub fn read(&self, zero: bool) -> Statistics {
        if zero { self.change_reasons(std::mem::take) } else { self.counted.lock().clone() }
    }

    /// Tells the mirror everything, for one that has lost its copy.
    pub fn mirror_all(&self) {
        self.change_reasons(|_| ());
    }

    /// Counts a command that a client ran unchanged.
    pub fn uncacheable(&self, reason: &str) {
        self.change_reasons(|counted| {
            counted.uncacheable += 1;
            counted.compiles += 1;
            count_reason(&mut counted.uncacheable_reasons, reason);
        });
    }

    /// Counts a compiler that a client ran although it had the result.
    pub fn repeated(&self) {
        self.change(|counted| counted.compiles += 1);
    }

    /// The line for a result that the store could not take, if this build has not had it yet.
    pub(crate) fn unwritable_notice(&self) -> Option<String> {
        let last = self.last_unwritable.lock().replace(Instant::now());
        let line = "new results are not cached, as the store cannot be written. \
            Make room on its disk, or set SHADERCACHE_DIR to another folder";
        last.is_none_or(|last| last.elapsed() > NOTICE_PAUSE).then(|| line.into())
    }

    pub(crate) fn answered(&self, kind: EntryKind, is_hit: bool, saved_micros: u64) {
        if is_hit { self.hit(kind, saved_micros) } else { self.miss(kind) }
    }

    pub(crate) fn hit(&self, kind: EntryKind, saved_micros: u64) {
        self.change(|counted| match kind {
            EntryKind::Stage => counted.stages_reused += 1,
            EntryKind::Cutoff => {
                counted.cutoffs += 1;
                counted.cutoff_micros = counted.cutoff_micros.saturating_add(saved_micros);
            }
            _ => {
                counted.hits += 1;
                counted.saved_micros = counted.saved_micros.saturating_add(saved_micros);
            }
        });
    }

    pub(crate) fn miss(&self, kind: EntryKind) {
        self.change(|counted| match kind {
            EntryKind::Stage => counted.stages_run += 1,
            EntryKind::Cutoff => {}
            _ => counted.misses += 1,
        });
    }

    pub(crate) fn compiled(&self, kind: EntryKind) {
        self.change(|counted| counted.compiles += u64::from(!kind.is_part()));
    }

    pub(crate) fn ran_warm(&self, kind: EntryKind) {
        self.change(|counted| counted.warm_compiles += u64::from(!kind.is_part()));
    }

    /// Counts a miss whose result was not stored.
    pub fn not_stored(&self, kind: EntryKind, reason: &NotStored) {
        if !kind.is_part() {
            self.change_reasons(|counted| {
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

    fn change<T>(&self, change: impl FnOnce(&mut Statistics) -> T) -> T {
        let mut counted = self.counted.lock();
        let outcome = change(&mut counted);
        if let Some(mirror) = &self.mirror {
            mirror.numbers_changed(&counted);
        }
        outcome
    }

    fn change_reasons<T>(&self, change: impl FnOnce(&mut Statistics) -> T) -> T {
        self.change(|counted| {
            let outcome = change(counted);
            if let Some(mirror) = &self.mirror {
                mirror.reasons_changed(counted);
            }
            outcome
        })
    }
}
