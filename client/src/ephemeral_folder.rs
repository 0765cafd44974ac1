//! The folder of the one ephemeral daemon that all library clients of a process share.

use parking_lot::Mutex;
use std::io;
use std::sync::{Arc, Weak};
use tempfile::TempDir;

static SHARED: Mutex<Weak<TempDir>> = Mutex::new(Weak::new());

/// The folder is deleted with the last of these that has used it, and its daemon then ends.
#[derive(Default)]
pub struct EphemeralFolder(Mutex<Option<Arc<TempDir>>>);

impl EphemeralFolder {
    pub fn get(&self) -> io::Result<Arc<TempDir>> {
        let mut shared = SHARED.lock();
        let folder = shared.upgrade().map_or_else(|| tempfile::tempdir().map(Arc::new), Ok)?;
        *shared = Arc::downgrade(&folder);
        Ok(self.0.lock().insert(folder).clone())
    }
}
