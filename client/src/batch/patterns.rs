//! The patterns among a manifest's sources, such as `shaders/**/*.frag`.

use super::group::{Problem, Setting};
use glob::{MatchOptions, Pattern};
use shadercache_model::{holds, resolved};
use shadercache_platform::as_bytes;
use std::collections::{BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// Editors keep their own files under names that start with a dot.
const OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

pub struct Search<'a> {
    setting: &'a Setting,
    /// The folders that were listed.
    folders: BTreeSet<PathBuf>,
}

impl<'a> Search<'a> {
    pub fn new(setting: &'a Setting) -> Self {
        Self { setting, folders: BTreeSet::new() }
    }

    pub fn into_folders(self) -> Vec<PathBuf> {
        self.folders.into_iter().collect()
    }

    /// Replaces each pattern with the files that it matches and that no earlier source names.
    pub fn expand(&mut self, sources: Vec<String>) -> Result<Vec<String>, Problem> {
        let mut expanded = Vec::new();
        for source in sources {
            if !is_pattern(&source) || self.setting.folder.join(&source).is_file() {
                expanded.push(source);
                continue;
            }
            let files = self.find(&source, Path::is_file)?;
            if files.is_empty() {
                return Err(Problem::NoMatch(source));
            }
            self.note_folders(&source)?;
            let earlier: HashSet<_> = expanded.iter().cloned().collect();
            expanded.extend(files.into_iter().filter(|file| !earlier.contains(file)));
        }
        Ok(expanded)
    }

    /// Notes the folders that the pattern's parts match, up to the last one without a wildcard.
    fn note_folders(&mut self, pattern: &str) -> Result<(), Problem> {
        let base = &self.setting.folder;
        for folder in Path::new(pattern).ancestors().skip(1).filter_map(Path::to_str) {
            if !is_pattern(folder) {
                self.folders.insert(base.join(if folder.is_empty() { "." } else { folder }));
                break;
            }
            let mut found = self.find(folder, Path::is_dir)?;
            // `**` also matches the manifest's own folder, which is noted as `.`.
            found.retain(|folder| !folder.is_empty());
            self.folders.extend(found.iter().map(|folder| base.join(folder)));
        }
        Ok(())
    }

    /// The matches in sorted order, as seen from the manifest's folder. The outputs of an earlier
    /// run are no sources.
    fn find(&self, pattern: &str, is_wanted: fn(&Path) -> bool) -> Result<Vec<String>, Problem> {
        let failed = |cause: &dyn std::fmt::Display| Problem::Search {
            pattern: pattern.into(),
            cause: cause.to_string(),
        };
        let here = std::env::current_dir().map_err(|error| failed(&error))?;
        let base = here.join(&self.setting.folder);
        let is_output = |path: &Path| {
            let out_dir = resolved(as_bytes(&here), as_bytes(&self.setting.out_dir));
            holds(&out_dir, &resolved(b"/", as_bytes(path)))
        };
        let mut paths = vec![base.clone()];
        for part in Path::new(pattern).components() {
            paths = match part {
                Component::Normal(name) if name == "**" => {
                    paths.iter().flat_map(|folder| folders_within(folder)).collect()
                }
                Component::Normal(name) if is_pattern(&name.to_string_lossy()) => {
                    let name = Pattern::new(&name.to_string_lossy());
                    let name = name.map_err(|error| failed(&error.msg))?;
                    paths.iter().flat_map(|folder| named(folder, &name)).collect()
                }
                _ => paths.iter().map(|folder| folder.join(part)).collect(),
            };
        }
        paths.retain(|path| is_wanted(path) && (!is_output(path) || is_output(&base)));
        let as_text = |path: PathBuf| {
            let text = path.strip_prefix(&base).unwrap_or(&path).to_str().map(String::from);
            text.ok_or_else(|| failed(&format_args!("the name of {} is not UTF-8", path.display())))
        };
        BTreeSet::from_iter(paths).into_iter().map(as_text).collect()
    }
}

/// As in a shell, a folder that cannot be read has no matches.
fn named(folder: &Path, name: &Pattern) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let matches =
        entries.filter(|it| name.matches_with(&it.file_name().to_string_lossy(), OPTIONS));
    matches.map(|entry| entry.path()).collect()
}

/// The folder and all below it. A link that leads upwards would repeat them without end.
fn folders_within(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let leads_up = |link: &Path| {
        let [target, home] = [link, &link.with_file_name("")].map(|path| path.canonicalize().ok());
        target.zip(home).is_some_and(|(target, home)| home.starts_with(target))
    };
    let is_searched = move |entry: &DirEntry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        let is_loop = entry.path_is_symlink() && leads_up(entry.path());
        entry.file_type().is_dir() && (entry.depth() == 0 || !(is_hidden || is_loop))
    };
    let walk = WalkDir::new(folder).follow_links(true).into_iter();
    walk.filter_entry(is_searched).flatten().map(DirEntry::into_path)
}

fn is_pattern(source: &str) -> bool {
    source.contains(['*', '?', '['])
}
