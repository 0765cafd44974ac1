//! The catalog's rows in sled.
//!
//! Rows are packed into 65,536 buckets, because sled's memory and its time to open grow with the
//! number of its keys. It can panic on a damaged file and lose keys from a cut one, so every call
//! is guarded, and a sum over all buckets shows whether any went missing.

use crate::error::Damage;
use crate::folder::BLOCK;
use crate::frame::short;
use crate::row::{Row, Rows};
use shadercache_model::Digest;
use shadercache_platform::held_folder::{allocated_bytes, create_private, make_private};
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, io, thread};

const PREFIX: &str = "index-";
/// These two sort after every bucket.
const COVERAGE: &[u8] = b"\xff\xffmanifest";
const TOTALS: &[u8] = b"\xff\xfftotals";
/// Stands in the index's folder while sled opens it. If that ends the process, the next one knows.
const OPENING: &str = "opening";
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);
const CACHE_BYTES: u64 = 8 << 20;
const BUCKETS_PER_BATCH: usize = 512;

/// A row to add (true) or to take out (false).
pub type Change = (Row, bool);

pub struct Index {
    /// Taken only to be dropped under guard.
    db: Option<sled::Db>,
    pub path: PathBuf,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Totals {
    bytes: u64,
    sum: u64,
}

impl Totals {
    fn exchange(&mut self, old: &[u8], new: &[u8]) {
        let hash = |bucket: &[u8]| if bucket.is_empty() { 0 } else { short(&Digest::of(bucket)) };
        self.bytes = self.bytes.wrapping_add(new.len() as u64).wrapping_sub(old.len() as u64);
        self.sum ^= hash(old) ^ hash(new);
    }

    fn read(db: &sled::Db) -> io::Result<Self> {
        let stored = db.get(TOTALS)?.and_then(|value| value.as_ref().try_into().ok());
        let both = stored.map_or(0, u128::from_le_bytes);
        Ok(Self { bytes: both as u64, sum: (both >> 64) as u64 })
    }

    fn commit(self, db: &sled::Db, mut batch: sled::Batch) -> io::Result<()> {
        batch.insert(TOTALS, &[self.bytes.to_le_bytes(), self.sum.to_le_bytes()].concat()[..]);
        Ok(db.apply_batch(batch)?)
    }
}

fn guarded<T>(call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err(Damage::IndexPanic.into()))
}

fn unpack(bucket: &[u8]) -> impl Iterator<Item = Row> {
    bucket.as_chunks().0.iter().map(|row| Row(u128::from_be_bytes(*row)))
}

impl Index {
    pub fn is_named(name: &str) -> bool {
        name.starts_with(PREFIX)
    }

    /// Each index gets a new name, because sled lets go of the old one's files in its own time.
    pub fn create(folder: &Path) -> io::Result<Self> {
        let now = crate::frame::micros(std::time::SystemTime::now());
        let path = folder.join(format!("{PREFIX}{now:016x}"));
        create_private(&path)?;
        Self::open(path.clone()).inspect_err(|_| {
            let _ = fs::remove_dir_all(path);
        })
    }

    pub fn open(path: PathBuf) -> io::Result<Self> {
        let marker = path.join(OPENING);
        fs::File::create_new(&marker)?;
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().name("index-open".into()).spawn(move || {
            let _ = sender.send(guarded(|| Self::open_sled(path)));
        })?;
        let index = receiver.recv_timeout(OPEN_TIMEOUT).map_err(io::Error::other)??;
        fs::remove_file(marker)?;
        Ok(index)
    }

    fn open_sled(path: PathBuf) -> io::Result<Self> {
        let config = sled::Config::new().path(&path).cache_capacity(CACHE_BYTES);
        let config = config.flush_every_ms(None);
        // The lock of an index that this process has just closed lasts a moment longer.
        for _ in 0..100 {
            match fs::File::open(path.join("db")).map(|file| file.try_lock()) {
                Ok(Err(fs::TryLockError::WouldBlock)) => thread::sleep(Duration::from_millis(10)),
                _ => break,
            }
        }
        Ok(Self { db: Some(config.open()?), path })
    }

    fn with<T>(&self, call: impl FnOnce(&sled::Db) -> io::Result<T>) -> io::Result<T> {
        guarded(|| call(self.db.as_ref().ok_or(io::ErrorKind::NotConnected)?))
    }

    pub fn rows(&self, wanted: &Rows) -> io::Result<Vec<Row>> {
        let (first, last) = (wanted.start().bucket(), wanted.end().bucket());
        self.with(|db| {
            let buckets = if first == last {
                db.get(first)?.into_iter().collect()
            } else {
                db.range(first..=last).values().collect::<Result<Vec<_>, _>>()?
            };
            let rows = buckets.iter().flat_map(|bucket| unpack(bucket));
            Ok(rows.filter(|row| wanted.contains(row)).collect())
        })
    }

    pub fn coverage(&self) -> io::Result<Vec<u8>> {
        let coverage = self.with(|db| Ok(db.get(COVERAGE)?))?;
        coverage.map(|bytes| bytes.to_vec()).ok_or_else(|| Damage::NoCoverage.into())
    }

    /// Applies sorted changes. Each bucket that they touch also loses the rows that `keep` refuses.
    pub fn merge(&self, changes: &[Change], keep: impl Fn(Row) -> bool) -> io::Result<()> {
        let buckets: Vec<_> = changes.chunk_by(|a, b| a.0.bucket() == b.0.bucket()).collect();
        self.with(|db| {
            let mut totals = Totals::read(db)?;
            for some in buckets.chunks(BUCKETS_PER_BATCH) {
                let mut batch = sled::Batch::default();
                for changes in some {
                    let key = changes[0].0.bucket();
                    let old = db.get(key)?.unwrap_or_default();
                    let rows = apply(unpack(&old), changes).into_iter().filter(|row| keep(*row));
                    let new: Vec<u8> = rows.flat_map(|row| row.0.to_be_bytes()).collect();
                    totals.exchange(&old, &new);
                    batch.insert(&key, new);
                }
                totals.commit(db, batch)?;
            }
            Ok(())
        })
    }

    /// Records which frames the rows cover, and makes all of it durable.
    pub fn commit(&self, coverage: &[u8]) -> io::Result<()> {
        self.with(|db| {
            db.insert(COVERAGE, coverage)?;
            db.flush()?;
            Ok(())
        })
    }

    pub fn audit(&self) -> io::Result<()> {
        self.with(|db| {
            let mut found = Totals::default();
            for bucket in db.range(..COVERAGE).values() {
                found.exchange(&[], &bucket?);
            }
            if found == Totals::read(db)? { Ok(()) } else { Err(Damage::LostRows.into()) }
        })
    }

    pub fn row_bytes(&self) -> io::Result<u64> {
        self.with(|db| Ok(Totals::read(db)?.bytes))
    }

    /// Measures sled's files and, since it makes them for all to read, closes them to others.
    pub fn disk_bytes(&self) -> u64 {
        let folders = [self.path.clone(), self.path.join("blobs")];
        let files = folders.iter().flat_map(fs::read_dir).flatten().flatten();
        let sizes = files.filter_map(|file| {
            let found = file.metadata().ok()?;
            let _ = make_private(&file.path(), &found);
            Some(found.len().max(allocated_bytes(&file.path(), &found)))
        });
        sizes.sum::<u64>() + BLOCK
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        let db = self.db.take();
        let _ = catch_unwind(AssertUnwindSafe(|| drop(db)));
    }
}

pub fn apply(rows: impl IntoIterator<Item = Row>, changes: &[Change]) -> BTreeSet<Row> {
    let mut rows: BTreeSet<Row> = rows.into_iter().collect();
    for &(row, present) in changes {
        if present {
            rows.insert(row);
        } else {
            rows.remove(&row);
        }
    }
    rows
}
