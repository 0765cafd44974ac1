//! Paths as the system has them, and as keys and messages spell them.
//!
//! Here the two spellings differ: see [`FilePath`]. A translated one is kept for the life of the
//! process, once for each path, so that these functions lend their results as they do on Unix.

use shadercache_model::{FilePath, is_on_windows};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

fn kept(spelling: &[u8]) -> &'static [u8] {
    static ALL: Mutex<BTreeSet<&[u8]>> = Mutex::new(BTreeSet::new());
    let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
    let known = all.get(spelling).copied().unwrap_or_else(|| spelling.to_vec().leak());
    all.insert(known);
    known
}

/// Takes either spelling, and leaves all other text as it is. Bytes that are no UTF-8 give a path
/// that every call refuses, and so never another file's.
pub fn as_path(mut bytes: &[u8]) -> &Path {
    if is_on_windows(bytes) {
        bytes = kept(&FilePath::new(bytes).to_windows());
    }
    Path::new(str::from_utf8(bytes).unwrap_or("\0"))
}

/// A `Path` comes out as keys spell it. An `OsStr`, such as an argument, comes out as it is.
pub fn as_bytes(text: &(impl Spelled + ?Sized)) -> &[u8] {
    text.spelled()
}

pub trait Spelled {
    fn spelled(&self) -> &[u8];
}

impl Spelled for Path {
    fn spelled(&self) -> &[u8] {
        let native = self.as_os_str().as_encoded_bytes();
        let translated = FilePath::from_windows(native).filter(|path| *path != native);
        translated.map_or(native, |path| kept(&path))
    }
}

impl Spelled for PathBuf {
    fn spelled(&self) -> &[u8] {
        self.as_path().spelled()
    }
}

impl Spelled for OsStr {
    fn spelled(&self) -> &[u8] {
        self.as_encoded_bytes()
    }
}

impl Spelled for OsString {
    fn spelled(&self) -> &[u8] {
        self.as_encoded_bytes()
    }
}

impl<T: Spelled + ?Sized> Spelled for &T {
    fn spelled(&self) -> &[u8] {
        T::spelled(self)
    }
}

/// Whether the file's name is that of a program.
pub fn may_execute(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["exe", "com", "bat", "cmd"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

pub fn may_read(path: &Path) -> bool {
    std::fs::File::open(path).is_ok()
}
