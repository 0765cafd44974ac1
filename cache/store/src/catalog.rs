//! What is known of the segments without reading them.

use crate::folder::BLOCK;
use crate::frame::{Header, short};
use crate::index::{Change, Index};
use crate::row::{Place, Role, Row, Rows};
use crate::segment::SegmentName;
use bytes::{Buf, BufMut};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

#[derive(Clone, Copy)]
pub struct Segment {
    /// What rows call it. It is the number in the name, unless a segment of another store has that.
    pub number: u32,
    pub name: SegmentName,
    pub len: u64,
    /// The catalog has rows for the frames before this offset.
    pub known: u64,
    pub entries: u64,
    /// Bytes of entries that were removed or replaced.
    pub garbage: u64,
    pub damaged: bool,
    pub arrival: Option<Arrival>,
}

/// Another program has lately changed the segment's file, and may not have finished.
#[derive(Clone, Copy)]
pub struct Arrival {
    /// The segment's own length ends before a frame that is not whole yet.
    pub file_len: u64,
    pub seen: Instant,
}

impl Segment {
    fn unread(number: u32, name: SegmentName, len: u64) -> Self {
        Self { number, name, len, known: 0, entries: 0, garbage: 0, damaged: false, arrival: None }
    }

    /// The length that the file was last seen to have.
    pub fn file_len(&self) -> u64 {
        self.arrival.map_or(self.len, |arrival| arrival.file_len)
    }

    pub fn is_read(&self) -> bool {
        self.known >= self.len
    }

    fn disk_bytes(&self) -> u64 {
        self.len.next_multiple_of(BLOCK)
    }
}

#[derive(Default)]
pub struct Catalog {
    segments: BTreeMap<u32, Segment>,
    segment_bytes: u64,
    last_number: u32,
    /// Changes to the rows that the index does not have yet.
    pub recent: BTreeMap<Row, bool>,
    pub index: Option<Arc<Index>>,
    pub index_bytes: u64,
    pub index_failed: bool,
    /// Whether anything changed since the index was last written.
    pub dirty: bool,
}

impl Catalog {
    pub fn segment(&self, number: u32) -> Option<Segment> {
        self.segments.get(&number).copied()
    }

    /// Oldest first.
    pub fn segments(&self) -> impl DoubleEndedIterator<Item = Segment> {
        self.segments.values().copied()
    }

    pub fn segment_bytes(&self) -> u64 {
        self.segment_bytes
    }

    pub fn entries(&self) -> u64 {
        self.segments().map(|segment| segment.entries).sum()
    }

    pub fn next_name(&self) -> SegmentName {
        SegmentName { number: self.last_number.wrapping_add(1), salt: fastrand::u64(..) }
    }

    /// Adds a segment of which nothing is read yet, and returns its number.
    pub fn add(&mut self, name: SegmentName, len: u64) -> u32 {
        let mut number = name.number.max(self.last_number.wrapping_add(1));
        while self.segments.contains_key(&number) {
            number = number.wrapping_add(1);
        }
        self.insert(Segment::unread(number, name, len));
        number
    }

    fn insert(&mut self, segment: Segment) {
        self.last_number = self.last_number.max(segment.number);
        self.segment_bytes += segment.disk_bytes();
        self.segments.insert(segment.number, segment);
    }

    pub fn update(&mut self, number: u32, change: impl FnOnce(&mut Segment)) {
        if let Some(segment) = self.segments.get_mut(&number) {
            self.segment_bytes -= segment.disk_bytes();
            change(segment);
            self.segment_bytes += segment.disk_bytes();
            self.dirty = true;
        }
    }

    pub fn forget(&mut self, number: u32) {
        self.segment_bytes -= self.segments.remove(&number).map_or(0, |gone| gone.disk_bytes());
        self.recent.retain(|row, _| row.place().segment != number);
        self.dirty = true;
    }

    pub fn learn_frame(&mut self, place: Place, header: &Header) {
        self.recent.extend(Row::of(header, place).into_iter().map(|row| (row, true)));
        self.update(place.segment, |segment| {
            segment.known = place.offset + header.frame_len();
            segment.len = segment.len.max(segment.known);
            segment.entries += header.kind.count();
        });
    }

    pub fn forget_record(&mut self, place: Place, header: &Header, freed: u64) {
        let row = Row::new(short(&header.name), Role::Record, place);
        if self.recent.remove(&row).is_none() {
            self.recent.insert(row, false);
        }
        self.update(place.segment, |segment| {
            segment.entries = segment.entries.saturating_sub(header.kind.count());
            segment.garbage += freed;
        });
    }

    /// Forgets every row, so that all segments are read again.
    pub fn forget_rows(&mut self) -> Option<Arc<Index>> {
        self.recent.clear();
        for segment in self.segments.values_mut() {
            (segment.known, segment.entries) = (0, 0);
        }
        (self.index_bytes, self.index_failed) = (0, false);
        self.index.take()
    }

    pub fn changes(&self, wanted: Rows) -> Vec<Change> {
        self.recent.range(wanted).map(|(row, present)| (*row, *present)).collect()
    }

    /// `coverage = (number:u32 salt:u64 known:u64 entries:u64 garbage:u64)*`
    pub fn coverage(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for segment in self.segments() {
            out.put_u32_le(segment.number);
            for field in [segment.name.salt, segment.known, segment.entries, segment.garbage] {
                out.put_u64_le(field);
            }
        }
        out
    }

    /// Takes over what an index knows of these files. Returns its segments that are not among them.
    pub fn adopt_coverage(
        &mut self,
        coverage: &[u8],
        files: &[(SegmentName, u64)],
    ) -> Vec<SegmentName> {
        let mut by_salt: HashMap<_, _> = files.iter().map(|file| (file.0.salt, *file)).collect();
        let mut lost = Vec::new();
        for mut fields in coverage.chunks_exact(36) {
            let number = fields.get_u32_le();
            let salt = fields.get_u64_le();
            self.last_number = self.last_number.max(number);
            match by_salt.remove(&salt) {
                Some((name, len)) => self.insert(Segment {
                    known: fields.get_u64_le(),
                    entries: fields.get_u64_le(),
                    garbage: fields.get_u64_le(),
                    ..Segment::unread(number, name, len)
                }),
                None => lost.push(SegmentName { number, salt }),
            }
        }
        self.dirty |= !lost.is_empty();
        lost
    }

    pub fn by_name(&self) -> HashMap<SegmentName, Segment> {
        self.segments().map(|segment| (segment.name, segment)).collect()
    }

    pub fn has_arrivals(&self) -> bool {
        self.segments().any(|segment| segment.arrival.is_some())
    }
}
