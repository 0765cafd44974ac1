//! A batch's outputs, which stay untouched while their content is right.

use crate::deliver;
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

/// Returns whether the file had to be written.
pub fn update(path: &Path, content: &[u8]) -> Result<bool> {
    if holds(path, content) {
        return Ok(false);
    }
    make_folder_of(path)?;
    deliver::write_file(path, content)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(true)
}

fn holds(path: &Path, content: &[u8]) -> bool {
    let mut old = vec![0; content.len()];
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() == content.len() as u64)
        && File::open(path).and_then(|mut file| file.read_exact(&mut old)).is_ok()
        && old == content
}

pub fn make_folder_of(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))
}

/// An output as it was before a compiler wrote it by itself.
pub struct Before(Option<(SystemTime, Vec<u8>)>);

impl Before {
    pub fn of(path: &Path) -> Self {
        let old = fs::metadata(path).ok().filter(fs::Metadata::is_file);
        Self(old.and_then(|old| old.modified().ok().zip(fs::read(path).ok())))
    }

    /// Gives the file its time back if the content is the same. Returns whether it is new.
    pub fn compare(self, path: &Path) -> bool {
        let Some((time, _)) = self.0.filter(|(_, content)| holds(path, content)) else {
            return true;
        };
        // Only a file's owner may set its time, and the content is right either way.
        let _ = File::open(path).and_then(|file| file.set_modified(time));
        false
    }
}
