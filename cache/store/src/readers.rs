//! The segments that were read last, kept open: opening one takes longer than reading a frame.

use crate::catalog::Segment;
use crate::segment::{SegmentFile, SegmentName};
use parking_lot::Mutex;
use shadercache_platform::held_folder::{Access, HeldFolder};
use std::collections::VecDeque;
use std::io;

const KEPT: usize = 4;

#[derive(Default)]
pub struct Readers(Mutex<VecDeque<(SegmentName, SegmentFile)>>);

impl Readers {
    /// It has the length that the catalog knows. If the file is shorter, that shows as damage.
    pub fn of(&self, segment: &Segment, folder: &HeldFolder) -> io::Result<SegmentFile> {
        let known = self.0.lock().iter().find(|(name, _)| *name == segment.name).cloned();
        let mut file = match known {
            Some((_, file)) => file,
            None => {
                let file = SegmentFile::open(folder, segment.name, Access::Read)?;
                let mut kept = self.0.lock();
                kept.truncate(KEPT - 1);
                kept.push_front((segment.name, file.clone()));
                file
            }
        };
        file.len = segment.len;
        Ok(file)
    }

    /// An open file keeps its disk space, and hides that it was replaced.
    pub fn close_all(&self) {
        self.0.lock().clear();
    }
}
