//! The states of files from before a compile, to be checked again after it.

use crate::hasher::FileHasher;
use bytes::Bytes;
use shadercache_model::{
    AccessKind, FileKind, FilePath, FileQuery, FileState, InputBudget, NotStored, Observation,
    file_name, folder_of, joined,
};
use shadercache_platform::stamp::{FileType, Stamp};
use shadercache_platform::{as_bytes, as_path};
use std::collections::HashMap;
use std::time::SystemTime;

pub struct Snapshot<'a> {
    working_folder: &'a [u8],
    hasher: &'a FileHasher,
    /// Each answer, with the stamp of a file that was read.
    seen: HashMap<FileQuery, (FileState, Option<Stamp>)>,
    /// The folders and links on the way to those paths.
    ways: HashMap<FilePath, Option<Way>>,
}

struct Way {
    modified: Option<SystemTime>,
    stamp: Stamp,
}

impl<'a> Snapshot<'a> {
    pub fn new(working_folder: &'a [u8], hasher: &'a FileHasher) -> Self {
        Self { working_folder, hasher, seen: HashMap::new(), ways: HashMap::new() }
    }

    /// The path as this process has to spell it.
    pub fn whole(&self, path: &[u8]) -> FilePath {
        joined(self.working_folder, path)
    }

    /// A query has one answer for as long as the snapshot lives.
    pub fn look(&mut self, access: AccessKind, path: &[u8]) -> Observation {
        let query = FileQuery::new(access, path);
        if let Some(&(state, _)) = self.seen.get(&query) {
            return Observation { query, state };
        }
        let whole = self.whole(path);
        self.note_way(path);
        let stamp = (access == AccessKind::Content).then(|| Stamp::of(&whole).ok()).flatten();
        let state = self.hasher.look(access, &whole, u64::MAX);
        self.seen.insert(query.clone(), (state, stamp.filter(|_| state.digest.is_some())));
        Observation { query, state }
    }

    /// Gives the content too, and makes sure that any later write will show.
    pub fn read(
        &mut self,
        path: &[u8],
        budget: &mut InputBudget,
    ) -> Result<(Observation, Bytes), NotStored> {
        let query = FileQuery::new(AccessKind::Content, path);
        let whole = self.whole(path);
        self.note_way(path);
        let stamp = Stamp::of(&whole).ok().filter(|stamp| stamp.kind == FileType::File);
        if stamp.is_some_and(|stamp| !stamp.settle()) {
            return Err(NotStored::Changed);
        }
        let file = self.hasher.supply(FileQuery::new(AccessKind::Content, whole), budget);
        let file = file.map_err(NotStored::TooLarge)?;
        let found = (file.state, stamp.filter(|_| file.state.digest.is_some()));
        if *self.seen.entry(query.clone()).or_insert(found) != found {
            return Err(NotStored::Changed);
        }
        Ok((Observation { query, state: file.state }, file.content))
    }

    /// The stamp that a file had when it was read.
    pub fn stamp_of(&self, query: &FileQuery) -> Option<Stamp> {
        self.seen.get(query)?.1
    }

    /// The paths that fit a pattern, in which `*` stands for any part of a name.
    pub fn matching(
        &mut self,
        folder: &[u8],
        pattern: &[u8],
        seen: &mut Vec<Observation>,
    ) -> Vec<FilePath> {
        let mut paths = vec![FilePath::new(folder)];
        for part in pattern.split(|&byte| byte == b'/') {
            let Some(star) = part.iter().position(|&byte| byte == b'*') else {
                paths.iter_mut().for_each(|path| *path = joined(path, part));
                continue;
            };
            let fits = |name: &[u8]| {
                name.strip_prefix(&part[..star]).is_some_and(|it| it.ends_with(&part[star + 1..]))
            };
            for folder in std::mem::take(&mut paths) {
                seen.push(self.look(AccessKind::Listing, &folder));
                let entries = as_path(&self.whole(&folder)).read_dir();
                let names = entries.into_iter().flatten().flatten().map(|entry| entry.file_name());
                let names = names.filter(|name| fits(as_bytes(name)));
                paths.extend(names.map(|name| joined(&folder, as_bytes(&name))));
            }
        }
        paths.sort();
        paths
    }

    fn note_way(&mut self, path: &[u8]) {
        for step in ancestors(path) {
            if self.ways.contains_key(&FilePath::new(step)) {
                return;
            }
            let whole = self.whole(step);
            // The time comes first here and last in the check, so that it covers both stamps.
            let modified = modified(&whole);
            let way = Stamp::of_link(&whole).ok().map(|stamp| Way { modified, stamp });
            self.ways.insert(step.into(), way);
        }
    }

    /// Whether every query still has its answer, and no change was made and taken back.
    pub fn still_holds(&self) -> bool {
        let holds = |(query, (state, stamp)): (&FileQuery, &(FileState, Option<Stamp>))| {
            let path = self.whole(&query.path);
            match stamp {
                Some(stamp) => self.hasher.is_unchanged(&path, &stamp.to_bytes(), None, state),
                None => self.hasher.look(query.access, &path, u64::MAX) == *state,
            }
        };
        self.seen.iter().all(holds) && !self.ways.iter().any(|(path, way)| self.moved(path, way))
    }

    /// A folder's stamp also changes with its names, and then so does the time of its last write. If
    /// it was moved as well, that shows only in the folder above it.
    fn moved(&self, path: &[u8], way: &Option<Way>) -> bool {
        let Some(way) = way else { return false };
        let is_same = Stamp::of_link(&self.whole(path)).is_ok_and(|now| now == way.stamp);
        // The working folder, and what `..` leads to, are reached through no name.
        let is_named = !matches!(file_name(path), b"" | b"." | b"..");
        let above = ancestors(path).nth(1).filter(|_| is_named);
        match way.stamp.kind {
            FileType::Link => !is_same,
            FileType::Folder if is_same => false,
            FileType::Folder => {
                !self.was_written(path) || above.is_some_and(|it| self.was_written(it))
            }
            FileType::File | FileType::Other => false,
        }
    }

    fn was_written(&self, folder: &[u8]) -> bool {
        let way = self.ways.get(&FilePath::new(folder)).and_then(Option::as_ref);
        way.is_some_and(|way| modified(&self.whole(folder)) != way.modified)
    }

    /// Whether a file may have come and gone at an absent path. The compile itself changes the
    /// folders of its `outputs`.
    pub fn may_have_had_more(&self, outputs: &[FilePath]) -> bool {
        let identity = |path: &[u8]| Stamp::of(&self.whole(path)).ok().map(|it| it.identity());
        let written: Vec<_> = outputs.iter().map(|output| identity(folder_of(output))).collect();
        let absent = self.seen.iter().filter(|(_, (state, _))| state.kind == FileKind::Absent);
        let mut nearest = absent.filter_map(|(query, _)| {
            ancestors(&query.path)
                .find_map(|path| Some((path, self.ways.get(&FilePath::new(path))?.as_ref()?)))
        });
        nearest.any(|(path, way)| {
            modified(&self.whole(path)) != way.modified && !written.contains(&identity(path))
        })
    }
}

/// The path, and then each folder that it spells. That of a relative path is empty.
fn ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = (1..path.len()).rev().filter(move |&end| path[end] == b'/');
    let start = (!path.starts_with(b"/")).then_some(0);
    [path.len()].into_iter().chain(ends).chain(start).map(move |end| &path[..end])
}

fn modified(path: &[u8]) -> Option<SystemTime> {
    as_path(path).metadata().ok()?.modified().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn a_folder_that_was_swapped_and_put_back_shows_even_if_it_was_written_to() {
        let top = tempfile::tempdir().unwrap();
        let place = |path: &str| top.path().join(path);
        fs::create_dir_all(place("src/inc")).unwrap();
        fs::write(place("src/inc/a.h"), "").unwrap();
        let hasher = FileHasher::new(&place("notes"));
        let holds_after = |output: &str, change: &dyn Fn()| {
            for folder in ["src", "src/inc"] {
                Stamp::of(as_bytes(&place(folder))).unwrap().settle();
            }
            let mut snapshot = Snapshot::new(as_bytes(top.path()), &hasher);
            snapshot.look(AccessKind::Content, b"src/inc/a.h");
            change();
            fs::write(place(output), "").unwrap();
            snapshot.still_holds()
        };
        assert!(holds_after("src/inc/first.spv", &|| {}));
        assert!(!holds_after("src/inc/second.spv", &|| {
            fs::rename(place("src/inc"), place("src/away")).unwrap();
            fs::rename(place("src/away"), place("src/inc")).unwrap();
        }));
    }
}
