//! What a replica says of itself: to the status page, to the other replicas, and to its next start.
//! Replicas of other releases read it, so fields are only added. Times are seconds since 1970.

use crate::purges::now_micros;
use prost::Message;
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub const SLOT_SECONDS: u64 = 10;
pub const KEPT_SECONDS: u64 = 24 * 3600;
/// A running replica writes its report three times in this.
const SILENT_SECONDS: u64 = 90;
const SLOWEST_KEPT: usize = 10;
pub const CHANGED_FILES_KEPT: usize = 1000;
const ERRORS_KEPT: usize = 10;

pub fn now_seconds() -> u64 {
    now_micros() / 1_000_000
}

#[derive(Clone, Message)]
pub struct Report {
    #[prost(fixed64, tag = "1")]
    pub id: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub release: String,
    #[prost(uint64, tag = "4")]
    pub written: u64,
    #[prost(uint64, tag = "5")]
    pub uptime_seconds: u64,
    #[prost(bool, tag = "6")]
    pub has_stopped: bool,
    #[prost(message, required, tag = "7")]
    pub vitals: Vitals,
    #[prost(message, repeated, tag = "8")]
    pub toolchains: Vec<ListedToolchain>,
    #[prost(btree_map = "string, message", tag = "9")]
    pub histories: Histories,
}

/// By namespace. The errors of the empty one concern all.
pub type Histories = BTreeMap<String, History>;

impl Report {
    pub fn is_running(&self) -> bool {
        !self.has_stopped && now_seconds().saturating_sub(self.written) < SILENT_SECONDS
    }
}

/// A replica at one moment.
#[derive(Clone, Message)]
pub struct Vitals {
    #[prost(uint64, tag = "1")]
    pub compiles: u64,
    #[prost(uint64, tag = "2")]
    pub queued: u64,
    #[prost(uint64, tag = "3")]
    pub busy_workers: u64,
    #[prost(uint64, tag = "4")]
    pub workers: u64,
    #[prost(uint64, tag = "5")]
    pub entries: u64,
    #[prost(uint64, tag = "6")]
    pub bytes: u64,
    #[prost(uint64, tag = "7")]
    pub max_bytes: u64,
    #[prost(uint64, tag = "8")]
    pub workstations: u64,
    #[prost(message, optional, tag = "9")]
    pub bucket: Option<BucketVitals>,
}

#[derive(Clone, Message)]
pub struct BucketVitals {
    #[prost(string, optional, tag = "1")]
    pub trouble: Option<String>,
    #[prost(uint64, tag = "2")]
    pub errors: u64,
    #[prost(uint64, tag = "3")]
    pub waiting: u64,
}

#[derive(Clone, Message)]
pub struct ListedToolchain {
    #[prost(string, tag = "1")]
    pub name: String,
    /// Its first digits.
    #[prost(string, tag = "2")]
    pub digest: String,
}

/// The last day of one namespace.
#[derive(Clone, PartialEq, Message)]
pub struct History {
    /// By the number of the slot since 1970.
    #[prost(btree_map = "uint64, message", tag = "1")]
    pub slots: BTreeMap<u64, Tally>,
    /// Slowest first.
    #[prost(message, repeated, tag = "2")]
    pub slowest: Vec<Slow>,
    /// The misses that each caused.
    #[prost(btree_map = "string, message", tag = "3")]
    pub changed_files: BTreeMap<String, Seen>,
    #[prost(btree_map = "string, message", tag = "4")]
    pub errors: BTreeMap<String, Seen>,
}

/// Floating point, because peers supply the figures and no sum of them may overflow.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Tally {
    #[prost(double, tag = "1")]
    pub hits: f64,
    #[prost(double, tag = "2")]
    pub misses: f64,
    #[prost(double, tag = "3")]
    pub saved_seconds: f64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Slow {
    #[prost(string, tag = "1")]
    pub label: String,
    #[prost(uint64, tag = "2")]
    pub micros: u64,
    #[prost(string, tag = "3")]
    pub producer: String,
    /// In hexadecimal, as the namespace's users know it.
    #[prost(string, tag = "4")]
    pub key: String,
    #[prost(uint64, tag = "5")]
    pub seen: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Seen {
    #[prost(uint64, tag = "1")]
    pub count: u64,
    #[prost(uint64, tag = "2")]
    pub last: u64,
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

impl History {
    pub fn add_tally(&mut self, slot: u64, tally: &Tally) {
        let sum = self.slots.entry(slot).or_default();
        *sum = sum.plus(tally);
    }

    pub fn is_among_slowest(&self, micros: u64) -> bool {
        self.slowest.get(SLOWEST_KEPT - 1).is_none_or(|last| last.micros <= micros)
    }

    /// Permutations of one file share a row, or one shader would fill the table.
    pub fn add_slow(&mut self, new: Slow) {
        if !self.slowest.iter().any(|slow| slow.label == new.label && slow.micros > new.micros) {
            self.slowest.retain(|slow| slow.label != new.label);
            self.slowest.push(new);
            self.slowest.sort_by_key(|slow| Reverse(slow.micros));
            self.slowest.truncate(SLOWEST_KEPT);
        }
    }

    pub fn add_changed_file(&mut self, file: String, seen: Seen) {
        add_seen(&mut self.changed_files, file, seen, CHANGED_FILES_KEPT, |it| it.count);
    }

    pub fn add_error(&mut self, text: String, seen: Seen) {
        add_seen(&mut self.errors, text, seen, ERRORS_KEPT, |it| it.last);
    }

    /// Adds another replica's figures. Errors stay with their replica.
    pub fn merge(&mut self, other: &Self) {
        other.slots.iter().for_each(|(&slot, tally)| self.add_tally(slot, tally));
        other.slowest.iter().for_each(|slow| self.add_slow(slow.clone()));
        for (file, &seen) in &other.changed_files {
            self.add_changed_file(file.clone(), seen);
        }
    }

    pub fn forget_old(&mut self, now: u64) {
        let oldest = now.saturating_sub(KEPT_SECONDS);
        self.slots = self.slots.split_off(&(oldest / SLOT_SECONDS));
        self.slowest.retain(|slow| slow.seen >= oldest);
        self.changed_files.retain(|_, seen| seen.last >= oldest);
        self.errors.retain(|_, seen| seen.last >= oldest);
    }
}

/// A new name takes the place of the one with the least `worth`, once there are `most`.
fn add_seen(
    all: &mut BTreeMap<String, Seen>,
    name: String,
    new: Seen,
    most: usize,
    worth: fn(&Seen) -> u64,
) {
    if all.len() >= most && !all.contains_key(&name) {
        let least = all.iter().min_by_key(|(_, seen)| worth(seen)).map(|(name, _)| name.clone());
        all.remove(&least.unwrap_or_default());
    }
    let seen = all.entry(name).or_default();
    *seen = Seen { count: seen.count.saturating_add(new.count), last: seen.last.max(new.last) };
}
