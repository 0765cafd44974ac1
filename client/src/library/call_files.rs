//! The file system of one call: the caller's tables, callback and folders, and the compiler's own files.

use super::programs::KnownProgram;
use super::request::{Error, Files, Request};
use crate::answerer;
use crate::fallback::NoResult;
use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_model::{
    AccessKind, FileKind, FilePath, FileQuery, FileState, InputBudget, LimitExceeded, Limits,
    MemoryNode, MemoryView, SuppliedFile, holds, joined,
};
use shadercache_platform::as_bytes;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

pub struct CallFiles<'a> {
    pub view: MemoryView,
    pub given: &'a Files,
    program: &'a KnownProgram,
    /// A path has one answer for the whole call. They are listed by their places.
    known: RefCell<HashMap<FilePath, Found>>,
}

#[derive(Clone)]
enum Found {
    Memory(MemoryNode),
    /// In one of the caller's folders, at this path.
    Disk(FilePath, FileKind),
    /// It belongs to the compiler or to the system.
    Installed,
}

impl<'a> CallFiles<'a> {
    pub fn new(request: &'a Request, program: &'a KnownProgram) -> Result<Self, Error> {
        let folder = request.working_folder.as_ref();
        let folder = folder.map_or_else(std::env::current_dir, std::path::absolute);
        let folder = folder.map_err(|error| {
            Error::Invalid(format!("the working folder cannot be named: {error}"))
        })?;
        let view = MemoryView::new(as_bytes(&folder), request.files.tables.clone());
        Ok(Self { view, given: &request.files, program, known: RefCell::default() })
    }

    /// The content of one of the caller's files.
    pub fn read(&self, path: &[u8], limits: Limits) -> Result<Option<Bytes>, LimitExceeded> {
        if !self.is_callers_file(path) {
            return Ok(None);
        }
        let query = FileQuery::new(AccessKind::Content, path);
        let file = answerer::Files::supply(self, query, &mut InputBudget::new(limits))?;
        Ok((file.state.kind == FileKind::File).then_some(file.content))
    }

    /// The caller's files among these paths, each once and by the name that the caller knows.
    pub fn names<'p>(&self, paths: impl Iterator<Item = &'p FilePath>) -> Vec<FilePath> {
        let mut listed = HashSet::new();
        let name = |path: &FilePath| {
            let place = self.view.place(path);
            let name = self.view.name(path, &place);
            listed.insert(place).then_some(name)
        };
        paths.filter(|path| self.is_callers_file(path)).filter_map(name).collect()
    }

    /// The innermost folder decides, as a project may lie under `/usr`, and a compiler in a project.
    pub fn is_installed(&self, path: &[u8]) -> bool {
        if !path.starts_with(b"/") {
            return false;
        }
        let place = self.view.place(path);
        let folders = || self.program.folders.iter();
        match folders().filter(|folder| holds(folder, &place)).map(|folder| folder.len()).max() {
            Some(length) => self.view.innermost_folder(&place).is_none_or(|it| it.len() < length),
            None => folders().any(|folder| holds(&place, folder)),
        }
    }

    fn is_callers_file(&self, path: &[u8]) -> bool {
        matches!(
            self.find(path),
            Found::Memory(MemoryNode::File(..)) | Found::Disk(_, FileKind::File)
        )
    }

    fn find(&self, path: &[u8]) -> Found {
        let place = self.view.place(path);
        let in_tables = self.view.find(&place);
        if let Some(file @ MemoryNode::File(..)) = in_tables {
            return Found::Memory(file);
        }
        if self.is_installed(path) {
            return Found::Installed;
        }
        if let Some(folder) = in_tables {
            return Found::Memory(folder);
        }
        let mut known = self.known.borrow_mut();
        known.entry(place).or_insert_with_key(|place| self.search(path, place)).clone()
    }

    fn search(&self, path: &[u8], place: &FilePath) -> Found {
        let Files { callback, folders, .. } = self.given;
        if let Some(content) = callback.as_ref().and_then(|ask| ask(&self.view.name(path, place))) {
            return Found::Memory(MemoryNode::new_file(place, content));
        }
        let folders = || folders.iter().map(|folder| self.view.place(as_bytes(folder)));
        if folders().any(|folder| holds(&folder, place)) {
            // `..` may follow a link on the disk, or a folder that is only in memory.
            let spelled = path.contains_str("..").then(|| joined(&self.view.working_folder, path));
            for path in spelled.into_iter().chain([place.clone()]) {
                match self.program.hasher.look(AccessKind::Kind, &path, 0).kind {
                    FileKind::Absent => {}
                    kind => return Found::Disk(path, kind),
                }
            }
        } else if folders().any(|folder| holds(place, &folder)) {
            return Found::Memory(MemoryNode::Folder);
        }
        Found::Memory(callback.as_ref().map_or(MemoryNode::Absent, |_| self.view.unanswered(place)))
    }
}

impl answerer::Files for CallFiles<'_> {
    fn working_folder(&self) -> Result<FilePath, NoResult> {
        Ok(self.view.working_folder.clone())
    }

    fn look(&self, access: AccessKind, path: &[u8], max_bytes: u64) -> FileState {
        match self.find(path) {
            Found::Memory(node) => node.state(access, max_bytes),
            Found::Disk(path, _) => self.program.hasher.look(access, &path, max_bytes),
            Found::Installed => self.program.hasher.look(access, path, max_bytes),
        }
    }

    fn supply(
        &self,
        query: FileQuery,
        budget: &mut InputBudget,
    ) -> Result<SuppliedFile, LimitExceeded> {
        let path = match self.find(&query.path) {
            Found::Memory(node) => return node.supply(query, budget),
            Found::Disk(path, _) => path,
            Found::Installed => query.path.clone(),
        };
        let file = self.program.hasher.supply(FileQuery { access: query.access, path }, budget)?;
        Ok(SuppliedFile { query, ..file })
    }
}
