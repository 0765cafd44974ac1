//! The file in which misses are noted for `shadercache explain`.

use parking_lot::Mutex;
use shadercache_command::explain::{JOURNALS, encode};
use shadercache_proto::Miss;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Each of its two files holds some 16,000 misses, or less beside a small store.
const MAX_BYTES: u64 = 16 << 20;

pub struct Journal(Mutex<PathBuf>);

impl Journal {
    pub fn new(folder: &Path) -> Self {
        Self(Mutex::new(folder.into()))
    }

    pub fn note(&self, mut miss: Miss, store_size: u64) {
        miss.seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        if let Err(error) = self.append(&encode(&miss), MAX_BYTES.min(store_size / 100)) {
            tracing::debug!(%error, "cannot note a miss");
        }
    }

    fn append(&self, record: &[u8], max_bytes: u64) -> io::Result<()> {
        let folder = self.0.lock();
        let [old, current] = JOURNALS.map(|name| folder.join(name));
        let mut file = File::options().append(true).create(true).open(&current)?;
        file.write_all(record)?;
        if file.metadata()?.len() > max_bytes {
            fs::rename(current, old)?;
        }
        Ok(())
    }
}
