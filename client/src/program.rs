//! Finds a program as a shell would, but never this one again.

use rustix::fs::{Access, FileType};
use shadercache_settings::DEFAULT_SEARCH_PATH;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

pub struct Program {
    /// Absolute. Links are not followed, as a compiler may act on its name.
    pub path: PathBuf,
    /// Whether the name as given leads to one of our links first.
    pub is_behind_link: bool,
}

pub fn find(name: &OsStr) -> Option<Program> {
    let given = Path::new(name);
    let is_path = name.as_encoded_bytes().contains(&b'/');
    if is_path && !is_us(given) {
        return given.exists().then(|| found(given, false))?;
    }
    if let Some(tied) = tied_to(given) {
        return found(&tied, true);
    }
    let mut is_behind_link = is_path;
    for folder in std::env::split_paths(&search_path()) {
        let candidate = folder.join(given.file_name()?);
        let is_file = rustix::fs::stat(&candidate)
            .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file());
        if is_file && rustix::fs::access(&candidate, Access::EXEC_OK).is_ok() {
            if !is_us(&candidate) {
                return found(&candidate, is_behind_link);
            }
            if let Some(tied) = tied_to(&candidate) {
                return found(&tied, true);
            }
            is_behind_link = true;
        }
    }
    None
}

pub fn search_path() -> OsString {
    std::env::var_os("PATH").unwrap_or_else(|| DEFAULT_SEARCH_PATH.into())
}

/// The file names, with versioned ones such as `clang-22`.
pub fn compilers_on_path() -> BTreeSet<String> {
    let search_path = search_path();
    let entries = std::env::split_paths(&search_path).flat_map(std::fs::read_dir).flatten();
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    names.filter(|name| shadercache_compilers::named(name).is_some()).collect()
}

/// The link that, if it exists, ties one of our links to one compiler.
pub fn tie_of(link: &Path) -> PathBuf {
    let mut name = OsString::from(".");
    name.extend([link.file_name().unwrap_or_default(), ".compiler".as_ref()]);
    link.with_file_name(name)
}

pub fn tied_to(link: &Path) -> Option<PathBuf> {
    let folder = link.parent().filter(|folder| !folder.as_os_str().is_empty())?;
    Some(folder.join(std::fs::read_link(tie_of(link)).ok()?))
}

fn found(path: &Path, is_behind_link: bool) -> Option<Program> {
    Some(Program { path: std::path::absolute(path).ok()?, is_behind_link })
}

/// A link to any installation of this program, or a hard link or copy that is the one running.
pub fn is_us(path: &Path) -> bool {
    let identity = |path: &Path| rustix::fs::stat(path).map(|stat| (stat.st_dev, stat.st_ino)).ok();
    let leads_to_our_name =
        || path.canonicalize().is_ok_and(|target| target.ends_with("shadercache"));
    identity(path).is_some_and(|file| Some(file) == identity("/proc/self/exe".as_ref()))
        || (path.is_symlink() && leads_to_our_name())
}
