//! The counters behind `stats`. They outlive the daemon in a sealed file.

use parking_lot::Mutex;
use prost::Message;
use shadercache_key::{seal, unseal};
use shadercache_proto::{Statistics, count_reason};
use std::path::PathBuf;

pub struct Recorder {
    file: PathBuf,
    counters: Mutex<Statistics>,
    saved: Mutex<Statistics>,
}

impl Recorder {
    pub fn open(file: PathBuf) -> Self {
        let bytes = std::fs::read(&file).unwrap_or_default();
        let counters =
            unseal(&bytes).and_then(|body| Statistics::decode(body).ok()).unwrap_or_default();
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

    /// A leased compile has turned out to run on a parked compiler.
    pub fn ran_warm(&self) {
        self.counters.lock().resident_compiles += 1;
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
        count_reason(&mut counters.uncacheable_reasons, reason);
    }

    pub fn not_stored(&self, reason: &str) {
        count_reason(&mut self.counters.lock().not_stored_reasons, reason);
    }

    pub fn read(&self, zero: bool) -> Statistics {
        let mut counters = self.counters.lock();
        if zero { std::mem::take(&mut counters) } else { counters.clone() }
    }

    /// Does nothing if nothing changed. After a failure, the next call tries again.
    pub fn save(&self) {
        let (counters, mut saved) = (self.read(false), self.saved.lock());
        if counters != *saved {
            let new = self.file.with_extension("new");
            let written = std::fs::write(&new, seal(&counters.encode_to_vec()));
            if written.and_then(|()| std::fs::rename(&new, &self.file)).is_ok() {
                *saved = counters;
            }
        }
    }
}
