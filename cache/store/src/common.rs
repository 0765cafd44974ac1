//! What the store keeps while its folder comes and goes: the cap, the listeners and the times of use.

use crate::touches::Touches;
use parking_lot::{Condvar, Mutex, RwLock};
use shadercache_model::Digest;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub type Listener = Box<dyn Fn(&Digest) + Send + Sync>;

#[derive(Default)]
pub struct Common {
    pub max_size: AtomicU64,
    /// Bytes outside the store that count towards the cap.
    pub overhead: AtomicU64,
    pub unreported_damage: AtomicU64,
    pub listeners: RwLock<Vec<Listener>>,
    pub touches: Touches,
    pub wakeup: Wakeup,
}

/// Wakes the background thread.
#[derive(Default)]
pub struct Wakeup {
    pub requests: Mutex<Requests>,
    pub changed: Condvar,
}

#[derive(Default)]
pub struct Requests {
    pub work: bool,
    pub stop: bool,
}

impl Wakeup {
    pub fn notify(&self) {
        self.requests.lock().work = true;
        self.changed.notify_one();
    }
}

impl Common {
    /// What is left of the cap for the store.
    pub fn max_size(&self) -> u64 {
        let cap = self.max_size.load(Relaxed);
        cap - self.overhead.load(Relaxed).min(cap / 2)
    }

    pub fn announce_change(&self, key: &Digest) {
        self.listeners.read_recursive().iter().for_each(|listener| listener(key));
    }

    pub fn report_damage(&self, file: impl Display, cause: impl Display) {
        tracing::warn!(%file, %cause, "removing damage from the store");
        self.unreported_damage.fetch_add(1, Relaxed);
    }
}
