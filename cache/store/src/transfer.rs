//! A store's entries as one stream, and removing those that are no longer used.
//!
//! ```text
//! export = "shadercache export 1\n" (record blob)* end
//! ```
//!
//! Each part is a [frame](crate::frame) with the salt 0, and `end` is an empty one of the kind
//! `removed`. A header's check covers its offset, so no frame can be left out unnoticed.

use crate::frame::{self, BlobError, HEADER_LEN, Header, Kind, short};
use crate::read::Found;
use crate::row::{Role, Row};
use crate::store::Store;
use crate::volume::Volume;
use crate::write::NewEntry;
use bytes::Bytes;
use shadercache_model::{Digest, Entry};
use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::time::SystemTime;

const MAGIC: &[u8; 21] = b"shadercache export 1\n";

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("it was not written by `shadercache export`, or by a newer release")]
    Foreign,
    #[error("it is damaged at byte {0}")]
    Damaged(u64),
    #[error("it is cut short")]
    Cut,
    #[error(transparent)]
    System(#[from] io::Error),
}

/// What became of the entries of an export.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Imported {
    pub added: u64,
    /// The store had them already.
    pub known: u64,
    /// They were not admitted, or are past a limit of size.
    pub refused: u64,
}

impl Store {
    /// Writes the entries that were used at or after `since`, as `prepare` gives them back, and
    /// returns their number. A damaged one is left out.
    pub fn export(
        &self,
        since: SystemTime,
        prepare: impl Fn(Entry) -> Option<Entry>,
        mut out: impl Write,
    ) -> io::Result<u64> {
        out.write_all(MAGIC)?;
        let mut frames = Frames { stream: out, offset: MAGIC.len() as u64 };
        let mut count = 0;
        if let Some(volume) = self.whole() {
            for (entry, used) in volume.all_entries().filter(|it| it.1 >= frame::micros(since)) {
                let Some(entry) = prepare(entry) else { continue };
                let Some(blob) = volume.sound_blob(&entry.result) else { continue };
                let record = frame::encode_record(&entry);
                let header = Header::new(Kind::Record(entry.kind), entry.key, &record)?;
                frames.write(Header { used, ..header }, &record)?;
                frames.write(Header::new(Kind::Blob, entry.result, &blob)?, &blob)?;
                count += 1;
            }
        }
        frames.write(Header::new(Kind::Removed, Digest::default(), &[])?, &[])?;
        frames.stream.flush().map(|()| count)
    }

    /// Adds the entries of an export, each with the time of its last use. Those before any damage
    /// stay, as each is checked by itself.
    pub fn import(
        &self,
        mut input: impl Read,
        max_result_bytes: u64,
        admits: impl Fn(&Entry) -> bool,
    ) -> Result<Imported, ImportError> {
        let mut magic = Vec::new();
        input.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic)?;
        if magic != MAGIC {
            return Err(ImportError::Foreign);
        }
        let mut frames = Frames { stream: input, offset: MAGIC.len() as u64 };
        let mut imported = Imported::default();
        loop {
            let damaged = ImportError::Damaged(frames.offset);
            let (header, record) = frames.read()?;
            if header.kind == Kind::Removed {
                let has_more = frames.stream.read(&mut [0])? > 0;
                return if has_more {
                    Err(ImportError::Damaged(frames.offset))
                } else {
                    Ok(imported)
                };
            }
            let entry = frame::decode_record(&header, record).ok_or(damaged)?;
            let damaged = ImportError::Damaged(frames.offset);
            match frame::decode_blob(&entry.result, &frames.read()?.1, max_result_bytes) {
                Err(BlobError::Damaged) => return Err(damaged),
                Ok(result) if admits(&entry) && result.len() as u64 <= self.max_size() / 2 => {
                    let is_added = self.merge(&entry, &result, header.used)?;
                    *if is_added { &mut imported.added } else { &mut imported.known } += 1;
                }
                _ => imported.refused += 1,
            }
        }
    }

    /// Of two entries with one key and id, the one that more callers may have stays, and then the
    /// newer. Returns whether that is the given one.
    fn merge(&self, entry: &Entry, result: &[u8], used: u64) -> io::Result<bool> {
        let rank = |entry: &Entry, used: u64| (entry.origin.is_empty(), entry.created, used);
        let is_kept = |volume: &Volume| {
            let mut ours = volume.entries_with_use(short(&entry.key)).into_iter();
            ours.any(|(ours, our_use)| {
                (ours.key, ours.id) == (entry.key, entry.id)
                    && rank(&ours, our_use) >= rank(entry, used)
                    && volume.sound_blob(&ours.result).is_some()
            })
        };
        if self.whole().is_some_and(|volume| is_kept(&volume)) {
            return Ok(false);
        }
        let used = frame::time(used).min(SystemTime::now());
        self.put_used(NewEntry::of(entry, result), &entry.origin, entry.created, used)?;
        Ok(true)
    }

    /// Removes the entries that were last used before `since`, and returns their number.
    pub fn prune(&self, since: SystemTime) -> u64 {
        let Some(volume) = self.whole() else { return 0 };
        let unused = volume.all_entries().filter(|(_, used)| *used < frame::micros(since));
        let removed = unused.map(|(entry, _)| self.remove(&entry.key, Some(&entry.id))).sum();
        self.flush();
        removed
    }
}

impl Volume {
    /// Every entry once, with the time of its last use, in bounded memory.
    fn all_entries(&self) -> impl Iterator<Item = (Entry, u64)> {
        let names = Row::pages().flat_map(|page| self.names(page));
        names.flat_map(|name| self.entries_with_use(name))
    }

    fn entries_with_use(&self, name: u64) -> Vec<(Entry, u64)> {
        let read = |found: &Found| {
            let entry = frame::decode_record(&found.header, found.body()?);
            Ok(entry.map(|entry| (entry, self.common.touches.last_use(&found.header))))
        };
        let mut entries = self.search(Row::named(name, Role::Record), read).found;
        // A record exists twice while it is being moved.
        let mut seen = HashSet::new();
        entries.retain(|(entry, _)| seen.insert((entry.key, entry.id)));
        entries
    }

    /// Still packed.
    fn sound_blob(&self, name: &Digest) -> Option<Bytes> {
        let read = |found: &Found| (found.header.name == *name).then(|| found.body()).transpose();
        let mut copies = self.search(Row::named(short(name), Role::Blob), read).found.into_iter();
        copies.find(|blob| frame::blob_is_sound(name, blob))
    }
}

struct Frames<S> {
    stream: S,
    offset: u64,
}

impl<S: Write> Frames<S> {
    fn write(&mut self, header: Header, body: &[u8]) -> io::Result<()> {
        self.stream.write_all(&header.encode(0, self.offset))?;
        self.offset += header.frame_len();
        self.stream.write_all(body)
    }
}

impl<S: Read> Frames<S> {
    fn read(&mut self) -> Result<(Header, Bytes), ImportError> {
        let header = self.take(HEADER_LEN as u64)?;
        let header = header.first_chunk().and_then(|it| Header::decode(it, 0, self.offset));
        let header = header.ok_or(ImportError::Damaged(self.offset))?;
        let body = self.take(header.body_len.into())?;
        if !header.matches(&body) {
            return Err(ImportError::Damaged(self.offset));
        }
        self.offset += header.frame_len();
        Ok((header, body.into()))
    }

    /// It takes only as much memory as the stream really holds.
    fn take(&mut self, count: u64) -> Result<Vec<u8>, ImportError> {
        let mut bytes = Vec::new();
        self.stream.by_ref().take(count).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == count { Ok(bytes) } else { Err(ImportError::Cut) }
    }
}
