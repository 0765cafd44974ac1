//! The store as its users see it. It works on, empty, while it has no usable folder.

use crate::common::{Common, Requests};
use crate::evict::{HIGH_WATER, OVERFLOW};
use crate::folder::{FORMAT, newest_format, path_in};
use crate::frame::{Header, Kind, short};
use crate::row::Row;
use crate::upkeep::Tasks;
use crate::verify::Verified;
use crate::volume::Volume;
use crate::write::NewEntry;
use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use shadercache_model::{Digest, Entry, EntryKind};
use shadercache_platform::held_folder::{HeldFolder, create_private};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

/// How often new rows are saved. A crash loses no entry, however long this is.
const SAVE_EVERY: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Entries, without those for which [`EntryKind::is_part`] holds.
    pub entries: u64,
    /// Disk blocks taken, the index included.
    pub bytes: u64,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the store in {} has format {found}, from a newer shadercache; this one reads format {FORMAT}. \
     Upgrade, or set SHADERCACHE_DIR to another folder",
    dir.display()
)]
pub struct OpenError {
    pub dir: PathBuf,
    pub found: u32,
}

/// Blocking, and safe to share between threads.
pub struct Store {
    location: Arc<Location>,
    maintainer: Option<JoinHandle<()>>,
}

struct Location {
    dir: PathBuf,
    common: Arc<Common>,
    attaching: Mutex<()>,
    volume: RwLock<Option<Arc<Volume>>>,
}

impl Location {
    fn refuse_newer(dir: &Path) -> Result<(), OpenError> {
        match newest_format(dir) {
            Some(found) if found > FORMAT => Err(OpenError { dir: dir.to_owned(), found }),
            _ => Ok(()),
        }
    }

    fn current(&self) -> Option<Arc<Volume>> {
        self.volume.read().clone()
    }

    /// The volume of the folder that is at the path now, which is made if `create` is set.
    fn attach(&self, create: bool) -> io::Result<Arc<Volume>> {
        let in_place = || self.current().filter(|volume| volume.folder.is_in_place());
        if let Some(volume) = in_place() {
            return Ok(volume);
        }
        let _attaching = self.attaching.lock();
        if let Some(volume) = in_place() {
            return Ok(volume);
        }
        let deleted = self.volume.write().take();
        if deleted.is_some() {
            tracing::warn!(dir = %self.dir.display(), "the store's folder was deleted");
        }
        Self::refuse_newer(&self.dir).map_err(io::Error::other)?;
        let volume = self.lock_folder(create)?;
        // A folder that appears may be only half unpacked, so its index is not used.
        volume.find_arrivals();
        *self.volume.write() = Some(volume.clone());
        Ok(volume)
    }

    fn start(&self) -> io::Result<()> {
        let volume = self.lock_folder(true)?;
        volume.load()?;
        *self.volume.write() = Some(volume);
        self.common.wakeup.notify();
        Ok(())
    }

    fn lock_folder(&self, create: bool) -> io::Result<Arc<Volume>> {
        let path = path_in(&self.dir);
        if create {
            create_private(&path)?;
        }
        Ok(Arc::new(Volume::new(HeldFolder::lock(path)?, self.common.clone())))
    }

    /// The volume, with whatever another program has put into the folder.
    fn refreshed(&self) -> Option<Arc<Volume>> {
        self.attach(false).ok().inspect(|volume| volume.notice_arrivals())
    }

    fn maintain(&self, tasks: Tasks) -> bool {
        let Ok(volume) = self.attach(false) else { return true };
        let done = volume.maintain(tasks);
        done.inspect_err(|error| tracing::debug!(%error, "the store's upkeep has to wait")).is_ok()
    }

    fn maintain_until_stopped(&self) {
        let wakeup = &self.common.wakeup;
        let mut next_save = Instant::now() + SAVE_EVERY;
        loop {
            let mut requests = wakeup.requests.lock();
            wakeup.changed.wait_while_until(
                &mut requests,
                |requests| !requests.work && !requests.stop,
                next_save,
            );
            if requests.stop {
                return;
            }
            requests.work = false;
            drop(requests);
            let due = Instant::now() >= next_save;
            let done = self.maintain(if due { Tasks::Regular } else { Tasks::Urgent });
            if due {
                next_save = Instant::now() + SAVE_EVERY;
            }
            if !done {
                let running = |requests: &mut Requests| !requests.stop;
                wakeup.changed.wait_while_for(
                    &mut wakeup.requests.lock(),
                    running,
                    PAUSE_AFTER_FAILURE,
                );
            }
        }
    }
}

impl Store {
    /// Fails only for a store of a newer format, which is left untouched.
    pub fn open(dir: &Path, max_size: u64) -> Result<Self, OpenError> {
        Location::refuse_newer(dir)?;
        let location = Arc::new(Location {
            dir: dir.to_owned(),
            common: Arc::new(Common { max_size: max_size.into(), ..Common::default() }),
            attaching: Mutex::default(),
            volume: RwLock::default(),
        });
        if let Err(error) = location.start() {
            tracing::warn!(dir = %dir.display(), %error, "cannot use the store for now");
        }
        let shared = location.clone();
        // Without the thread, writers do its urgent work themselves.
        let maintainer = thread::Builder::new()
            .name("store".into())
            .spawn(move || shared.maintain_until_stopped());
        Ok(Self { location, maintainer: maintainer.ok() })
    }

    /// The intact entries under a key, newest first.
    pub fn entries(&self, key: &Digest) -> Vec<Entry> {
        let read = |volume: Arc<Volume>| volume.entries(short(key), |record| record.name == *key);
        self.location.refreshed().map(read).unwrap_or_default()
    }

    /// Marks the entry as used. None if its result is evicted, damaged or over `max_bytes`.
    pub fn result(&self, entry: &Entry, max_bytes: u64) -> Option<Bytes> {
        let volume = self.location.current()?;
        let mut search = volume.unpack(&entry.result, max_bytes);
        match search.found.pop() {
            Some(Ok(content)) => {
                self.touch(&entry.key, &entry.id);
                return Some(content);
            }
            Some(Err(bytes)) => {
                tracing::warn!(key = %entry.key, bytes, max_bytes, "a stored result is over the limit");
            }
            None if search.complete => volume.remove_orphan(entry),
            None => {}
        }
        None
    }

    /// As [`Self::result`], but quick: a larger result is not even read, and nothing is mended.
    pub fn small_result(&self, entry: &Entry, max_bytes: u64) -> Option<Bytes> {
        let content = self.location.current()?.unpack_small(&entry.result, max_bytes)?;
        self.touch(&entry.key, &entry.id);
        Some(content)
    }

    /// Marks an entry as used, without touching the disk.
    pub fn touch(&self, key: &Digest, id: &Digest) {
        if self.location.common.touches.note(key, id) {
            self.location.common.wakeup.notify();
        }
    }

    /// Replaces an entry with the same key and manifest. The entry outlives a killed process from the
    /// moment that this returns.
    pub fn put(&self, new: NewEntry) -> io::Result<Entry> {
        self.put_from(new, "", SystemTime::now())
    }

    /// Stores an entry that was made elsewhere, and earlier.
    pub fn put_from(&self, new: NewEntry, origin: &str, created: SystemTime) -> io::Result<Entry> {
        self.put_used(new, origin, created, SystemTime::now())
    }

    pub(crate) fn put_used(
        &self,
        new: NewEntry,
        origin: &str,
        created: SystemTime,
        used: SystemTime,
    ) -> io::Result<Entry> {
        let volume = self.location.attach(true)?;
        let entry = volume.put(new, origin, created, used)?;
        if volume.is_above(OVERFLOW) || volume.has_many_recent_rows(3) {
            self.location.maintain(Tasks::Urgent);
        } else if volume.is_above(HIGH_WATER) || volume.has_many_recent_rows(1) {
            self.location.common.wakeup.notify();
        }
        Ok(entry)
    }

    /// Whether a new entry is unlikely to wait for eviction, a rebuild or another writer.
    pub fn is_at_ease(&self) -> bool {
        self.location.current().is_some_and(|volume| {
            !(volume.upkeep.is_locked() || volume.writer.is_locked() || volume.is_above(HIGH_WATER))
        })
    }

    /// The volume once no entry is hidden by a rebuild.
    pub(crate) fn whole(&self) -> Option<Arc<Volume>> {
        let volume = self.location.refreshed()?;
        if !volume.knows_everything() {
            self.location.maintain(Tasks::Urgent);
        }
        Some(volume)
    }

    /// Removes one entry, or all under a key. Returns how many there were.
    pub fn remove(&self, key: &Digest, id: Option<&Digest>) -> u64 {
        let doomed = |record: &Header| id.is_none_or(|id| short(id) == record.id);
        // Whoever names an entry has found it, and need not wait for a rebuild of the index.
        let volume = if id.is_some() { self.location.current() } else { self.whole() };
        volume.map_or(0, |volume| volume.remove(key, doomed))
    }

    /// Every entry of a kind once, in bounded memory.
    pub fn scan(&self, kind: EntryKind) -> impl Iterator<Item = Entry> + '_ {
        self.whole().into_iter().flat_map(move |volume| {
            let lister = volume.clone();
            let names = Row::pages().flat_map(move |page| lister.names(page));
            names.flat_map(move |name| {
                volume.entries(name, |record| record.kind == Kind::Record(kind))
            })
        })
    }

    /// The callback learns the key of each entry that is evicted, replaced or removed, or that
    /// appears by other means than [`Self::put`]. It may run within any call, and must not call the
    /// store.
    pub fn on_change(&self, callback: Box<dyn Fn(&Digest) + Send + Sync>) {
        self.location.common.listeners.write().push(callback);
    }

    pub fn clear(&self) -> io::Result<()> {
        self.location.attach(true)?.clear()
    }

    pub fn usage(&self) -> Usage {
        let Some(volume) = self.location.refreshed() else { return Usage::default() };
        // Entries in a damaged segment are counted only once it is known which of them survive.
        if volume.segments().iter().any(|segment| segment.damaged) && volume.knows_everything() {
            self.location.maintain(Tasks::Urgent);
        }
        let entries = volume.catalog.read().entries();
        Usage { entries, bytes: volume.disk_bytes() }
    }

    pub fn max_size(&self) -> u64 {
        self.location.common.max_size.load(Relaxed)
    }

    /// A lower cap shrinks the store in the background.
    pub fn set_max_size(&self, bytes: u64) {
        if self.max_size() != bytes {
            self.location.common.max_size.store(bytes, Relaxed);
            self.location.common.wakeup.notify();
        }
    }

    /// Leaves room under the cap for files that are kept beside the store.
    pub fn set_overhead(&self, bytes: u64) {
        if self.location.common.overhead.swap(bytes, Relaxed) < bytes {
            self.location.common.wakeup.notify();
        }
    }

    /// The bytes that an entry's result takes on disk.
    pub fn stored_size(&self, entry: &Entry) -> Option<u64> {
        self.location.current()?.stored_blob(&entry.result, None).found.pop()
    }

    /// Returns once a new entry would not have to wait, which shows that the store is not stuck.
    pub fn await_writers(&self) {
        if let Some(volume) = self.location.current() {
            drop(volume.writer.lock());
        }
    }

    /// Checks every byte and removes what is damaged. It stops if `progress` returns false.
    pub fn verify(&self, progress: impl FnMut(Verified) -> bool) -> io::Result<Verified> {
        self.location.attach(true)?.verify(progress)
    }

    /// What the background thread does from time to time.
    #[cfg(test)]
    pub(crate) fn maintain_now(&self) {
        self.location.maintain(Tasks::Regular);
    }

    /// Finishes the background work: eviction, repairs and saving the index.
    pub fn flush(&self) {
        if let Ok(volume) = self.location.attach(false) {
            volume.check_presence();
        }
        self.location.maintain(Tasks::All);
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let wakeup = &self.location.common.wakeup;
        wakeup.requests.lock().stop = true;
        wakeup.changed.notify_one();
        if let Some(maintainer) = self.maintainer.take() {
            let _ = maintainer.join();
        }
        self.location.maintain(Tasks::All);
    }
}
