//! Finds a program as a shell would, but never one that would lead back here.

use shadercache_platform::program::{
    ProgramKind, candidates, file_of, kind_of, program_name, read_link, times_started,
};
use shadercache_settings::DEFAULT_SEARCH_PATH;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// A real compiler may call itself through our link. Launchers with no compiler behind them call
/// each other until this limit ends it.
const MAX_STARTS: usize = 3;

pub struct Program {
    /// Absolute. Links are not followed, as a compiler may act on its name.
    pub path: PathBuf,
    /// The name as given, unless that leads to one of our links first. Then it is the path.
    pub first_word: PathBuf,
    /// Whether it is a link to another launcher, such as ccache, which picks the compiler itself.
    pub is_launcher: bool,
}

impl Program {
    pub fn file_name(&self) -> &str {
        program_name(&self.path).to_str().unwrap_or_default()
    }
}

pub fn find(name: &OsStr) -> Option<Program> {
    let given = Path::new(name);
    let is_path = given.file_name() != Some(name);
    if is_path {
        let given = &file_of(given);
        let kind = kind_of(given);
        if kind != ProgramKind::Ours {
            return given.exists().then(|| found(given, kind, Some(name)))?;
        }
        if let Some(tied) = tied_to(given) {
            return found(&tied, kind_of(&tied), None);
        }
    }
    let name = given.file_name()?;
    (0..MAX_STARTS).find_map(|starts| search(name, starts, is_path))
}

/// The first program on `PATH` that launchers above us have started at most `starts` times.
fn search(name: &OsStr, starts: usize, mut is_behind_link: bool) -> Option<Program> {
    let mut launcher = None;
    for candidate in candidates(name, &search_path()) {
        let kind = kind_of(&candidate);
        if kind == ProgramKind::Ours {
            if let Some(tied) = tied_to(&candidate) {
                return found(&tied, kind_of(&tied), None);
            }
            // A launcher before our link would only come back to it, or has already.
            launcher = None;
            is_behind_link = true;
        } else if times_started(&candidate) > starts {
            is_behind_link = true;
        } else if kind == ProgramKind::OtherLauncher {
            launcher = launcher.or(found(&candidate, kind, (!is_behind_link).then_some(name)));
        } else {
            return launcher.or(found(&candidate, kind, (!is_behind_link).then_some(name)));
        }
    }
    launcher
}

pub fn search_path() -> OsString {
    std::env::var_os("PATH").unwrap_or_else(|| DEFAULT_SEARCH_PATH.into())
}

/// The file names, with versioned ones such as `clang-22`.
pub fn compilers_on_path() -> BTreeSet<String> {
    let search_path = search_path();
    let entries = std::env::split_paths(&search_path).flat_map(std::fs::read_dir).flatten();
    let names =
        entries.filter_map(|entry| program_name(&entry.ok()?.path()).to_str().map(String::from));
    names.filter(|name| shadercache_compilers::named(name).is_some()).collect()
}

/// The link that, if it exists, ties one of our links to one compiler.
pub fn tie_of(link: &Path) -> PathBuf {
    let mut name = OsString::from(".");
    name.extend([program_name(link), ".compiler".as_ref()]);
    link.with_file_name(name)
}

/// A tie no longer counts once its program has led back to us.
pub fn tied_to(link: &Path) -> Option<PathBuf> {
    let folder = link.parent().filter(|folder| !folder.as_os_str().is_empty())?;
    let tied = folder.join(read_link(&tie_of(link))?);
    (times_started(&tied) == 0).then_some(tied)
}

fn found(path: &Path, kind: ProgramKind, first_word: Option<&OsStr>) -> Option<Program> {
    let is_launcher = kind != ProgramKind::Plain;
    let path = std::path::absolute(path).ok()?;
    let first_word = first_word.map_or_else(|| path.clone(), PathBuf::from);
    Some(Program { path, first_word, is_launcher })
}
