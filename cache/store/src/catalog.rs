//! What is known of the segments without reading them.

use crate::frame::{Header, short};
use crate::index::{Change, Index};
use crate::row::{Place, Role, Row, Rows};
use crate::segment::SegmentName;
use bytes::{Buf, BufMut};
use std::collections::BTreeMap;
use std::sync::Arc;

pub const BLOCK: u64 = 4096;

#[derive(Clone, Copy)]
pub struct Segment {
    pub name: SegmentName,
    pub len: u64,
    /// The catalog has rows for the frames before this offset.
    pub known: u64,
    pub entries: u64,
    /// Bytes of entries that were removed or replaced.
    pub garbage: u64,
    pub damaged: bool,
}

impl Segment {
    pub fn unread(name: SegmentName, len: u64) -> Self {
        Self { name, len, known: 0, entries: 0, garbage: 0, damaged: false }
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

    pub fn next_name(&mut self) -> SegmentName {
        self.last_number = self.last_number.wrapping_add(1);
        SegmentName { number: self.last_number, salt: fastrand::u64(..) }
    }

    pub fn add(&mut self, segment: Segment) {
        self.last_number = self.last_number.max(segment.name.number);
        self.segment_bytes += segment.disk_bytes();
        self.segments.insert(segment.name.number, segment);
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

    /// `manifest = (number:u32 salt:u64 known:u64 entries:u64 garbage:u64)*`
    pub fn manifest(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for segment in self.segments() {
            out.put_u32_le(segment.name.number);
            for field in [segment.name.salt, segment.known, segment.entries, segment.garbage] {
                out.put_u64_le(field);
            }
        }
        out
    }

    /// Takes over what an index knows. Returns the segments in it that are no longer there.
    pub fn adopt_manifest(&mut self, manifest: &[u8]) -> Vec<SegmentName> {
        let mut lost = Vec::new();
        for mut fields in manifest.chunks_exact(36) {
            let name = SegmentName { number: fields.get_u32_le(), salt: fields.get_u64_le() };
            self.last_number = self.last_number.max(name.number);
            match self.segments.get_mut(&name.number).filter(|segment| segment.name == name) {
                Some(segment) => {
                    segment.known = fields.get_u64_le();
                    segment.entries = fields.get_u64_le();
                    segment.garbage = fields.get_u64_le();
                }
                None => lost.push(name),
            }
        }
        self.dirty |= !lost.is_empty();
        lost
    }
}
