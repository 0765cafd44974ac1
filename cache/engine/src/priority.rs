//! The priority of a request, which rises when a more urgent one comes to wait for it.

use shadercache_model::Priority;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// Clones stand for the same request.
#[derive(Clone, Debug)]
pub struct SharedPriority(Arc<AtomicU8>);

impl From<Priority> for SharedPriority {
    fn from(priority: Priority) -> Self {
        Self(Arc::new(AtomicU8::new(priority as u8)))
    }
}

impl SharedPriority {
    /// The higher one goes first.
    pub(crate) fn rank(&self) -> u8 {
        self.0.load(Relaxed)
    }

    pub(crate) fn raise_to(&self, other: &Self) {
        self.0.fetch_max(other.rank(), Relaxed);
    }
}
