//! What a batch knows of the files. Each is looked at once, however many jobs ask for it.

use super::job::INTERMEDIATE_FOLDER;
use crate::answerer::{Answerer, Files};
use bytes::Bytes;
use shadercache_model::FilePath;
use shadercache_model::{
    AccessKind, FileKind, FileQuery, FileState, InputBudget, LimitExceeded, Limits, Observation,
    SuppliedFile,
};
use shadercache_observe::FileHasher;
use shadercache_platform::{as_bytes, as_path};
use shadercache_settings::Settings;
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The content that is kept for other jobs' misses.
const CONTENT_BYTES: usize = 16 << 20;

/// Numbers a file query.
pub type FileId = u32;

pub struct Memory {
    pub hasher: Arc<FileHasher>,
    known: RefCell<Known>,
}

#[derive(Default)]
struct Known {
    ids: HashMap<FileQuery, FileId>,
    /// The first answer to each query. A later edit then shows as a change.
    answers: Vec<(FileQuery, FileState)>,
    /// Those that a compile found otherwise, even if the edit was then taken back.
    wavered: HashSet<FileId>,
    contents: HashMap<FileId, Bytes>,
    content_bytes: usize,
}

impl Memory {
    pub fn new(settings: &Settings) -> Self {
        let hasher = Arc::new(FileHasher::new(&settings.places().own_notes()));
        Self { hasher, known: RefCell::default() }
    }

    fn answer(&self, query: &FileQuery, look: impl FnOnce() -> FileState) -> (FileId, FileState) {
        let Known { ids, answers, .. } = &mut *self.known.borrow_mut();
        if let Some(&id) = ids.get(query) {
            let state = &mut answers[id as usize].1;
            if is_intermediate(&query.path) {
                *state = look();
            }
            return (id, *state);
        }
        let (id, state) = (answers.len() as FileId, look());
        // A copy, so that the message that it came in is not kept.
        let query = FileQuery::new(query.access, &query.path);
        ids.insert(query.clone(), id);
        answers.push((query, state));
        (id, state)
    }

    /// Notes what a compile has found. Returns whether that is what is remembered.
    fn witness(&self, query: &FileQuery, found: &FileState) -> (FileId, bool) {
        let (id, state) = self.answer(query, || *found);
        if differ(&state, found) {
            self.known.borrow_mut().wavered.insert(id);
        }
        (id, state == *found)
    }

    fn look(&self, query: &FileQuery) -> (FileId, FileState) {
        self.answer(query, || self.hasher.look(query.access, &query.path, u64::MAX))
    }

    pub fn listing(&self, folder: &[u8]) -> FileId {
        self.look(&FileQuery::new(AccessKind::Listing, folder)).0
    }

    pub fn content_state(&self, path: &[u8]) -> (FileId, FileState) {
        self.look(&FileQuery::new(AccessKind::Content, path))
    }

    fn supply(
        &self,
        query: FileQuery,
        budget: &mut InputBudget,
    ) -> Result<(FileId, SuppliedFile), LimitExceeded> {
        let known = self.known.borrow();
        if let Some((&id, content)) =
            known.ids.get(&query).and_then(|id| known.contents.get_key_value(id))
        {
            budget.admit(&query.path, content.len() as u64)?;
            let state = known.answers[id as usize].1;
            return Ok((id, SuppliedFile { query, state, content: content.clone() }));
        }
        drop(known);
        let file = self.hasher.supply(query.clone(), budget)?;
        let (id, is_remembered) = self.witness(&query, &file.state);
        if !file.content.is_empty() && is_remembered && !is_intermediate(&query.path) {
            self.known.borrow_mut().keep(id, &file.content);
        }
        Ok((id, file))
    }

    /// Looks at everything again.
    pub fn changed(&self) -> HashSet<FileId> {
        let known = &mut *self.known.borrow_mut();
        known.forget_contents();
        let changed = (0..).zip(&mut known.answers).filter_map(|(id, (query, state))| {
            let now = self.hasher.look(query.access, &query.path, u64::MAX);
            differ(&std::mem::replace(state, now), state).then_some(id)
        });
        changed.chain(known.wavered.drain()).collect()
    }

    /// Every path that has been asked about.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.known.borrow().answers.iter().map(|(query, _)| as_path(&query.path).into()).collect()
    }

    /// The path, if a file was read there.
    pub fn path_read(&self, id: FileId) -> Option<FilePath> {
        let (query, state) = &self.known.borrow().answers[id as usize];
        let is_read = query.access == AccessKind::Content && state.kind == FileKind::File;
        (is_read && !is_intermediate(&query.path)).then(|| query.path.clone())
    }
}

/// The batch writes these itself, in the middle of a round.
fn is_intermediate(path: &[u8]) -> bool {
    as_path(path).parent().is_some_and(|folder| folder.ends_with(INTERMEDIATE_FOLDER))
}

/// Editors save by renaming, which gives equal content a new identity.
fn differ(one: &FileState, other: &FileState) -> bool {
    (one.kind, &one.digest) != (other.kind, &other.digest)
}

impl Known {
    fn keep(&mut self, id: FileId, content: &Bytes) {
        if self.content_bytes + content.len() > CONTENT_BYTES {
            self.forget_contents();
        }
        self.content_bytes += content.len();
        self.contents.insert(id, content.clone());
    }

    fn forget_contents(&mut self) {
        (self.contents, self.content_bytes) = (HashMap::new(), 0);
    }
}

/// The files as one job sees them. It notes what the job depends on.
pub struct JobFiles<'a> {
    memory: &'a Memory,
    /// All that the daemon asked, also for manifest entries that did not match.
    asked: RefCell<Vec<FileId>>,
    /// Just what the result depends on, if that is known.
    used: RefCell<Vec<FileId>>,
    /// What the finished steps depend on.
    inputs: RefCell<Vec<FileId>>,
    is_guessed: Cell<bool>,
}

impl<'a> JobFiles<'a> {
    pub fn new(memory: &'a Memory) -> Self {
        Self {
            memory,
            asked: RefCell::default(),
            used: RefCell::default(),
            inputs: RefCell::default(),
            is_guessed: Cell::new(false),
        }
    }

    pub fn note_used(&self, queries: &[FileQuery]) {
        self.used.borrow_mut().extend(queries.iter().map(|query| self.memory.look(query).0));
    }

    pub fn note_observed(&self, observations: &[Observation]) {
        let seen = observations.iter().map(|seen| (&seen.query, &seen.state));
        let ids = seen.map(|(query, state)| self.memory.witness(query, state).0);
        self.used.borrow_mut().extend(ids);
    }

    /// The compiler ran unobserved. The `#include` lines give most of what it has read.
    pub fn note_guessed(&self, source: &Path, include: &[PathBuf]) {
        self.is_guessed.set(true);
        let source = FileQuery::new(AccessKind::Content, as_bytes(source));
        let folders = Vec::from_iter(include.iter().map(|folder| FilePath::new(as_bytes(folder))));
        let _ = Answerer::new(Limits::DEFAULT, self).needed(vec![source], &folders);
    }

    pub fn is_guessed(&self) -> bool {
        self.is_guessed.get()
    }

    pub fn end_step(&self) {
        let (asked, used) = (self.asked.take(), self.used.take());
        self.inputs.borrow_mut().extend(if used.is_empty() { asked } else { used });
    }

    pub fn into_inputs(self, source: &[u8]) -> Vec<FileId> {
        self.end_step();
        let mut inputs = self.inputs.into_inner();
        inputs.push(self.memory.content_state(source).0);
        inputs
    }
}

impl Files for JobFiles<'_> {
    fn look(&self, access: AccessKind, path: &[u8], _: u64) -> FileState {
        let (id, state) = self.memory.look(&FileQuery::new(access, path));
        self.asked.borrow_mut().push(id);
        state
    }

    fn supply(
        &self,
        query: FileQuery,
        budget: &mut InputBudget,
    ) -> Result<SuppliedFile, LimitExceeded> {
        let (id, file) = self.memory.supply(query, budget)?;
        self.asked.borrow_mut().push(id);
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_save_that_a_compile_saw_counts_as_a_change_even_if_it_is_put_back() {
        let folder = tempfile::tempdir().unwrap();
        let (settings, path) =
            (Settings::in_folder(folder.path().into()), folder.path().join("a.h"));
        let (memory, name) = (Memory::new(&settings), as_bytes(&path));
        std::fs::write(&path, "old").unwrap();
        let (id, _) = memory.content_state(name);
        std::fs::write(&path, "new").unwrap();
        let budget = &mut InputBudget::new(settings.limits());
        memory.supply(FileQuery::new(AccessKind::Content, name), budget).unwrap();
        std::fs::write(&path, "old").unwrap();
        assert_eq!([memory.changed(), memory.changed()], [HashSet::from([id]), HashSet::new()]);
    }
}
