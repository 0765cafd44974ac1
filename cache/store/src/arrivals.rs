//! Learning which segments the folder holds: at the start, and when another program copies some in.
//!
//! A segment is never renamed or refused, so unpacking saved stores into one folder merges them.

use crate::catalog::Arrival;
use crate::error::Damage;
use crate::index::Index;
use crate::row::Place;
use crate::segment::{SegmentFile, SegmentName};
use crate::volume::Volume;
use shadercache_platform::held_folder::{Access, is_out_of_resources};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// An index or a stretch of segments up to this size is read before the next request. Beyond it
/// that happens in the background, and the entries concerned miss meanwhile.
const AUDITED_AT_ONCE: u64 = 8 << 20;
const READ_AT_ONCE: u64 = 64 << 20;
/// A file that has kept its length for so long is taken to be whole. Only then is a cut frame damage.
const COPYING_PAUSE: Duration = Duration::from_secs(30);
/// Of any file system's times.
const COARSEST_TICK: Duration = Duration::from_secs(2);
/// After a change, lookups search the folder for at most one part in so many of the time.
const SEARCH_SHARE: u32 = 50;

impl Volume {
    /// For the start, when no other program is writing to the folder.
    pub fn load(&self) -> io::Result<()> {
        let files = self.segment_files()?;
        // sled opens nothing that it cannot write.
        let indexes = if self.folder.is_read_only { Vec::new() } else { self.index_names()? };
        let mut indexes = indexes.into_iter();
        let mut lost = Vec::new();
        if let Some(name) = indexes.next() {
            match self.adopt_index(&name, &files) {
                Ok(gone) => lost = gone,
                Err(error) => {
                    self.common.report_damage(&name, error);
                    let _ = self.folder.delete(&name);
                }
            }
        }
        // Any other is left from a rewrite that did not finish, or came with another store.
        indexes.for_each(|name| drop(self.folder.delete(&name)));
        let indexed = self.catalog.read().by_name();
        for (name, len) in files.into_iter().filter(|(name, _)| !indexed.contains_key(name)) {
            self.catalog.write().add(name, len);
        }
        // An index that is behind may just not have heard of their eviction.
        if self.knows_everything() {
            lost.iter().for_each(|name| self.common.report_damage(name, "the file is gone"));
        }
        for segment in self.segments().iter().filter(|segment| segment.known > segment.len) {
            self.suspect(segment.number, &Damage::Length.into());
        }
        self.read_newest_segments();
        Ok(())
    }

    /// With their lengths, oldest first.
    fn segment_files(&self) -> io::Result<Vec<(SegmentName, u64)>> {
        let file =
            |name: &String| Some((SegmentName::parse(name)?, self.folder.length_of(name).ok()?));
        let mut files: Vec<_> = self.folder.names()?.iter().filter_map(file).collect();
        files.sort_unstable();
        Ok(files)
    }

    fn index_names(&self) -> io::Result<Vec<String>> {
        let mut names = self.folder.names()?;
        names.retain(|name| Index::is_named(name));
        names.sort();
        Ok(names)
    }

    /// Returns the segments that it knows and that are gone.
    fn adopt_index(
        &self,
        name: &str,
        files: &[(SegmentName, u64)],
    ) -> io::Result<Vec<SegmentName>> {
        let index = Index::open(self.folder.path.join(name))?;
        let coverage = index.coverage()?;
        let bytes = index.disk_bytes();
        if bytes <= AUDITED_AT_ONCE {
            index.audit()?;
        } else {
            self.upkeep.lock().audit_due = true;
        }
        let mut catalog = self.catalog.write();
        catalog.index = Some(Arc::new(index));
        catalog.index_bytes = bytes;
        Ok(catalog.adopt_coverage(&coverage, files))
    }

    /// Cheap enough for every lookup. A folder's time shows neither a file that grows nor a second
    /// change within one clock tick, so the search is repeated for a while after each change.
    pub fn notice_arrivals(&self) {
        let modified = self.folder.modified();
        let is_due = {
            let watch = self.watch.lock();
            modified != watch.modified || (watch.next_search..watch.until).contains(&Instant::now())
        };
        if is_due {
            self.find_arrivals();
        }
    }

    /// Takes in the segments that are new, and those whose length another program has changed.
    pub fn find_arrivals(&self) {
        let mut watch = self.watch.lock();
        let started = Instant::now();
        let modified = self.folder.modified();
        let Ok(mut files) = self.segment_files() else { return };
        let known = self.catalog.read().by_name();
        files.retain(|(name, len)| known.get(name).is_none_or(|known| known.file_len() != *len));
        watch.next_search = started + started.elapsed() * SEARCH_SHARE;
        if modified != watch.modified {
            watch.modified = modified;
            watch.until = watch.until.max(started + COARSEST_TICK);
        }
        if !files.is_empty() && self.take_in(&files) {
            watch.until = started + COPYING_PAUSE;
            self.readers.close_all();
            self.read_newest_segments();
            self.common.wakeup.notify();
        }
    }

    /// False if the differences were only our own writes in progress.
    fn take_in(&self, files: &[(SegmentName, u64)]) -> bool {
        let _still = self.writer.lock();
        let known = self.catalog.read().by_name();
        let mut has_news = false;
        for &(name, _) in files {
            let Ok(file_len) = self.folder.length_of(&name.to_string()) else { continue };
            let number = match known.get(&name) {
                Some(segment) if segment.file_len() == file_len => continue,
                Some(segment) => segment.number,
                None => self.catalog.write().add(name, file_len),
            };
            self.catalog.write().update(number, |segment| {
                segment.len = segment.len.max(file_len);
                segment.arrival = Some(Arrival { file_len, seen: Instant::now() });
            });
            has_news = true;
        }
        has_news
    }

    /// Treats the arrivals as whole once the copying has paused, or else `at_once`. The caller holds
    /// `upkeep`.
    pub fn settle_arrivals(&self, at_once: bool) {
        let _watch = self.watch.lock();
        let segments = self.segments().into_iter();
        let arrivals: Vec<_> = segments.filter_map(|it| Some((it, it.arrival?))).collect();
        let has_paused = arrivals.iter().all(|(_, arrival)| arrival.seen.elapsed() > COPYING_PAUSE);
        if arrivals.is_empty() || !(at_once || has_paused) {
            return;
        }
        for (segment, Arrival { file_len, .. }) in arrivals {
            if file_len < segment.known {
                self.suspect(segment.number, &Damage::Length.into());
            }
            self.catalog.write().update(segment.number, |segment| {
                segment.len = file_len;
                segment.arrival = None;
            });
        }
        let ours = self.catalog.read().index.as_ref().map(|index| index.path.clone());
        for name in self.index_names().unwrap_or_default() {
            if Some(self.folder.path.join(&name)) != ours {
                let _ = self.folder.delete(&name);
            }
        }
    }

    fn read_newest_segments(&self) {
        let mut budget = READ_AT_ONCE;
        for segment in self.segments().into_iter().rev() {
            if !segment.is_read() && budget > 0 {
                budget = budget.saturating_sub(segment.len - segment.known);
                let _ = self.read_segment(segment.number);
            }
        }
    }

    /// Adds the rows of the frames that the catalog does not know yet, and announces their keys.
    pub fn read_segment(&self, number: u32) -> io::Result<()> {
        let writer = self.writer.lock();
        let Some(segment) = self.catalog.read().segment(number) else { return Ok(()) };
        let mut keys = Vec::new();
        let suspect = |error: &io::Error| {
            if segment.arrival.is_none() {
                self.suspect(number, error);
            }
        };
        match SegmentFile::open(&self.folder, segment.name, Access::Read) {
            Err(error) if is_out_of_resources(&error) => return Err(error),
            Err(error) => suspect(&error),
            Ok(file) => file.walk(segment.known).for_each(|frame| match frame {
                Ok((offset, header)) if offset <= u32::MAX.into() => {
                    self.catalog.write().learn_frame(Place { segment: number, offset }, &header);
                    keys.extend(header.kind.is_record().then_some(header.name));
                }
                Ok(_) => {}
                Err(error) => suspect(&error),
            }),
        }
        self.catalog.write().update(number, |segment| match segment.arrival {
            Some(_) => segment.len = segment.known,
            None => segment.known = segment.len,
        });
        drop(writer);
        keys.iter().for_each(|key| self.common.announce_change(key));
        Ok(())
    }
}
