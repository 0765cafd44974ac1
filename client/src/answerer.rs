//! Answers the daemon's queries about the caller's files, whatever carries them.

use crate::fallback::NoResult;
use shadercache_key::reach::includes_of;
use shadercache_model::{
    AccessKind, FileKind, FileQuery, FileState, InputBudget, LimitExceeded, Limits, SuppliedFile,
    joined,
};
use shadercache_model::{Digest, FilePath, RequestError, STANDARD_INPUT};
use shadercache_observe::FileHasher;
use shadercache_platform::as_bytes;
use shadercache_platform::held_input::HeldInput;
use std::collections::hash_map::{Entry, HashMap};

/// What one answer may hold beyond the files that were asked for.
const MAX_GUESSED_BYTES: u64 = 4 << 20;
const MAX_GUESSED_PATHS: usize = 50_000;

/// The caller's files. A [`FileHasher`] goes to the file system each time.
pub trait Files {
    /// Where relative paths start.
    fn working_folder(&self) -> Result<FilePath, NoResult> {
        working_folder()
    }

    fn look(&self, access: AccessKind, path: &[u8], max_bytes: u64) -> FileState;

    fn look_at_all(&self, queries: &[FileQuery], max_bytes: u64) -> Vec<FileState> {
        queries.iter().map(|query| self.look(query.access, &query.path, max_bytes)).collect()
    }

    fn supply(
        &self,
        query: FileQuery,
        budget: &mut InputBudget,
    ) -> Result<SuppliedFile, LimitExceeded>;
}

pub fn working_folder() -> Result<FilePath, NoResult> {
    match std::env::current_dir() {
        Ok(folder) => Ok(FilePath::new(as_bytes(&folder))),
        Err(error) => {
            Err(RequestError::Invalid(format!("the working folder cannot be named: {error}"))
                .into())
        }
    }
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

/// A launcher's files, among which is its standard input. That is read only if it is asked about.
pub struct WithInput<'a> {
    pub hasher: &'a FileHasher,
    pub limits: Limits,
}

impl Files for WithInput<'_> {
    fn look(&self, access: AccessKind, path: &[u8], max_bytes: u64) -> FileState {
        if access != AccessKind::Content || path != STANDARD_INPUT.as_bytes() {
            return self.hasher.look(access, path, max_bytes);
        }
        match HeldInput::get(self.limits.compile_memory_bytes) {
            Ok(input) if input.content.len() as u64 <= max_bytes => {
                FileState::with_digest(FileKind::File, Digest::of(&input.content))
            }
            _ => FileState::of(FileKind::Other),
        }
    }

    fn look_at_all(&self, queries: &[FileQuery], max_bytes: u64) -> Vec<FileState> {
        if queries.iter().all(|query| query.path != STANDARD_INPUT) {
            return self.hasher.look_at_all(queries, max_bytes);
        }
        queries.iter().map(|query| self.look(query.access, &query.path, max_bytes)).collect()
    }

    fn supply(
        &self,
        query: FileQuery,
        budget: &mut InputBudget,
    ) -> Result<SuppliedFile, LimitExceeded> {
        self.hasher.supply(query, budget)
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
            guess_budget: InputBudget::new(limits),
            supplied: HashMap::new(),
        }
    }

    pub fn states(&self, queries: &[FileQuery]) -> Vec<FileState> {
        // Toolchains load libraries that are larger than any source may be.
        self.files.look_at_all(queries, self.limits.input_bytes)
    }

    /// The files, and the headers that they are likely to include.
    pub fn needed(
        &mut self,
        queries: Vec<FileQuery>,
        search_folders: &[FilePath],
    ) -> Result<Vec<SuppliedFile>, LimitExceeded> {
        let files = queries.into_iter().map(|query| self.files.supply(query, &mut self.budget));
        let mut files: Vec<_> = files.collect::<Result<_, _>>()?;
        for file in files.iter().filter(|file| file.query.access == AccessKind::Content) {
            self.supplied.insert(file.query.path.clone(), file.state.kind != FileKind::Absent);
        }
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
        let needed = files.len();
        let mut bytes_left = MAX_GUESSED_BYTES;
        let mut next = 0;
        while let Some(file) = files.get(next) {
            next += 1;
            if file.content.is_empty() && next > needed {
                continue;
            }
            let SuppliedFile { query, state, content } = file.clone();
            if state.kind == FileKind::Absent && query.access == AccessKind::Content {
                let paths = rest_of_search(&query.path, search_folders);
                if self.guess(paths, files, &mut bytes_left).is_none() {
                    return;
                }
            }
            for paths in includes_of(&query.path, &content, search_folders) {
                if self.guess(paths, files, &mut bytes_left).is_none() {
                    return;
                }
            }
        }
    }

    /// Adds the paths up to the first at which anything is. `None` means that there have been
    /// guesses enough.
    fn guess(
        &mut self,
        paths: impl Iterator<Item = FilePath>,
        files: &mut Vec<SuppliedFile>,
        bytes_left: &mut u64,
    ) -> Option<()> {
        for path in paths {
            let is_there = match self.supplied.entry(path) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(_) if files.len() >= MAX_GUESSED_PATHS => return None,
                Entry::Vacant(new) => {
                    let query = FileQuery { access: AccessKind::Content, path: new.key().clone() };
                    let limits = Limits { file_bytes: *bytes_left, ..Limits::NONE };
                    let file = self.files.supply(query, &mut InputBudget::new(limits)).ok()?;
                    let is_there = file.state.kind != FileKind::Absent;
                    if is_there {
                        self.guess_budget.admit(new.key(), file.content.len() as u64).ok()?;
                        *bytes_left = bytes_left.saturating_sub(file.content.len() as u64);
                    }
                    files.push(file);
                    *new.insert(is_there)
                }
            };
            if is_there {
                break;
            }
        }
        Some(())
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

/// Where a compiler looks next that has not found `path` in one of the search folders.
fn rest_of_search(path: &[u8], search_folders: &[FilePath]) -> impl Iterator<Item = FilePath> {
    let name_in = |(index, folder): (usize, &FilePath)| {
        Some((index, path.strip_prefix(&joined(folder, b"")[..])?))
    };
    let found = search_folders.iter().enumerate().filter_map(name_in);
    let innermost = found.min_by_key(|(_, name)| name.len());
    innermost.into_iter().flat_map(|(index, name)| {
        search_folders[index + 1..].iter().map(|folder| joined(folder, name))
    })
}
