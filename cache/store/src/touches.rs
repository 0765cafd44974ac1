//! When each entry was last used. A hit notes that in memory; it reaches the disk much later.

use crate::frame::{Header, micros, short};
use crate::volume::Volume;
use parking_lot::Mutex;
use rustix::fs::OFlags;
use shadercache_key::Digest;
use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

const MAX_TOUCHES: usize = 900_000;
/// Saving a time costs half as much as the hit, so it waits for a pause in the build.
const PAUSE: Duration = Duration::from_secs(3);
/// Or this long, which is what a crash can lose of the order of eviction.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// New entries wait while so many are saved.
const SAVED_AT_ONCE: usize = 256;

/// A short key and a short id.
type Name = (u64, u64);

#[derive(Default)]
pub struct Touches(Mutex<Unsaved>);

#[derive(Default)]
struct Unsaved {
    times: HashMap<Name, u64>,
    first_and_last: Option<(Instant, Instant)>,
}

impl Touches {
    /// Returns whether it is high time to save them.
    pub fn note(&self, key: &Digest, id: &Digest) -> bool {
        let (now, used) = (Instant::now(), micros(SystemTime::now()));
        let Unsaved { times, first_and_last } = &mut *self.0.lock();
        first_and_last.get_or_insert((now, now)).1 = now;
        times.len() < MAX_TOUCHES
            && times.insert((short(key), short(id)), used).is_none()
            && times.len() == MAX_TOUCHES / 2
    }

    pub fn are_due(&self) -> bool {
        let unsaved = self.0.lock();
        let has_waited = |(first, last): (Instant, Instant)| {
            last.elapsed() > PAUSE || first.elapsed() > LONGEST_WAIT
        };
        unsaved.times.len() >= MAX_TOUCHES / 2 || unsaved.first_and_last.is_some_and(has_waited)
    }

    /// In the order of the index.
    fn to_save(&self) -> Vec<(Name, u64)> {
        let mut unsaved = self.0.lock();
        unsaved.first_and_last = None;
        let mut times: Vec<_> = unsaved.times.iter().map(|(name, used)| (*name, *used)).collect();
        drop(unsaved);
        times.sort_unstable();
        times
    }

    fn forget(&self, saved: &[(Name, u64)]) {
        let times = &mut self.0.lock().times;
        for (name, used) in saved {
            if times.get(name) == Some(used) {
                times.remove(name);
            }
        }
        if times.is_empty() {
            times.shrink_to_fit();
        }
    }
}

impl Volume {
    pub fn last_use(&self, record: &Header) -> u64 {
        let unsaved = self.common.touches.0.lock();
        unsaved.times.get(&(short(&record.name), record.id)).copied().unwrap_or(record.used)
    }

    /// Writes the times of use into the records' headers.
    pub fn save_touches(&self) {
        for some in self.common.touches.to_save().chunks(SAVED_AT_ONCE) {
            let _writer = self.writer.lock();
            let mut records = Vec::new();
            for &((key, id), used) in some {
                let found = self.records(key).into_iter().filter(|(_, record)| record.id == id);
                records.extend(found.map(|(place, record)| (place, Header { used, ..record })));
            }
            records.sort_unstable_by_key(|(place, _)| *place);
            for neighbours in records.chunk_by(|(a, _), (b, _)| a.segment == b.segment) {
                let Ok(file) = self.open_segment(neighbours[0].0.segment, OFlags::RDWR) else {
                    continue;
                };
                for (place, record) in neighbours {
                    let _half_written = self.rewriting.lock();
                    let _ = file.rewrite(place.offset, record);
                }
            }
            self.common.touches.forget(some);
        }
    }
}
