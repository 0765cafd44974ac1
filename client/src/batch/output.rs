//! A batch's outputs, which stay untouched while their content is right.

use crate::deliver::{self, holds};
use anyhow::{Context, Result};
use shadercache_model::Writing;
use std::fs::{self, File};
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
    is_remembered: bool,
    old: Option<(SystemTime, Vec<u8>)>,
}

impl<'a> Before<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path, is_remembered: false, old: None }
    }

    /// Call it before each run of the compiler. Only the first call counts.
    pub fn remember(&mut self) {
        if !std::mem::replace(&mut self.is_remembered, true) {
            let old = fs::metadata(self.path).ok().filter(fs::Metadata::is_file);
            self.old = old.and_then(|old| old.modified().ok().zip(fs::read(self.path).ok()));
        }
    }

    /// Returns whether the output is new. If it is not, it gets its time back. After a failure it
    /// gets its content back too, which clang removes and spirv-opt empties.
    pub fn settle(self, succeeded: bool) -> bool {
        let Some((time, content)) = self.old else { return succeeded };
        let is_old = if succeeded {
            holds(self.path, &content)
        } else {
            update(self.path, &content, Writing::Rewrite).is_ok()
        };
        if is_old {
            // Only a file's owner may set its time, and the content is right either way.
            let _ = File::open(self.path).and_then(|file| file.set_modified(time));
        }
        !is_old
    }
}
