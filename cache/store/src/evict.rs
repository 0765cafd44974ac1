//! Getting space back, by emptying segments and deleting them.

use crate::error::Refusal;
use crate::frame::{Header, Kind, short};
use crate::row::{Place, Role, Row};
use crate::segment::SegmentFile;
use crate::volume::{Volume, Writer};
use crate::write::segment_size;
use shadercache_model::Digest;
use shadercache_platform::held_folder::{Access, is_out_of_resources};
use std::io::{self, ErrorKind::QuotaExceeded, ErrorKind::StorageFull};

/// Eviction starts at the first share of the cap and ends at the second. At the third, writers
/// have outrun it and wait.
pub const HIGH_WATER: f64 = 0.97;
const LOW_WATER: f64 = 0.92;
pub const OVERFLOW: f64 = 1.02;
/// The most recently used entries that fill this share of the low-water mark are never evicted.
/// The rest go as their segments come up, which bounds the copying.
const PROTECTED: f64 = 0.8;
const SAMPLE: usize = 2000;
/// Each run of the daemon begins a segment. This many small ones are joined.
const SMALL_SEGMENTS: usize = 64;
const KEEP_ALL: u64 = 0;
const KEEP_NONE: u64 = u64::MAX;

impl Volume {
    pub fn is_above(&self, share: f64) -> bool {
        self.disk_bytes() as f64 > self.common.max_size() as f64 * share
    }

    pub fn evict(&self) -> io::Result<()> {
        // What is added meanwhile is for the next round, or busy writers would wear away the
        // protection of the warm entries.
        let added_before = self.writer.lock().added;
        let is_over = || {
            let added = self.writer.lock().added - added_before;
            let bytes = self.disk_bytes().saturating_sub(added);
            bytes as f64 > self.common.max_size() as f64 * LOW_WATER
        };
        let mut protected = PROTECTED;
        while is_over() && self.catalog.read().segments().next().is_some() {
            let cutoff = self.cutoff(protected);
            let mut outcome = Ok(());
            for segment in self.segments().iter().take_while(|_| is_over()) {
                let number = segment.number;
                let recycled = self.recycle(number, cutoff).or_else(|error| match error.kind() {
                    // With no room to save the warm entries, the cap matters more than they do.
                    StorageFull | QuotaExceeded => self.recycle(number, KEEP_NONE),
                    _ => Err(error),
                });
                outcome = outcome.and(recycled);
            }
            outcome.and(self.trim_index())?;
            protected *= PROTECTED;
        }
        Ok(())
    }

    /// The time of last use up to which entries may go, estimated from a sample. Keys are hashes,
    /// so the first few are a fair one.
    fn cutoff(&self, protected: f64) -> u64 {
        let mut sample = Vec::new();
        let mut pages = 0;
        for page in Row::pages() {
            let records = self.names(page).into_iter().flat_map(|name| self.records(name));
            sample.extend(
                records.map(|(_, record)| (self.common.touches.last_use(&record), record.weight)),
            );
            pages += 1;
            if sample.len() >= SAMPLE {
                break;
            }
        }
        sample.sort_unstable();
        let weight: f64 = sample.iter().map(|(_, weight)| f64::from(*weight)).sum();
        // Weights overstate entries that share a blob, and the disk overstates removed ones.
        let live = (weight * 256.0 / f64::from(pages)).min(self.disk_bytes() as f64);
        let mut room = weight * protected * LOW_WATER * self.common.max_size() as f64 / live;
        let first_out = sample.iter().rev().find(|(_, weight)| {
            room -= f64::from(*weight);
            room < 0.0
        });
        first_out.map_or(KEEP_ALL, |(used, _)| *used)
    }

    /// Saves what is intact in segments that are damaged or mostly garbage.
    pub fn salvage(&self) -> io::Result<()> {
        for segment in self.segments() {
            let growing = self.writer.lock().head == Some(segment.number);
            let waste = if growing { segment.len } else { segment.len / 2 };
            if segment.arrival.is_none() && (segment.damaged || segment.garbage >= waste.max(1)) {
                self.recycle(segment.number, KEEP_ALL)?;
            }
        }
        Ok(())
    }

    pub fn join_small_segments(&self) -> io::Result<()> {
        let head = self.writer.lock().head;
        let limit = segment_size(self.common.max_size()) / 8;
        let mut small = self.segments();
        small.retain(|it| it.len < limit && it.arrival.is_none() && Some(it.number) != head);
        if small.len() < SMALL_SEGMENTS {
            return Ok(());
        }
        small.iter().try_for_each(|segment| self.recycle(segment.number, KEEP_ALL))
    }

    /// Copies the entries used after `cutoff` and the blobs still needed, then deletes the segment.
    fn recycle(&self, number: u32, cutoff: u64) -> io::Result<()> {
        if !self.knows_everything() {
            return Err(Refusal::Rebuilding.into());
        }
        {
            let mut writer = self.writer.lock();
            writer.head.take_if(|head| *head == number);
            writer.leaving = Some(number);
        }
        let dropped = match self.open_segment(number, Access::Read) {
            Ok(file) => self.evacuate(number, &file, cutoff),
            Err(error) if is_out_of_resources(&error) => Err(error),
            Err(_) => Ok(Vec::new()),
        };
        let deleted = dropped.and_then(|keys| self.delete_segment(number).map(|()| keys));
        self.writer.lock().leaving = None;
        deleted?.iter().for_each(|key| self.common.announce_change(key));
        Ok(())
    }

    pub fn delete_segment(&self, number: u32) -> io::Result<()> {
        let Some(segment) = self.catalog.read().segment(number) else { return Ok(()) };
        // Marked first, so that a reader does not report the missing file as new damage.
        let mut catalog = self.catalog.write();
        catalog.update(number, |segment| segment.damaged = true);
        drop(catalog);
        let deleted = self.folder.delete(&segment.name.to_string());
        self.readers.close_all();
        match deleted {
            Ok(()) => self.catalog.write().forget(number),
            Err(_) => self.catalog.write().update(number, |now| now.damaged = segment.damaged),
        }
        deleted
    }

    /// Returns the keys of the entries that were left behind.
    fn evacuate(&self, segment: u32, file: &SegmentFile, cutoff: u64) -> io::Result<Vec<Digest>> {
        let frames: Vec<(u64, Header)> = {
            let _still = self.writer.lock();
            file.walk(0).flatten().collect()
        };
        let mut dropped = Vec::new();
        for (offset, header) in frames.iter().filter(|(_, header)| header.kind.is_record()) {
            if !self.move_record(Place { segment, offset: *offset }, file, cutoff)? {
                dropped.push(header.name);
            }
        }
        for (offset, header) in frames.iter().filter(|(_, header)| header.kind == Kind::Blob) {
            let mut writer = self.writer.lock();
            if self.is_needed(&header.name, segment) {
                self.copy(&mut writer, file, *offset, *header)?;
            }
        }
        Ok(dropped)
    }

    fn move_record(&self, place: Place, file: &SegmentFile, cutoff: u64) -> io::Result<bool> {
        let mut writer = self.writer.lock();
        // It may have been used or removed since the walk.
        let Ok(record) = file.header(place.offset) else { return Ok(false) };
        if !record.kind.is_record() || self.common.touches.last_use(&record) <= cutoff {
            return Ok(false);
        }
        // A process that was killed in here leaves copies.
        let superseded = self.records(short(&record.name)).iter().any(|(other, twin)| {
            (twin.name, twin.id) == (record.name, record.id) && other.segment > place.segment
        });
        let kept = superseded || self.copy(&mut writer, file, place.offset, record)?;
        if kept && !superseded {
            self.catalog.write().update(place.segment, |segment| {
                segment.entries = segment.entries.saturating_sub(record.kind.count());
            });
        }
        Ok(kept)
    }

    /// Whether a record in another segment leads to this blob, which has no copy there.
    fn is_needed(&self, blob: &Digest, leaving: u32) -> bool {
        let references = self.rows(Row::named(short(blob), Role::Reference));
        let mut segments = references.iter().map(|row| row.place().segment);
        segments.any(|other| other != leaving && self.catalog.read().segment(other).is_some())
            && self.stored_blob(blob, Some(leaving)).found.is_empty()
    }

    /// False if the body is damaged.
    fn copy(
        &self,
        writer: &mut Writer,
        file: &SegmentFile,
        offset: u64,
        header: Header,
    ) -> io::Result<bool> {
        match file.body(offset, &header) {
            Ok(body) => self.append(writer, &[(header, &body)]).map(|()| true),
            Err(error) if is_out_of_resources(&error) => Err(error),
            Err(_) => Ok(false),
        }
    }
}
