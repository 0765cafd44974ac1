//! When each entry was last used. A hit notes that in memory; it reaches the disk much later.

use crate::frame::{Header, micros, short};
use parking_lot::Mutex;
use shadercache_model::Digest;
use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

const MAX_TOUCHES: usize = 900_000;
/// Saving a time costs half as much as the hit, so it waits for a pause in the build.
const PAUSE: Duration = Duration::from_secs(3);
/// Or this long, which is what a crash can lose of the order of eviction.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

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

    pub fn last_use(&self, record: &Header) -> u64 {
        self.0.lock().times.get(&(short(&record.name), record.id)).copied().unwrap_or(record.used)
    }

    pub fn are_due(&self) -> bool {
        let unsaved = self.0.lock();
        let has_waited = |(first, last): (Instant, Instant)| {
            last.elapsed() > PAUSE || first.elapsed() > LONGEST_WAIT
        };
        unsaved.times.len() >= MAX_TOUCHES / 2 || unsaved.first_and_last.is_some_and(has_waited)
    }

    /// In the order of the index.
    pub fn to_save(&self) -> Vec<(Name, u64)> {
        let mut unsaved = self.0.lock();
        unsaved.first_and_last = None;
        let mut times: Vec<_> = unsaved.times.iter().map(|(name, used)| (*name, *used)).collect();
        drop(unsaved);
        times.sort_unstable();
        times
    }

    pub fn forget(&self, saved: &[(Name, u64)]) {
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
