//! Answers the daemon's queries about the caller's files, whatever carries them.

use shadercache_key::reach::includes_of;
use shadercache_model::FilePath;
use shadercache_model::{
    AccessKind, FileKind, FileQuery, FileState, InputBudget, LimitExceeded, Limits, SuppliedFile,
};
use shadercache_observe::FileHasher;
use std::collections::HashMap;

/// What one compile may be sent without having asked for it.
const GUESSES: Limits = Limits { input_bytes: 4 << 20, ..Limits::DEFAULT };
const MAX_GUESSED_PATHS: usize = 2000;

/// The caller's files. A [`FileHasher`] goes to the file system each time.
pub trait Files {
    fn look(&self, access: AccessKind, path: &[u8], max_bytes: u64) -> FileState;
    fn supply(
        &self,
        query: FileQuery,
        budget: &mut InputBudget,
    ) -> Result<SuppliedFile, LimitExceeded>;
}

impl Files for FileHasher {
    fn look(&self, access: AccessKind, path: &[u8], max_bytes: u64) -> FileState {
        self.look(access, path, max_bytes)
    }

    fn supply(
        &self,
        query: FileQuery,
        budget: &mut InputBudget,
    ) -> Result<SuppliedFile, LimitExceeded> {
        self.supply(query, budget)
    }
}

/// For one session.
pub struct Answerer<'a, F> {
    files: &'a F,
    limits: Limits,
    budget: InputBudget,
    wish_budget: InputBudget,
    guess_budget: InputBudget,
    /// The paths that have been supplied, and whether anything was there.
    supplied: HashMap<FilePath, bool>,
}

impl<'a, F: Files> Answerer<'a, F> {
    pub fn new(limits: Limits, files: &'a F) -> Self {
        Self {
            files,
            limits,
            budget: InputBudget::new(limits),
            wish_budget: InputBudget::new(limits),
            guess_budget: InputBudget::new(GUESSES),
            supplied: HashMap::new(),
        }
    }

    pub fn states(&self, queries: &[FileQuery]) -> Vec<FileState> {
        // Toolchains load libraries that are larger than any source may be.
        let max_bytes = self.limits.input_bytes;
        queries.iter().map(|query| self.files.look(query.access, &query.path, max_bytes)).collect()
    }

    /// The files, and the headers that they are likely to include.
    pub fn needed(
        &mut self,
        queries: Vec<FileQuery>,
        search_folders: &[FilePath],
    ) -> Result<Vec<SuppliedFile>, LimitExceeded> {
        let files = queries.into_iter().map(|query| self.files.supply(query, &mut self.budget));
        let mut files = files.collect::<Result<_, _>>()?;
        self.add_includes(&mut files, search_folders);
        Ok(files)
    }

    /// A file past a limit is supplied as unreadable.
    pub fn wished(&mut self, queries: Vec<FileQuery>) -> Vec<SuppliedFile> {
        queries.into_iter().map(|query| self.grant(query)).collect()
    }

    /// Each header that the compiler need not ask for spares it a round trip. Only those that it
    /// then opens enter the manifest entry.
    fn add_includes(&mut self, files: &mut Vec<SuppliedFile>, search_folders: &[FilePath]) {
        let mut next = 0;
        while let Some(SuppliedFile { query, content, .. }) = files.get(next).cloned() {
            next += 1;
            for paths in includes_of(&query.path, &content, search_folders) {
                for path in paths {
                    match self.guess(path.into(), files) {
                        Some(false) => {}
                        Some(true) => break,
                        None => return,
                    }
                }
            }
        }
    }

    /// Returns whether anything is at the path, or `None` when there have been guesses enough.
    fn guess(&mut self, path: FilePath, files: &mut Vec<SuppliedFile>) -> Option<bool> {
        if let Some(&is_there) = self.supplied.get(&path) {
            return Some(is_there);
        }
        if self.supplied.len() >= MAX_GUESSED_PATHS {
            return None;
        }
        let query = FileQuery { access: AccessKind::Content, path: path.clone() };
        let file = self.files.supply(query, &mut self.guess_budget).ok()?;
        let is_there = file.state.kind != FileKind::Absent;
        files.push(file);
        self.supplied.insert(path, is_there);
        Some(is_there)
    }

    fn grant(&mut self, query: FileQuery) -> SuppliedFile {
        let before = self.wish_budget.clone();
        self.files.supply(query.clone(), &mut self.wish_budget).unwrap_or_else(|_| {
            self.wish_budget = before;
            let state = FileState::of(FileKind::Other);
            SuppliedFile { query, state, ..SuppliedFile::default() }
        })
    }
}
