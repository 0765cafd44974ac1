//! What a replica has seen lately. Names of files are kept apart by namespace.

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use shadercache_key::Digest;
use shadercache_proto::{SharedEntry, Usage};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

pub(crate) const SLOT_SECONDS: u64 = 10;
pub(crate) const KEPT_SLOTS: u64 = 24 * 3600 / SLOT_SECONDS;
const SLOWEST_KEPT: usize = 10;
const CHANGED_FILES_KEPT: usize = 1000;
const NAME_CHARACTERS: usize = 200;

pub struct Activity {
    started: Instant,
    namespaces: Mutex<HashMap<String, History>>,
    pub totals: Totals,
}

/// Over all namespaces, since the start.
pub struct Totals {
    pub hits: Counter,
    pub misses: Counter,
    pub saved_seconds: Counter<f64, AtomicU64>,
    pub uploads: Counter,
    pub bucket_reads: Counter,
    pub source_bytes: Counter,
    pub unforeseen: Counter,
    pub lookup_seconds: Histogram,
}

#[derive(Clone, Default)]
pub(crate) struct History {
    /// By the number of the slot since the start.
    pub slots: BTreeMap<u64, Tally>,
    /// Slowest first.
    pub slowest: Vec<Slow>,
    pub changed_files: HashMap<String, u64>,
}

/// Floating point, because peers supply the figures and no sum of them may overflow.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub hits: f64,
    pub misses: f64,
    pub saved_seconds: f64,
}

#[derive(Clone)]
pub(crate) struct Slow {
    pub label: String,
    pub time: Duration,
    pub producer: String,
    pub key: Digest,
}

impl Tally {
    pub fn plus(self, other: &Self) -> Self {
        Self {
            hits: self.hits + other.hits,
            misses: self.misses + other.misses,
            saved_seconds: self.saved_seconds + other.saved_seconds,
        }
    }

    pub fn hit_rate(&self) -> Option<f64> {
        (self.hits + self.misses > 0.0).then(|| self.hits / (self.hits + self.misses))
    }
}

impl Default for Activity {
    fn default() -> Self {
        let totals = Totals {
            hits: Counter::default(),
            misses: Counter::default(),
            saved_seconds: Counter::default(),
            uploads: Counter::default(),
            bucket_reads: Counter::default(),
            source_bytes: Counter::default(),
            unforeseen: Counter::default(),
            lookup_seconds: Histogram::new(exponential_buckets(0.000_25, 2.0, 13)),
        };
        Self { started: Instant::now(), namespaces: Mutex::default(), totals }
    }
}

impl Activity {
    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn record_usage(&self, namespace: &str, usage: &Usage) {
        let saved_seconds = usage.saved_micros as f64 / 1e6;
        self.totals.hits.inc_by(usage.hits);
        self.totals.misses.inc_by(usage.misses);
        self.totals.saved_seconds.inc_by(saved_seconds);

        let now = self.uptime().as_secs() / SLOT_SECONDS;
        let mut namespaces = self.namespaces.lock();
        let history = namespaces.entry(namespace.into()).or_default();
        let slot = history.slots.entry(now).or_default();
        let (hits, misses) = (usage.hits as f64, usage.misses as f64);
        *slot = slot.plus(&Tally { hits, misses, saved_seconds });
        history.slots = history.slots.split_off(&now.saturating_sub(KEPT_SLOTS));
        for (file, &misses) in usage.changed_files.iter().take(CHANGED_FILES_KEPT) {
            history.blame(shorten(file), misses);
        }
    }

    /// `key` is the one that the namespace's users know.
    pub fn record_entry(&self, namespace: &str, key: Digest, entry: &SharedEntry) {
        let time = Duration::from_micros(entry.compile_micros);
        let mut namespaces = self.namespaces.lock();
        let slowest = &mut namespaces.entry(namespace.into()).or_default().slowest;
        if slowest.get(SLOWEST_KEPT - 1).is_some_and(|last| last.time > time) {
            return;
        }
        // Permutations of one file share a row, or one shader would fill the table.
        let label = shorten(shadercache_model::split_label(&entry.label).0);
        if slowest.iter().any(|slow| slow.label == label && slow.time > time) {
            return;
        }
        slowest.retain(|slow| slow.label != label);
        slowest.push(Slow { label, time, producer: shorten(&entry.producer), key });
        slowest.sort_by_key(|slow| Reverse(slow.time));
        slowest.truncate(SLOWEST_KEPT);
    }

    pub(crate) fn history(&self, namespace: &str) -> History {
        self.namespaces.lock().get(namespace).cloned().unwrap_or_default()
    }
}

impl History {
    fn blame(&mut self, file: String, misses: u64) {
        if self.changed_files.len() >= CHANGED_FILES_KEPT && !self.changed_files.contains_key(&file)
        {
            let rarest = self.changed_files.iter().min_by_key(|&(_, misses)| misses);
            let rarest = rarest.map(|(file, _)| file.clone()).unwrap_or_default();
            self.changed_files.remove(&rarest);
        }
        let total = self.changed_files.entry(file).or_default();
        *total = total.saturating_add(misses);
    }
}

fn shorten(name: &str) -> String {
    name.chars().take(NAME_CHARACTERS).collect()
}
