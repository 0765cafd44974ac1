//! A folder as a descriptor, from which names are looked up.

use super::stamp::Stamp;
use rustix::fs::{AtFlags, Mode, OFlags};
use std::io;
use std::os::fd::OwnedFd;

/// A longer path is an error, even if its folder and its name are not.
const MAX_FOLDER_BYTES: usize = libc::PATH_MAX as usize - 256;

pub struct OpenFolder(OwnedFd);

impl OpenFolder {
    pub fn open(path: &[u8]) -> Option<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let path = Some(path).filter(|path| path.len() <= MAX_FOLDER_BYTES)?;
        rustix::fs::open(path, flags, Mode::empty()).ok().map(Self)
    }

    /// As [`Stamp::of_link`] for a name in it.
    pub fn stamp_of_link(&self, name: &[u8]) -> io::Result<Stamp> {
        Stamp::at(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)
    }

    pub fn stamp(&self) -> Option<Stamp> {
        Stamp::of_file(&self.0).ok()
    }

    /// Whether it keeps its names from now on, for as long as its `stamp` keeps its name.
    pub fn is_proven_by(&self, stamp: &Stamp) -> bool {
        stamp.proves_names(&self.0)
    }
}
