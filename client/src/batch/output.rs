//! A batch's outputs, which stay untouched while their content is right.

use crate::deliver::{self, holds};
use anyhow::{Context, Result};
use shadercache_model::Writing;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;
use std::time::SystemTime;

/// Returns whether the file had to be written.
pub fn update(path: &Path, content: &[u8], writing: Writing) -> Result<bool> {
    if holds(path, content) {
        return Ok(false);
    }
    make_folder_of(path)?;
    deliver::write_file(path, content, writing)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(true)
}

pub fn make_folder_of(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))
}

/// An output as it was before a compiler wrote it by itself.
pub struct Before<'a> {
    pub path: &'a Path,
    old: Option<Old>,
}

enum Old {
    Absent,
    File {
        time: SystemTime,
        content: Vec<u8>,
    },
    /// A device, a dangling link, or a file that cannot be read.
    Other,
}

impl<'a> Before<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path, old: None }
    }

    /// Call it before each run of the compiler. Only the first call counts.
    pub fn remember(&mut self) {
        let path = self.path;
        let read = || {
            let time = fs::metadata(path).ok().filter(fs::Metadata::is_file)?.modified().ok()?;
            Some(Old::File { time, content: fs::read(path).ok()? })
        };
        self.old.get_or_insert_with(|| match fs::symlink_metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Old::Absent,
            _ => read().unwrap_or(Old::Other),
        });
    }

    /// Returns whether the output is new. If it is not, it gets its time back. A failure is taken
    /// back altogether, since clang then removes its output and spirv-opt empties it.
    pub fn settle(self, succeeded: bool) -> bool {
        match self.old {
            Some(Old::Absent) if !succeeded => drop(fs::remove_file(self.path)),
            Some(Old::File { time, content }) if !succeeded || holds(self.path, &content) => {
                // Only a file's owner may set its time, and the content is right either way.
                if update(self.path, &content, Writing::Rewrite).is_ok() {
                    let _ = File::open(self.path).and_then(|file| file.set_modified(time));
                }
                return false;
            }
            _ => {}
        }
        succeeded
    }
}
