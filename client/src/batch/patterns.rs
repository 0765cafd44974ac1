//! The patterns among a manifest's sources, such as `shaders/**/*.frag`.

use super::group::{Problem, Setting};
use glob::{MatchOptions, Pattern};
use shadercache_model::{holds, resolved};
use shadercache_platform::as_bytes;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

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
            let found = self.find(folder, Path::is_dir)?;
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
        let whole = Path::new(&Pattern::escape(&base.to_string_lossy())).join(pattern);
        let matches = glob::glob_with(&whole.to_string_lossy(), OPTIONS);
        let mut found = Vec::new();
        for path in matches.map_err(|error| failed(&error.msg))? {
            let path = path.map_err(|error| failed(&error))?;
            if is_wanted(&path) && (!is_output(&path) || is_output(&base)) {
                found.push(path.strip_prefix(&base).unwrap_or(&path).display().to_string());
            }
        }
        Ok(found)
    }
}

fn is_pattern(source: &str) -> bool {
    source.contains(['*', '?', '['])
}
