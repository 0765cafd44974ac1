//! The file in which misses are noted for `shadercache explain`.

use parking_lot::Mutex;
use shadercache_model::Miss;
use shadercache_proto::journal::{FILES, encode};
use shadercache_store::Store;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// Each of its two files holds some 16,000 misses, or less beside a small store.
const MAX_BYTES: u64 = 16 << 20;

pub struct Journal {
    folder: Mutex<PathBuf>,
    /// Its cap sets the size of the journal.
    store: Arc<Store>,
}

impl Journal {
    pub fn new(folder: &Path, store: Arc<Store>) -> Self {
        Self { folder: Mutex::new(folder.into()), store }
    }

    pub fn note(&self, mut miss: Miss) {
        miss.seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        if let Err(error) = self.append(&encode(miss), MAX_BYTES.min(self.store.max_size() / 100)) {
            tracing::debug!(%error, "cannot note a miss");
        }
    }

    fn append(&self, record: &[u8], max_bytes: u64) -> io::Result<()> {
        let folder = self.folder.lock();
        let [old, current] = FILES.map(|name| folder.join(name));
        let mut file = File::options().append(true).create(true).open(&current)?;
        file.write_all(record)?;
        if file.metadata()?.len() > max_bytes {
            fs::rename(current, old)?;
        }
        Ok(())
    }
}
