//! The counters behind `stats`. They outlive the daemon in a file: the message, then its BLAKE3.

use parking_lot::Mutex;
use prost::Message;
use shadercache_key::Digest;
use shadercache_proto::Statistics;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Reasons hold users' flags, so their number and length are bounded.
const MAX_REASONS: usize = 200;
const MAX_REASON_CHARS: usize = 120;

pub struct Recorder {
    file: PathBuf,
    counters: Mutex<Statistics>,
    saved: Mutex<Statistics>,
}

impl Recorder {
    pub fn open(file: PathBuf) -> Self {
        let bytes = std::fs::read(&file).unwrap_or_default();
        let whole =
            bytes.split_last_chunk().filter(|(body, check)| Digest::of(body) == Digest(**check));
        let counters =
            whole.and_then(|(body, _)| Statistics::decode(body).ok()).unwrap_or_default();
        Self { file, saved: Mutex::new(counters.clone()), counters: Mutex::new(counters) }
    }

    pub fn hit(&self, saved_micros: u64) {
        let mut counters = self.counters.lock();
        counters.hits += 1;
        counters.saved_micros = counters.saved_micros.saturating_add(saved_micros);
    }

    pub fn miss(&self) {
        self.counters.lock().misses += 1;
    }

    pub fn rechecked(&self, differs: bool) {
        let mut counters = self.counters.lock();
        counters.rechecks += 1;
        counters.recheck_failures += u64::from(differs);
    }

    pub fn compiled(&self, resident: bool) {
        let mut counters = self.counters.lock();
        counters.compiles += 1;
        counters.resident_compiles += u64::from(resident);
    }

    pub fn stage(&self, reused: bool) {
        let mut counters = self.counters.lock();
        counters.stages_reused += u64::from(reused);
        counters.stages_run += u64::from(!reused);
    }

    /// The client runs the compiler for these.
    pub fn uncacheable(&self, reason: &str) {
        let mut counters = self.counters.lock();
        counters.uncacheable += 1;
        counters.compiles += 1;
        count(&mut counters.uncacheable_reasons, reason);
    }

    pub fn not_stored(&self, reason: &str) {
        count(&mut self.counters.lock().not_stored_reasons, reason);
    }

    pub fn read(&self, zero: bool) -> Statistics {
        let mut counters = self.counters.lock();
        if zero { std::mem::take(&mut counters) } else { counters.clone() }
    }

    /// Does nothing if nothing changed. After a failure, the next call tries again.
    pub fn save(&self) {
        let (counters, mut saved) = (self.read(false), self.saved.lock());
        if counters != *saved {
            let (body, new) = (counters.encode_to_vec(), self.file.with_extension("new"));
            let written = std::fs::write(&new, [&body[..], Digest::of(&body).as_ref()].concat());
            if written.and_then(|()| std::fs::rename(&new, &self.file)).is_ok() {
                *saved = counters;
            }
        }
    }
}

fn count(reasons: &mut BTreeMap<String, u64>, reason: &str) {
    let reason: String =
        reason.chars().filter(|c| !c.is_control()).take(MAX_REASON_CHARS).collect();
    let has_room = reasons.len() < MAX_REASONS || reasons.contains_key(&reason);
    *reasons.entry(if has_room { reason } else { "other".into() }).or_default() += 1;
}
