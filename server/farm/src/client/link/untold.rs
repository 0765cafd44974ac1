//! The hits and misses that a farm has not been told of yet. Only the replica that answered a
//! lookup believes what came of it, so they are kept by replica.

use parking_lot::Mutex;
use quick_cache::sync::Cache as Memory;
use shadercache_engine::{Event, Subject};
use shadercache_model::Digest;
use shadercache_proto::Usage;
use std::collections::HashMap;

/// A prefetched entry is looked up long before it is used.
const REMEMBERED_LOOKUPS: usize = 20_000;

pub struct Untold {
    replica_of: Memory<Digest, u64>,
    by_replica: Mutex<HashMap<Option<u64>, Batch>>,
}

/// A key that the balancer routes to the replica, and the figures.
type Batch = (Option<Digest>, Usage);

impl Default for Untold {
    fn default() -> Self {
        Self { replica_of: Memory::new(REMEMBERED_LOOKUPS), by_replica: Mutex::default() }
    }
}

impl Untold {
    pub(super) fn note_answer(&self, key: Digest, replica: u64) {
        self.replica_of.insert(key, replica);
    }

    /// The names of changed files come from the farm's own manifests, so no new one leaves the machine.
    pub fn count(&self, subject: Subject, event: Event) {
        if matches!(event, Event::HitElsewhere(_) | Event::Changed([])) {
            return;
        }
        let replica = self.replica_of.get(&subject.key);
        let mut by_replica = self.by_replica.lock();
        let (_, usage) = by_replica.entry(replica).or_insert((Some(subject.key), Usage::default()));
        if let Event::Changed(files) = event {
            files
                .iter()
                .for_each(|file| *usage.changed_files.entry(file.clone()).or_default() += 1);
        } else {
            add(usage, event);
            add(usage.by_compiler.entry(subject.compiler.into()).or_default(), event);
        }
    }

    pub(super) fn take(&self) -> impl Iterator<Item = Batch> + use<> {
        std::mem::take(&mut *self.by_replica.lock()).into_values()
    }
}

fn add(usage: &mut Usage, event: Event) {
    if let Event::Hit(entry) = event {
        usage.hits += 1;
        usage.saved_micros = usage.saved_micros.saturating_add(entry.compile_micros);
    } else {
        usage.misses += 1;
    }
}
