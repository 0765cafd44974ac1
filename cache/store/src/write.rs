//! Adding and removing entries.

use crate::error::{Damage, Refusal};
use crate::frame::{self, Header, Kind, short};
use crate::row::{Place, Role, Row};
use crate::segment::SegmentFile;
use crate::volume::{Volume, Writer};
use bytes::Bytes;
use shadercache_model::{Digest, Entry, EntryKind};
use shadercache_platform::held_folder::Access;
use std::io;
use std::time::SystemTime;

/// The most entries kept under one key.
pub const ENTRIES_PER_KEY: usize = 256;
/// New entries wait while so many times of use are saved.
const SAVED_AT_ONCE: usize = 256;

#[derive(Clone, Copy)]
pub struct NewEntry<'a> {
    pub key: Digest,
    pub kind: EntryKind,
    pub manifest: &'a [u8],
    pub result: &'a [u8],
    pub producer: &'a str,
    pub label: &'a str,
    pub compile_micros: u64,
}

impl<'a> NewEntry<'a> {
    pub fn of(entry: &'a Entry, result: &'a [u8]) -> Self {
        let Entry { key, kind, compile_micros, .. } = *entry;
        let Entry { manifest, producer, label, .. } = entry;
        Self { key, kind, manifest, result, producer, label, compile_micros }
    }
}

/// Small enough that evicting one is a small step, large enough that there are few of them.
pub fn segment_size(max_size: u64) -> u64 {
    (max_size / 64).clamp(16 << 10, 8 << 20).max(max_size / 4096).min(256 << 20)
}

impl Volume {
    pub fn put(
        &self,
        new: NewEntry,
        origin: &str,
        created: SystemTime,
        used: SystemTime,
    ) -> io::Result<Entry> {
        let entry = Entry {
            key: new.key,
            id: Digest::of(new.manifest),
            kind: new.kind,
            manifest: Bytes::copy_from_slice(new.manifest),
            result: Digest::of(new.result),
            producer: new.producer.to_owned(),
            label: new.label.to_owned(),
            compile_micros: new.compile_micros,
            created: frame::time(frame::micros(created)),
            origin: origin.to_owned(),
        };
        let record = frame::encode_record(&entry);
        let mut header = Header::new(Kind::Record(entry.kind), entry.key, &record)?;
        (header.id, header.result) = (short(&entry.id), short(&entry.result));
        header.used = frame::micros(used);
        // Packing is slow, so it comes before the lock, and only if the blob seems to be new.
        let seems_new = self.rows(Row::named(short(&entry.result), Role::Blob)).is_empty();
        let packed = seems_new.then(|| frame::encode_blob(new.result)).transpose()?;

        let mut writer = self.writer.lock();
        let siblings = self.records(short(&entry.key));
        if let Some(blob_bytes) = self.stored_blob(&entry.result, writer.leaving).found.pop() {
            header.weight = self.admit(header.frame_len() + blob_bytes)?;
            self.append(&mut writer, &[(header, &record)])?;
            writer.added += header.frame_len();
        } else {
            let packed = packed.map_or_else(|| frame::encode_blob(new.result), Ok)?;
            let blob = Header::new(Kind::Blob, entry.result, &packed)?;
            header.weight = self.admit(header.frame_len() + blob.frame_len())?;
            self.append(&mut writer, &[(blob, &packed), (header, &record)])?;
            writer.added += u64::from(header.weight);
        }
        let displaced = self.displace(&header, siblings);
        drop(writer);
        if displaced {
            self.common.announce_change(&entry.key);
        }
        Ok(entry)
    }

    fn admit(&self, weight: u64) -> io::Result<u32> {
        let fits = weight <= self.common.max_size() / 2;
        u32::try_from(weight).ok().filter(|_| fits).ok_or_else(|| Refusal::TooLarge(weight).into())
    }

    /// Removes the records that a new one replaces, and those over the limit for one key.
    fn displace(&self, new: &Header, mut siblings: Vec<(Place, Header)>) -> bool {
        siblings.retain(|(_, header)| header.name == new.name);
        let (replaced, mut others): (Vec<_>, Vec<_>) =
            siblings.into_iter().partition(|(_, header)| header.id == new.id);
        others.sort_by_cached_key(|(_, header)| {
            std::cmp::Reverse(self.common.touches.last_use(header))
        });
        let surplus = others.iter().skip(ENTRIES_PER_KEY - 1);
        let mut displaced = false;
        for (place, old) in replaced.iter().chain(surplus) {
            let freed = if old.result == new.result { old.frame_len() } else { old.weight.into() };
            displaced |= self.mark_removed(*place, old, freed);
        }
        displaced
    }

    pub fn append(&self, writer: &mut Writer, frames: &[(Header, &[u8])]) -> io::Result<()> {
        let (segment, file) = match writer.head.and_then(|number| self.reopen_head(number)) {
            Some(head) => head,
            None => self.start_segment()?,
        };
        writer.head = Some(segment);
        file.append(frames)?;
        let mut place = Place { segment, offset: file.len };
        let mut catalog = self.catalog.write();
        for (header, _) in frames {
            catalog.learn_frame(place, header);
            place.offset += header.frame_len();
        }
        Ok(())
    }

    fn reopen_head(&self, number: u32) -> Option<(u32, SegmentFile)> {
        let head = self.catalog.read().segment(number)?;
        let is_ours = !head.damaged && head.arrival.is_none() && head.is_read();
        if !is_ours || head.len >= segment_size(self.common.max_size()) {
            return None;
        }
        let error = match SegmentFile::open(&self.folder, head.name, Access::ReadWrite) {
            Ok(file) if file.len == head.len => return Some((number, file)),
            Ok(_) => Damage::Length.into(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => error,
            Err(_) => return None,
        };
        self.suspect(number, &error);
        None
    }

    fn start_segment(&self) -> io::Result<(u32, SegmentFile)> {
        let name = self.catalog.read().next_name();
        let access = Access::CreateNew;
        let file = SegmentFile::open(&self.folder, name, access)?;
        Ok((self.catalog.write().add(name, 0), file))
    }

    pub fn rewrite(&self, place: Place, header: Header) -> io::Result<()> {
        let file = self.open_segment(place.segment, Access::ReadWrite)?;
        let _half_written = self.rewriting.lock();
        file.rewrite(place.offset, &header)
    }

    /// Marks a record as removed in its own header, so that no rebuild brings it back.
    fn mark_removed(&self, place: Place, record: &Header, freed: u64) -> bool {
        match self.rewrite(place, Header { kind: Kind::Removed, ..*record }) {
            Ok(()) => self.catalog.write().forget_record(place, record, freed),
            Err(error) => {
                tracing::warn!(key = %record.name, %error, "cannot remove an entry");
                return false;
            }
        }
        true
    }

    pub fn remove(&self, key: &Digest, doomed: impl Fn(&Header) -> bool) -> u64 {
        let writer = self.writer.lock();
        let mut ids: Vec<u64> = (self.records(short(key)).into_iter())
            .filter(|(_, record)| record.name == *key && doomed(record))
            .filter(|(place, record)| self.mark_removed(*place, record, record.weight.into()))
            .map(|(_, record)| record.id)
            .collect();
        drop(writer);
        ids.sort_unstable();
        ids.dedup();
        if !ids.is_empty() {
            self.common.announce_change(key);
        }
        ids.len() as u64
    }

    /// Removes an entry whose result is lost.
    pub fn remove_orphan(&self, entry: &Entry) {
        let same = |record: &Header| {
            let still_lost = || self.stored_blob(&entry.result, None).found.is_empty();
            record.id == short(&entry.id) && record.result == short(&entry.result) && still_lost()
        };
        // Its result may be in a segment that is still to come.
        let is_certain = self.knows_everything() && !self.catalog.read().has_arrivals();
        if is_certain && self.remove(&entry.key, same) > 0 {
            tracing::warn!(key = %entry.key, entry.label, "removed an entry whose result is lost");
        }
    }

    /// Writes the times of use into the records' headers.
    pub fn save_touches(&self) {
        for some in self.common.touches.to_save().chunks(SAVED_AT_ONCE) {
            let _writer = self.writer.lock();
            let mut records = Vec::new();
            for &((key, id), used) in some {
                let found = self.records(key).into_iter().filter(|(_, record)| record.id == id);
                records.extend(found.map(|(place, record)| (place, Header { used, ..record })));
            }
            records.sort_unstable_by_key(|(place, _)| *place);
            for neighbours in records.chunk_by(|(a, _), (b, _)| a.segment == b.segment) {
                let Ok(file) = self.open_segment(neighbours[0].0.segment, Access::ReadWrite) else {
                    continue;
                };
                for (place, record) in neighbours {
                    let _half_written = self.rewriting.lock();
                    let _ = file.rewrite(place.offset, record);
                }
            }
            self.common.touches.forget(some);
        }
    }
}
