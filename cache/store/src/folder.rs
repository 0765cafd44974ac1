//! Where the store of each format lies.

use shadercache_platform::held_folder::names_in;
use std::path::{Path, PathBuf};

/// Raise it when a release could misread what an older one wrote, or the other way round. It stands
/// in a folder's name, where damage to a file cannot turn it into another number.
pub const FORMAT: u32 = 1;

/// The size of a disk block, as far as the cap is concerned.
pub const BLOCK: u64 = 4096;

pub fn path_in(dir: &Path) -> PathBuf {
    dir.join(format!("v{FORMAT}"))
}

/// The newest format that has a folder in `dir`.
pub fn newest_format(dir: &Path) -> Option<u32> {
    names_in(dir).ok()?.iter().filter_map(|name| name.strip_prefix('v')?.parse().ok()).max()
}
