//! Starts a process once, however many jobs want it at that moment.

use crate::error::NotWarm;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock, Weak};

enum Slot<T> {
    /// All who come meanwhile wait for this one start, and share its outcome.
    Starting(Arc<OnceLock<Result<Arc<T>, NotWarm>>>),
    Running(Weak<T>),
}

/// It knows a process for as long as anything else holds it.
pub struct Starts<K, T>(Mutex<HashMap<K, Slot<T>>>);

impl<K, T> Default for Starts<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Copy + Eq + Hash, T> Starts<K, T> {
    pub fn get_or_start(
        &self,
        key: K,
        start: impl FnOnce() -> Result<Arc<T>, NotWarm>,
    ) -> Result<Arc<T>, NotWarm> {
        let mut slots = self.0.lock();
        slots.retain(|_, slot| !matches!(slot, Slot::Running(gone) if gone.strong_count() == 0));
        if let Some(Slot::Running(process)) = slots.get(&key)
            && let Some(process) = process.upgrade()
        {
            return Ok(process);
        }
        let cell = match slots.get(&key) {
            Some(Slot::Starting(cell)) => cell.clone(),
            _ => Arc::default(),
        };
        slots.insert(key, Slot::Starting(cell.clone()));
        drop(slots);
        let start_and_note = || {
            let started = start();
            match &started {
                Ok(process) => self.0.lock().insert(key, Slot::Running(Arc::downgrade(process))),
                Err(_) => self.0.lock().remove(&key),
            };
            started
        };
        cell.get_or_init(start_and_note).clone()
    }

    /// The next caller starts another in place of this one.
    pub fn forget(&self, key: K, process: &Arc<T>) {
        let mut slots = self.0.lock();
        if matches!(slots.get(&key), Some(Slot::Running(it)) if it.as_ptr() == Arc::as_ptr(process))
        {
            slots.remove(&key);
        }
    }
}
