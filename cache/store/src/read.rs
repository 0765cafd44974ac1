//! Finding and reading frames. Readers wait for no writer.

use crate::error::Damage;
use crate::frame::{self, BlobError, Header, Kind, short};
use crate::index::apply;
use crate::row::{Place, Role, Row, Rows};
use crate::segment::{SegmentFile, checked};
use crate::volume::Volume;
use bytes::Bytes;
use shadercache_model::{Digest, Entry};
use shadercache_platform::held_folder::{Access, is_out_of_resources};
use std::collections::{BTreeSet, HashSet};
use std::io;

/// A frame whose header has been checked.
pub struct Found<'a> {
    pub place: Place,
    pub header: Header,
    small_body: Option<Bytes>,
    file: &'a SegmentFile,
}

impl Found<'_> {
    pub fn body(&self) -> io::Result<Bytes> {
        match self.small_body.clone() {
            Some(body) => checked(body, self.place.offset, &self.header),
            None => self.file.body(self.place.offset, &self.header),
        }
    }

    fn entry(&self) -> io::Result<Entry> {
        frame::decode_record(&self.header, self.body()?)
            .ok_or_else(|| Damage::Record(self.place.offset).into())
    }
}

/// The frames that a search met, newest first.
pub struct Search<T> {
    pub found: Vec<T>,
    /// False if a frame may have been overlooked, for want of descriptors or of a whole catalog.
    pub complete: bool,
}

impl Volume {
    /// May lead to segments that are gone.
    pub fn rows(&self, wanted: Rows) -> BTreeSet<Row> {
        // Rows move from memory to the index, so in this order none slips through.
        let (changes, index) = {
            let catalog = self.catalog.read();
            (catalog.changes(wanted.clone()), catalog.index.clone())
        };
        let indexed = index.and_then(|index| {
            index.rows(&wanted).inspect_err(|error| self.suspect_index(&index, error)).ok()
        });
        apply(indexed.unwrap_or_default(), &changes)
    }

    pub fn open_segment(&self, number: u32, access: Access) -> io::Result<SegmentFile> {
        let segment = self.catalog.read().segment(number).ok_or(io::ErrorKind::NotFound)?;
        SegmentFile::open(&self.folder, segment.name, access)
    }

    /// Reads the frame at a place. None if it was removed, or if `read` passes it over.
    pub fn visit<T>(
        &self,
        place: Place,
        read: impl FnOnce(&Found) -> io::Result<Option<T>>,
    ) -> io::Result<Option<T>> {
        let attempt = || {
            let segment =
                self.catalog.read().segment(place.segment).ok_or(io::ErrorKind::NotFound)?;
            let file = self.readers.of(&segment, &self.folder)?;
            let (header, small_body) = file.header_and_body(place.offset).or_else(|_| {
                let _whole = self.rewriting.lock();
                file.header_and_body(place.offset)
            })?;
            match header.kind {
                Kind::Removed => Ok(None),
                _ => read(&Found { place, header, small_body, file: &file }),
            }
        };
        attempt().inspect_err(|error| self.suspect(place.segment, error))
    }

    /// Starts again if a frame moved or was replaced between finding its row and reading it.
    pub fn search<T>(
        &self,
        wanted: Rows,
        read: impl Fn(&Found) -> io::Result<Option<T>>,
    ) -> Search<T> {
        let mut rows = self.rows(wanted.clone());
        loop {
            let mut search = Search { found: Vec::new(), complete: true };
            for row in rows.iter().rev() {
                match self.visit(row.place(), &read) {
                    Ok(found) => search.found.extend(found),
                    Err(error) => search.complete &= !is_out_of_resources(&error),
                }
            }
            if search.found.len() == rows.len() {
                return search;
            }
            let before = std::mem::replace(&mut rows, self.rows(wanted.clone()));
            if rows.is_subset(&before) {
                return search;
            }
        }
    }

    /// The records whose key starts as `name` does.
    pub fn records(&self, name: u64) -> Vec<(Place, Header)> {
        let read = |found: &Found| Ok(Some((found.place, found.header)));
        self.search(Row::named(name, Role::Record), read).found
    }

    pub fn entries(&self, name: u64, wanted: impl Fn(&Header) -> bool) -> Vec<Entry> {
        let read = |found: &Found| wanted(&found.header).then(|| found.entry()).transpose();
        let mut entries = self.search(Row::named(name, Role::Record), read).found;
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.created));
        // A record exists twice while it is being moved.
        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert((entry.key, entry.id)));
        entries
    }

    /// The starts of the keys in one of [`Row::pages`].
    pub fn names(&self, page: Rows) -> BTreeSet<u64> {
        self.rows(page)
            .into_iter()
            .filter(|row| row.has_role(Role::Record))
            .map(Row::name)
            .collect()
    }

    /// An intact copy of a blob outside the segment `except`, and the bytes that it takes.
    pub fn stored_blob(&self, name: &Digest, except: Option<u32>) -> Search<u64> {
        let rows = Row::named(short(name), Role::Blob);
        // Others are to rely on it, so it must be in a file that is still there.
        if !self.rows(rows.clone()).is_empty() {
            self.readers.close_all();
        }
        self.search(rows, |found| {
            let usable = found.header.name == *name && Some(found.place.segment) != except;
            usable.then(|| found.body().map(|_| found.header.frame_len())).transpose()
        })
    }

    /// Finds the content, or the length of a content that is over `max_bytes`.
    pub fn unpack(&self, name: &Digest, max_bytes: u64) -> Search<Result<Bytes, u64>> {
        self.search(Row::named(short(name), Role::Blob), |found| {
            if found.header.name != *name {
                return Ok(None);
            }
            match frame::decode_blob(name, &found.body()?, max_bytes) {
                Ok(content) => Ok(Some(Ok(content))),
                Err(BlobError::TooLarge(len)) => Ok(Some(Err(len))),
                Err(BlobError::Damaged) => {
                    let _ =
                        self.rewrite(found.place, Header { kind: Kind::Removed, ..found.header });
                    Err(Damage::Blob(found.place.offset).into())
                }
            }
        })
    }

    pub fn unpack_small(&self, name: &Digest, max_bytes: u64) -> Option<Bytes> {
        if let Some(content) = self.recent.content(name, max_bytes) {
            return Some(content);
        }
        let mut search = self.search(Row::named(short(name), Role::Blob), |found| {
            if found.header.name != *name || u64::from(found.header.body_len) > max_bytes {
                return Ok(None);
            }
            // The content is checked against its digest. If that fails, `unpack` finds the damage.
            let body = found.small_body.clone().map_or_else(|| found.body(), Ok)?;
            let content = frame::decode_blob(name, &body, max_bytes).ok();
            Ok(content.inspect(|_| self.recent.insert(*name, body)))
        });
        search.found.pop()
    }

    /// Whether a frame without a row is certain not to exist.
    pub fn knows_everything(&self) -> bool {
        let catalog = self.catalog.read();
        !catalog.index_failed && catalog.segments().all(|segment| segment.is_read())
    }
}
