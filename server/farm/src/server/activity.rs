//! What a replica has seen: counts since its start, and each namespace's last day.

use super::report::{
    CHANGED_FILES_KEPT, Histories, History, SLOT_SECONDS, Seen, Slow, Tally, now_seconds,
};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use quick_cache::sync::Cache as Memory;
use shadercache_compilers::occ::PIPELINES;
use shadercache_model::{Digest, printable, split_label};
use shadercache_proto::{SharedEntry, Usage};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Equal refusals get one line in this time, so that a peer cannot flood the log.
const LINE_INTERVAL: Duration = Duration::from_secs(1);
const REMEMBERED_LINES: usize = 1024;

pub struct Activity {
    pub totals: Totals,
    started: Instant,
    counts: Mutex<Counts>,
    histories: Mutex<Histories>,
    has_news: AtomicBool,
    last_lines: Memory<(&'static str, String, Option<IpAddr>), Instant>,
}

/// Over all namespaces, since the start.
pub struct Totals {
    pub uploads: Counter,
    pub bucket_reads: Counter,
    pub source_bytes: Counter,
    pub unforeseen: Counter,
    pub lookup_seconds: Histogram,
}

/// By namespace.
pub type Counts = BTreeMap<(String, Count), u64>;

/// One series of a namespace. No peer's text is in it, so their number is bounded.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Count {
    Hit { compiler: &'static str },
    Miss { compiler: &'static str },
    SavedMicros { compiler: &'static str },
    Call { call: &'static str, outcome: String },
    Refusal { reason: &'static str },
    Purge { target: &'static str },
}

impl Default for Activity {
    fn default() -> Self {
        let totals = Totals {
            uploads: Counter::default(),
            bucket_reads: Counter::default(),
            source_bytes: Counter::default(),
            unforeseen: Counter::default(),
            lookup_seconds: Histogram::new(exponential_buckets(0.000_25, 2.0, 13)),
        };
        Self {
            totals,
            started: Instant::now(),
            counts: Mutex::default(),
            histories: Mutex::default(),
            has_news: AtomicBool::new(false),
            last_lines: Memory::new(REMEMBERED_LINES),
        }
    }
}

impl Activity {
    pub fn restore(&mut self, histories: Histories) {
        self.histories = histories.into();
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn count(&self, namespace: &str, count: Count, amount: u64) {
        let mut counts = self.counts.lock();
        let sum = counts.entry((namespace.into(), count)).or_default();
        *sum = sum.saturating_add(amount);
    }

    pub fn record_usage(&self, namespace: &str, compiler: &str, usage: &Usage) {
        let compiler = match shadercache_compilers::requested(compiler) {
            Some(known) => known.name(),
            None if compiler == PIPELINES.name() => "occ",
            None => "other",
        };
        self.count(namespace, Count::Hit { compiler }, usage.hits);
        self.count(namespace, Count::Miss { compiler }, usage.misses);
        self.count(namespace, Count::SavedMicros { compiler }, usage.saved_micros);
        let (hits, misses) = (usage.hits as f64, usage.misses as f64);
        let tally = Tally { hits, misses, saved_seconds: usage.saved_micros as f64 / 1e6 };
        self.change(namespace, |history| history.add_tally(now_seconds() / SLOT_SECONDS, &tally));
    }

    /// `misses` is by the name of the file that caused them.
    pub fn record_changes(&self, namespace: &str, misses: &BTreeMap<String, u64>) {
        for (file, &count) in misses.iter().take(CHANGED_FILES_KEPT) {
            let seen = Seen { count, last: now_seconds() };
            self.change(namespace, |history| history.add_changed_file(printable(file), seen));
        }
    }

    /// `key` is the one that the namespace's users know.
    pub fn record_entry(&self, namespace: &str, key: Digest, entry: &SharedEntry) {
        self.change(namespace, |history| {
            if history.is_among_slowest(entry.compile_micros) {
                history.add_slow(Slow {
                    label: printable(split_label(&entry.label).0),
                    micros: entry.compile_micros,
                    producer: printable(&entry.producer),
                    key: key.to_string(),
                    seen: now_seconds(),
                });
            }
        });
    }

    /// An error of the empty namespace is shown to all.
    pub fn record_error(&self, namespace: &str, text: &str) {
        let seen = Seen { count: 1, last: now_seconds() };
        self.change(namespace, |history| history.add_error(printable(text), seen));
    }

    /// Whether a refusal like this one has not just been logged.
    pub fn is_worth_a_line(
        &self,
        reason: &'static str,
        namespace: &str,
        address: Option<IpAddr>,
    ) -> bool {
        let line = (reason, namespace.to_owned(), address);
        let is_due = self.last_lines.get(&line).is_none_or(|last| last.elapsed() > LINE_INTERVAL);
        if is_due {
            self.last_lines.insert(line, Instant::now());
        }
        is_due
    }

    /// Whether a history has changed since this was last asked.
    pub fn take_news(&self) -> bool {
        self.has_news.swap(false, Relaxed)
    }

    pub fn counts(&self) -> Counts {
        self.counts.lock().clone()
    }

    pub fn histories(&self) -> Histories {
        let mut histories = self.histories.lock();
        histories.values_mut().for_each(|history| history.forget_old(now_seconds()));
        histories.clone()
    }

    fn change(&self, namespace: &str, change: impl FnOnce(&mut History)) {
        change(self.histories.lock().entry(namespace.into()).or_default());
        self.has_news.store(true, Relaxed);
    }
}
