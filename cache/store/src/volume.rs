//! The store while it has a folder: opening it, and what its parts share.

use crate::catalog::{BLOCK, Catalog, Segment};
use crate::folder::Folder;
use crate::index::Index;
use crate::readers::Readers;
use crate::segment::{SegmentName, is_passing};
use crate::touches::Touches;
use crate::upkeep::Upkeep;
use crate::write::Writer;
use parking_lot::{Condvar, Mutex, RwLock};
use shadercache_key::Digest;
use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// An index or a stretch of segments up to this size is read before the first request. Beyond it
/// that happens in the background, and the entries concerned miss meanwhile.
const AUDITED_AT_ONCE: u64 = 8 << 20;
const READ_AT_ONCE: u64 = 64 << 20;

pub type Listener = Box<dyn Fn(&Digest) + Send + Sync>;

/// What outlives the deletion of the folder.
#[derive(Default)]
pub struct Common {
    pub max_size: AtomicU64,
    /// Bytes outside the store that count towards the cap.
    pub overhead: AtomicU64,
    pub unreported_damage: AtomicU64,
    pub listeners: RwLock<Vec<Listener>>,
    pub touches: Touches,
    pub bell: Bell,
}

/// Calls the background thread.
#[derive(Default)]
pub struct Bell {
    pub calls: Mutex<Calls>,
    pub rung: Condvar,
}

#[derive(Default)]
pub struct Calls {
    pub work: bool,
    pub stop: bool,
}

impl Bell {
    pub fn ring(&self) {
        self.calls.lock().work = true;
        self.rung.notify_one();
    }
}

impl Common {
    /// What is left of the cap for the store.
    pub fn max_size(&self) -> u64 {
        let cap = self.max_size.load(Relaxed);
        cap - self.overhead.load(Relaxed).min(cap / 2)
    }

    pub fn announce_removal(&self, key: &Digest) {
        self.listeners.read_recursive().iter().for_each(|listener| listener(key));
    }

    pub fn report_damage(&self, file: impl Display, cause: impl Display) {
        tracing::warn!(%file, %cause, "removing damage from the store");
        self.unreported_damage.fetch_add(1, Relaxed);
    }
}

/// Locks are taken in the order of these fields.
pub struct Volume {
    pub upkeep: Mutex<Upkeep>,
    pub writer: Mutex<Writer>,
    /// Held while a header is rewritten in place, when a reader could see half of it.
    pub rewriting: Mutex<()>,
    pub catalog: RwLock<Catalog>,
    pub readers: Readers,
    pub folder: Folder,
    pub common: Arc<Common>,
}

impl Volume {
    pub fn open(folder: Folder, common: Arc<Common>) -> io::Result<Self> {
        let mut names = folder.names()?;
        names.sort();
        let mut catalog = Catalog::default();
        for name in names.iter().filter_map(|name| SegmentName::parse(name)) {
            if catalog.segment(name.number).is_none() {
                catalog
                    .add(Segment::unread(name, folder.length_of(&name.to_string()).unwrap_or(0)));
            } else {
                // Two stores were copied into one folder. It would never be read or evicted.
                let _ = folder.delete(&name.to_string());
            }
        }
        let writer = Writer::after(catalog.segments().next_back());
        let volume = Self {
            upkeep: Mutex::default(),
            writer: Mutex::new(writer),
            rewriting: Mutex::default(),
            catalog: RwLock::new(catalog),
            readers: Readers::default(),
            folder,
            common,
        };
        // A second one is left from a rewrite that did not finish.
        let mut indexes = names.iter().filter(|name| Index::is_named(name));
        if let Some(name) = indexes.next()
            && let Err(error) = volume.adopt_index(name)
        {
            volume.common.report_damage(name, error);
            let _ = volume.folder.delete(name);
        }
        indexes.for_each(|name| drop(volume.folder.delete(name)));
        volume.read_newest_segments();
        Ok(volume)
    }

    fn adopt_index(&self, name: &str) -> io::Result<()> {
        let index = Index::open(self.folder.path.join(name))?;
        let manifest = index.manifest()?;
        let bytes = index.disk_bytes();
        if bytes <= AUDITED_AT_ONCE {
            index.audit()?;
        } else {
            self.upkeep.lock().audit_due = true;
        }
        let mut catalog = self.catalog.write();
        let lost = catalog.adopt_manifest(&manifest);
        // An index that is behind may just not have heard of their eviction.
        if catalog.segments().all(|segment| segment.is_read()) {
            lost.iter().for_each(|name| self.common.report_damage(name, "the file is gone"));
        }
        (catalog.index, catalog.index_bytes) = (Some(Arc::new(index)), bytes);
        Ok(())
    }

    fn read_newest_segments(&self) {
        let mut budget = READ_AT_ONCE;
        for segment in self.segments().into_iter().rev() {
            if segment.known > segment.len {
                self.suspect(segment.name.number, &io::Error::other("the file was cut"));
            } else if !segment.is_read() && budget > 0 {
                budget = budget.saturating_sub(segment.len - segment.known);
                let _ = self.read_segment(segment.name.number);
            }
        }
    }

    /// Oldest first.
    pub fn segments(&self) -> Vec<Segment> {
        self.catalog.read().segments().collect()
    }

    pub fn disk_bytes(&self) -> u64 {
        let catalog = self.catalog.read();
        let folders = 2 * BLOCK;
        match catalog.segment_bytes() + catalog.index_bytes {
            0 => 0,
            files => files + folders,
        }
    }

    /// Has the intact frames of a segment saved and the file deleted, if the error shows damage.
    pub fn suspect(&self, number: u32, error: &io::Error) {
        let mut catalog = self.catalog.write();
        let Some(segment) = catalog.segment(number) else { return };
        if !segment.damaged && !is_passing(error) {
            catalog.update(number, |segment| segment.damaged = true);
            drop(catalog);
            self.common.report_damage(segment.name, error);
            self.common.bell.ring();
        }
    }

    /// Has the index rebuilt.
    pub fn suspect_index(&self, index: &Arc<Index>, error: &io::Error) {
        let mut catalog = self.catalog.write();
        if catalog.index.as_ref().is_some_and(|ours| Arc::ptr_eq(ours, index))
            && !std::mem::replace(&mut catalog.index_failed, true)
        {
            drop(catalog);
            self.common.report_damage(index.path.display(), error);
            self.common.bell.ring();
        }
    }
}
