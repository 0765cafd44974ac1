//! An outbox's file, so that what waits to be sent outlives the daemon. It holds nothing but names.
//!
//! Losing it only delays an upload until the entry is next used, so its errors are not reported.

use parking_lot::Mutex;
use shadercache_model::Digest;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// An entry's key and id.
pub type Name = (Digest, Digest);

/// A file that nobody has taken over for this long is for a token or an address that has gone.
const ABANDONED: Duration = Duration::from_secs(30 * 24 * 3600);

/// The files of this process's outboxes. Any other was left by one that has ended.
static OWNED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub struct Backlog {
    path: PathBuf,
    file: Option<File>,
    /// How many names the file holds, sent ones included.
    pub length: usize,
}

impl Backlog {
    /// Takes over what was left for the same `destination`, and returns those names.
    pub fn open(folder: &Path, destination: &str) -> (Self, BTreeSet<Name>) {
        let mut owned = OWNED.lock();
        let (mut names, mut spent) = (BTreeSet::new(), Vec::new());
        for file in fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = file.path();
            if owned.contains(&path) {
                continue;
            }
            let age = file.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
            if path.file_stem() == Some(destination.as_ref()) {
                let content = fs::read(&path).unwrap_or_default();
                let pairs = content.as_chunks::<32>().0.as_chunks::<2>().0;
                names.extend(pairs.iter().map(|&[key, id]| (Digest(key), Digest(id))));
                spent.push(path);
            } else if age.is_some_and(|age| age > ABANDONED) {
                spent.push(path);
            }
        }
        let path = folder.join(format!("{destination}.{:x}", fastrand::u64(..)));
        owned.insert(path.clone());
        let mut backlog = Self { path, file: None, length: 0 };
        backlog.append(&names);
        spent.iter().for_each(|path| drop(fs::remove_file(path)));
        (backlog, names)
    }

    pub fn append<'a>(&mut self, names: impl IntoIterator<Item = &'a Name>) {
        let bytes = Vec::from_iter(names.into_iter().flat_map(|(key, id)| [key.0, id.0]).flatten());
        if self.file.is_none() && !bytes.is_empty() {
            drop(self.path.parent().map(fs::create_dir));
            self.file = File::create(&self.path).ok();
        }
        self.length += bytes.len() / size_of::<Name>();
        drop(self.file.as_mut().map(|file| file.write_all(&bytes)));
    }

    pub fn clear(&mut self) {
        self.length = 0;
        if self.file.take().is_some() {
            drop(fs::remove_file(&self.path));
        }
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        OWNED.lock().remove(&self.path);
    }
}
