//! Checking every stored byte.

use crate::error::Damage;
use crate::frame::{self, Header, Kind};
use crate::row::Place;
use crate::segment::SegmentFile;
use crate::upkeep::Tasks;
use crate::volume::Volume;
use shadercache_platform::held_folder::Access;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

/// How far a check of the whole store has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verified {
    pub checked_bytes: u64,
    pub total_bytes: u64,
    /// Faults found and removed since the store was opened or last verified.
    pub damaged: u64,
}

impl Volume {
    pub fn verify(&self, mut progress: impl FnMut(Verified) -> bool) -> io::Result<Verified> {
        {
            let _upkeep = self.upkeep.lock();
            // sled's cache could hide damage to its file, so the file is replaced in any case.
            let _ = self.rewrite_index();
            self.find_arrivals();
            self.settle_arrivals(true);
        }
        let segments = self.segments();
        let total_bytes = segments.iter().map(|segment| segment.len).sum();
        let mut state = Verified { total_bytes, ..Verified::default() };
        for segment in segments {
            if !progress(state) {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let _upkeep = self.upkeep.lock();
            self.catch_up()?;
            match self.open_segment(segment.number, Access::Read) {
                Ok(file) => self.verify_segment(segment.number, &file),
                Err(error) => self.suspect(segment.number, &error),
            }
            state.checked_bytes += segment.len;
            state.damaged = self.common.unreported_damage.load(Relaxed);
        }
        self.maintain(Tasks::All)?;
        state.damaged = self.common.unreported_damage.swap(0, Relaxed);
        Ok(state)
    }

    fn verify_segment(&self, segment: u32, file: &SegmentFile) {
        for frame in self.recount(segment) {
            let checked = frame.and_then(|(offset, header)| {
                self.verify_frame(Place { segment, offset }, &header, file)
            });
            if let Err(error) = checked {
                self.suspect(segment, &error);
            }
        }
    }

    /// Walks a segment while nothing changes it, and corrects its number of entries.
    fn recount(&self, number: u32) -> Vec<io::Result<(u64, Header)>> {
        let _still = self.writer.lock();
        let frames: Vec<_> = match self.open_segment(number, Access::Read) {
            Ok(file) => file.walk(0).collect(),
            Err(error) => return vec![Err(error)],
        };
        let entries = frames.iter().flatten().map(|(_, header)| header.kind.count()).sum();
        self.catalog.write().update(number, |segment| segment.entries = entries);
        frames
    }

    fn verify_frame(&self, place: Place, header: &Header, file: &SegmentFile) -> io::Result<()> {
        if place.offset + header.frame_len() > file.len {
            // Written since the check began.
            return Ok(());
        }
        let body = file.body(place.offset, header)?;
        match header.kind {
            Kind::Removed => {}
            Kind::Blob if frame::blob_is_sound(&header.name, &body) => {}
            Kind::Blob => {
                self.rewrite(place, Header { kind: Kind::Removed, ..*header })?;
                return Err(Damage::Blob(place.offset).into());
            }
            Kind::Record(_) => {
                let entry =
                    frame::decode_record(header, body).ok_or(Damage::Record(place.offset))?;
                let blob = self.stored_blob(&entry.result, None);
                if blob.complete && blob.found.is_empty() {
                    self.remove_orphan(&entry);
                }
            }
        }
        Ok(())
    }
}
