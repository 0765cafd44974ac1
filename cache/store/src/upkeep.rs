//! The background work: rebuilding, repairing, evicting, and writing the index.

use crate::evict::HIGH_WATER;
use crate::index::Index;
use crate::row::Row;
use crate::volume::Volume;
use shadercache_platform::held_folder::Access;
use std::collections::HashSet;
use std::sync::Arc;
use std::{fs, io};

/// Under a smaller cap sled's fixed costs would crowd out entries, and reading the segments'
/// headers at each start is as quick as opening it. All rows then stay in memory.
const SMALLEST_INDEXED_STORE: u64 = 32 << 20;
/// The number of rows in memory at which they are written to the index.
pub const RECENT_ROWS: usize = 200_000;
/// sled's file does not shrink. It is written afresh once it exceeds its rows by this much.
const INDEX_GROWTH: u64 = 6;
const INDEX_SLACK: u64 = 2 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tasks {
    Urgent,
    Regular,
    All,
}

impl Volume {
    pub fn maintain(&self, tasks: Tasks) -> io::Result<()> {
        let mut upkeep = self.upkeep.lock();
        if std::mem::take(&mut upkeep.audit_due) {
            self.audit_index();
        }
        self.find_arrivals();
        self.settle_arrivals(tasks == Tasks::All);
        self.catch_up()?;
        if tasks == Tasks::All || self.common.touches.are_due() {
            self.save_touches();
        }
        let evicted = if self.is_above(HIGH_WATER) { self.evict() } else { Ok(()) };
        let salvaged = self.salvage().and_then(|()| self.join_small_segments());
        if tasks != Tasks::Urgent || self.has_many_recent_rows(1) {
            self.save_rows()?;
        }
        self.readers.close_all();
        evicted.and(salvaged)
    }

    pub fn has_many_recent_rows(&self, times: usize) -> bool {
        self.wants_index() && self.catalog.read().recent.len() >= times * RECENT_ROWS
    }

    fn wants_index(&self) -> bool {
        self.common.max_size() >= SMALLEST_INDEXED_STORE
    }

    pub fn audit_index(&self) {
        let index = self.catalog.read().index.clone();
        if let Some(index) = index
            && let Err(error) = index.audit()
        {
            self.suspect_index(&index, &error);
        }
    }

    /// Gives every frame its rows. The caller holds `upkeep`.
    pub fn catch_up(&self) -> io::Result<()> {
        if self.catalog.read().index_failed {
            self.discard_index();
        }
        let mut can_save = true;
        for segment in self.segments().iter().rev().filter(|segment| !segment.is_read()) {
            if self.common.wakeup.requests.lock().stop {
                return Err(io::ErrorKind::Interrupted.into());
            }
            self.read_segment(segment.number)?;
            if can_save && self.has_many_recent_rows(1) {
                can_save = self.save_rows().is_ok();
            }
        }
        Ok(())
    }

    pub fn discard_index(&self) {
        let index = {
            let _still = self.writer.lock();
            self.catalog.write().forget_rows()
        };
        self.delete_index(index);
    }

    fn delete_index(&self, index: Option<Arc<Index>>) {
        if let Some(path) = index.map(|index| index.path.clone())
            && self.folder.is_in_place()
        {
            let _ = fs::remove_dir_all(path);
        }
    }

    fn create_index(&self) -> io::Result<Index> {
        if !self.folder.is_in_place() {
            return Err(io::ErrorKind::NotFound.into());
        }
        Index::create(&self.folder.path)
    }

    /// Moves the rows in memory to the index.
    pub fn save_rows(&self) -> io::Result<()> {
        if !self.wants_index() || !self.catalog.read().dirty {
            return self.trim_index();
        }
        let (changes, coverage, current) = {
            let _still = self.writer.lock();
            let mut catalog = self.catalog.write();
            catalog.dirty = false;
            (catalog.changes(Row::ALL), catalog.coverage(), catalog.index.clone())
        };
        let index = current.map_or_else(|| self.create_index().map(Arc::new), Ok);
        let saved = index.and_then(|index| {
            let written = index.merge(&changes, self.is_current());
            let written = written.and_then(|()| index.commit(&coverage));
            self.settle(index, written)
        });
        if saved.is_err() {
            self.catalog.write().dirty = true;
        }
        saved?;
        for some in changes.chunks(1024) {
            let mut catalog = self.catalog.write();
            for (row, present) in some {
                if catalog.recent.get(row) == Some(present) {
                    catalog.recent.remove(row);
                }
            }
        }
        self.trim_index()
    }

    /// Puts an index into use if writing it went well. Returns the outcome of the writing.
    fn settle(&self, index: Arc<Index>, written: io::Result<()>) -> io::Result<()> {
        let in_use = self.catalog.read().index.as_ref().is_some_and(|old| Arc::ptr_eq(old, &index));
        match &written {
            Ok(()) => {
                let bytes = index.disk_bytes();
                let mut catalog = self.catalog.write();
                catalog.index_bytes = bytes;
                let old = catalog.index.replace(index);
                drop(catalog);
                self.delete_index(old.filter(|_| !in_use));
            }
            Err(error) if in_use => self.suspect_index(&index, error),
            Err(_) => self.delete_index(Some(index)),
        }
        written
    }

    /// Tells the rows of today's segments from those of deleted ones.
    fn is_current(&self) -> impl Fn(Row) -> bool {
        let numbers: HashSet<u32> = self.segments().iter().map(|s| s.number).collect();
        move |row| numbers.contains(&row.place().segment)
    }

    /// Keeps the index in proportion to the store.
    pub fn trim_index(&self) -> io::Result<()> {
        let Some(index) = self.catalog.read().index.clone() else { return Ok(()) };
        let suspect = |error: &io::Error| self.suspect_index(&index, error);
        let (bytes, segment_bytes) = {
            let catalog = self.catalog.read();
            (catalog.index_bytes, catalog.segment_bytes())
        };
        if !self.wants_index() && segment_bytes < SMALLEST_INDEXED_STORE {
            return self.drop_index(index.clone()).inspect_err(suspect);
        }
        // No frame is smaller than three times its rows, so any rows beyond that are stale.
        let needed = index.row_bytes().inspect_err(suspect)?.min(segment_bytes / 3);
        if bytes > INDEX_SLACK + INDEX_GROWTH * needed { self.rewrite_index() } else { Ok(()) }
    }

    /// Takes all rows into memory and deletes the index.
    fn drop_index(&self, index: Arc<Index>) -> io::Result<()> {
        let is_current = self.is_current();
        for page in Row::pages() {
            let rows = index.rows(&page)?;
            let mut catalog = self.catalog.write();
            for row in rows.into_iter().filter(|row| is_current(*row)) {
                catalog.recent.entry(row).or_insert(true);
            }
        }
        let mut catalog = self.catalog.write();
        (catalog.index, catalog.index_bytes, catalog.dirty) = (None, 0, true);
        drop(catalog);
        self.delete_index(Some(index));
        Ok(())
    }

    pub fn rewrite_index(&self) -> io::Result<()> {
        let Some(old) = self.catalog.read().index.clone() else { return Ok(()) };
        let suspect = |error: &io::Error| self.suspect_index(&old, error);
        // The copy gets a sum of its own, which would hide a loss.
        let coverage = old.audit().and_then(|()| old.coverage()).inspect_err(suspect)?;
        let new = Arc::new(self.create_index()?);
        let is_current = self.is_current();
        let copied = Row::pages().try_for_each(|page| {
            let rows = old.rows(&page).inspect_err(suspect)?.into_iter();
            let kept: Vec<_> = rows.filter(|row| is_current(*row)).map(|row| (row, true)).collect();
            new.merge(&kept, |_| true)
        });
        let written = copied.and_then(|()| new.commit(&coverage));
        drop(old);
        self.settle(new, written)
    }

    pub fn clear(&self) -> io::Result<()> {
        let _upkeep = self.upkeep.lock();
        self.find_arrivals();
        self.settle_arrivals(true);
        let mut keys = Vec::new();
        let mut writer = self.writer.lock();
        writer.head = None;
        let index = self.catalog.write().forget_rows();
        self.delete_index(index);
        let deleted = self.segments().iter().try_for_each(|segment| {
            if let Ok(file) = self.open_segment(segment.number, Access::Read) {
                let records = file.walk(0).flatten().filter(|(_, header)| header.kind.is_record());
                keys.extend(records.map(|(_, header)| header.name));
            }
            self.delete_segment(segment.number)
        });
        self.catalog.write().dirty = false;
        drop(writer);
        keys.iter().for_each(|key| self.common.announce_change(key));
        self.common.wakeup.notify();
        deleted
    }

    /// Notices segments that were deleted behind the store's back.
    pub fn check_presence(&self) {
        for segment in self.segments() {
            if let Err(error) = self.folder.length_of(&segment.name.to_string()) {
                self.suspect(segment.number, &error);
            }
        }
    }
}
