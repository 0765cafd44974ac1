//! The store while it has a folder: what its parts share.

use crate::catalog::{Catalog, Segment};
use crate::common::Common;
use crate::folder::BLOCK;
use crate::index::Index;
use crate::readers::Readers;
use crate::recent::RecentBlobs;
use parking_lot::{Mutex, RwLock};
use shadercache_platform::held_folder::{HeldFolder, is_out_of_resources};
use std::io;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

/// Whoever holds this may delete segments and replace the index.
#[derive(Default)]
pub struct Upkeep {
    pub audit_due: bool,
}

/// Whoever holds this may change segments.
#[derive(Default)]
pub struct Writer {
    /// The segment that new frames go to. It is always one that this process began: a saved copy
    /// of the store may hold any other, and unpacking that must not overwrite new entries.
    pub head: Option<u32>,
    /// The segment that is being emptied. No new record may rely on a blob in it.
    pub leaving: Option<u32>,
    /// The bytes of all new entries so far.
    pub added: u64,
}

/// What the last search for copied segments saw.
pub struct Watch {
    pub modified: Option<SystemTime>,
    /// Until then, lookups repeat the search.
    pub until: Instant,
    pub next_search: Instant,
}

/// Locks are taken in the order of these fields.
pub struct Volume {
    pub upkeep: Mutex<Upkeep>,
    pub watch: Mutex<Watch>,
    pub writer: Mutex<Writer>,
    /// Held while a header is rewritten in place, when a reader could see half of it.
    pub rewriting: Mutex<()>,
    pub catalog: RwLock<Catalog>,
    pub readers: Readers,
    pub recent: RecentBlobs,
    pub folder: HeldFolder,
    pub common: Arc<Common>,
}

impl Volume {
    /// It knows no segment yet.
    pub fn new(folder: HeldFolder, common: Arc<Common>) -> Self {
        let now = Instant::now();
        Self {
            upkeep: Mutex::default(),
            watch: Mutex::new(Watch { modified: None, until: now, next_search: now }),
            writer: Mutex::default(),
            rewriting: Mutex::default(),
            catalog: RwLock::default(),
            readers: Readers::default(),
            recent: RecentBlobs::default(),
            folder,
            common,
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
        if !segment.damaged && !is_out_of_resources(error) {
            catalog.update(number, |segment| segment.damaged = true);
            drop(catalog);
            self.common.report_damage(segment.name, error);
            self.common.wakeup.notify();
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
            self.common.wakeup.notify();
        }
    }
}
