//! Files that a caller holds in memory, and the file system that they add up to.
//!
//! That file system has no links, so `.` and `..` are resolved by their spelling alone.

use crate::digest::Digest;
use crate::file::{AccessKind, FileKind, FileQuery, FileState, SuppliedFile};
use crate::invocation::{Invocation, OutputKind, Word};
use crate::limits::{InputBudget, LimitExceeded};
use crate::path::{FilePath, collapsed, file_name, folder_of, holds, joined, relative, resolved};
use crate::run::OutputFile;
use bytes::Bytes;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Bound::{Included, Unbounded};
use std::sync::{Arc, OnceLock};

/// The content of a file. It is hashed when a compile first asks about it, and only then.
#[derive(Debug)]
pub struct MemoryFile {
    /// All of its bytes.
    pub content: Bytes,
    digest: OnceLock<Digest>,
}

/// Files by their paths. A relative path starts at the working folder of each compile.
#[derive(Clone, Debug, Default)]
pub struct FileTable(BTreeMap<Vec<u8>, Arc<MemoryFile>>);

impl FileTable {
    /// Adds a file, or replaces the one at that path.
    pub fn insert(&mut self, path: impl AsRef<[u8]>, content: impl Into<Bytes>) {
        let file = MemoryFile { content: content.into(), digest: OnceLock::new() };
        self.0.insert(collapsed(path.as_ref()), Arc::new(file));
    }

    /// Each path with its content.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &Bytes)> {
        self.0.iter().map(|(path, file)| (&path[..], &file.content))
    }

    fn has_folder(&self, path: &[u8]) -> bool {
        let start = joined(path, b"");
        let next = self.0.range::<[u8], _>((Included(&start[..]), Unbounded)).next();
        next.is_some_and(|(path, _)| path.starts_with(&start))
    }
}

impl<P: AsRef<[u8]>, C: Into<Bytes>> FromIterator<(P, C)> for FileTable {
    fn from_iter<I: IntoIterator<Item = (P, C)>>(files: I) -> Self {
        let mut table = Self::default();
        files.into_iter().for_each(|(path, content)| table.insert(path, content));
        table
    }
}

/// What is at a path in memory.
#[derive(Clone, Debug)]
pub enum MemoryNode {
    /// Nothing.
    Absent,
    /// A folder, which cannot be listed.
    Folder,
    /// A file, with a number that all spellings of its path share.
    File(Arc<MemoryFile>, u64),
}

impl MemoryNode {
    /// A file that no table has. `place` is from [`MemoryView::place`].
    pub fn new_file(place: &[u8], content: Bytes) -> Self {
        Self::file(place, Arc::new(MemoryFile { content, digest: OnceLock::new() }))
    }

    fn file(place: &[u8], file: Arc<MemoryFile>) -> Self {
        Self::File(file, BuildHasherDefault::<DefaultHasher>::new().hash_one(place) | 1)
    }

    /// The answer that the same thing on a disk would give, so that both share their entries.
    pub fn state(&self, access: AccessKind, max_bytes: u64) -> FileState {
        match (access, self) {
            (AccessKind::Unlinked, _) => FileState::of(FileKind::Folder),
            (_, Self::Absent) => FileState::of(FileKind::Absent),
            (AccessKind::Listing, Self::Folder) => FileState::of(FileKind::Other),
            (_, Self::Folder) => FileState::of(FileKind::Folder),
            (AccessKind::Content, &Self::File(ref file, identity))
                if file.content.len() as u64 <= max_bytes =>
            {
                let digest = *file.digest.get_or_init(|| Digest::of(&file.content));
                FileState { identity, ..FileState::with_digest(FileKind::File, digest) }
            }
            (AccessKind::Content | AccessKind::Attributes, _) => FileState::of(FileKind::Other),
            (AccessKind::Executable, _) => FileState::of(FileKind::File),
            (_, &Self::File(_, identity)) => {
                FileState { identity, ..FileState::of(FileKind::File) }
            }
        }
    }

    /// As [`Self::state`], with the content too.
    pub fn supply(
        &self,
        query: FileQuery,
        budget: &mut InputBudget,
    ) -> Result<SuppliedFile, LimitExceeded> {
        let mut content = Bytes::new();
        if let (AccessKind::Content, Self::File(file, _)) = (query.access, self) {
            budget.admit(&query.path, file.content.len() as u64)?;
            content = file.content.clone();
        }
        Ok(SuppliedFile { state: self.state(query.access, u64::MAX), query, content })
    }
}

/// Some tables, as one compile sees them.
pub struct MemoryView {
    /// Where relative paths start. It is absolute.
    pub working_folder: FilePath,
    tables: Vec<Arc<FileTable>>,
    /// The folders of the command line, as it spells them.
    folders: Vec<FilePath>,
}

impl MemoryView {
    /// Of two tables that have a path, the later one counts.
    pub fn new(working_folder: &[u8], tables: Vec<Arc<FileTable>>) -> Self {
        Self { working_folder: resolved(b"/", working_folder), tables, folders: Vec::new() }
    }

    /// Notes the folders that the command line names.
    pub fn learn(&mut self, invocation: &Invocation) -> Result<(), BadCommand> {
        if invocation.needs_client() {
            return Err(BadCommand::StandardInput);
        }
        self.folders.extend(invocation.words.iter().filter_map(|word| match word {
            Word::Folder(folder) => Some(folder.clone()),
            Word::Source(path) | Word::File(path) => Some(folder_of(path).into()),
            Word::Text(_) | Word::Output(_) => None,
        }));
        Ok(())
    }

    /// The one absolute path that all spellings of a path lead to.
    pub fn place(&self, path: &[u8]) -> FilePath {
        resolved(&self.working_folder, path)
    }

    /// The innermost folder that holds a place, of the working folder and the command line's.
    pub fn innermost_folder(&self, place: &[u8]) -> Option<FilePath> {
        let named = self.folders.iter().map(|folder| self.place(folder));
        let all = named.chain([self.working_folder.clone()]);
        all.filter(|folder| holds(folder, place)).max_by_key(|folder| folder.len())
    }

    /// What the tables have at a place, or `None` if they say nothing of it.
    pub fn find(&self, place: &[u8]) -> Option<MemoryNode> {
        if holds(place, &self.working_folder) {
            return Some(MemoryNode::Folder);
        }
        let relative = relative(&self.working_folder, place);
        let spellings = [&relative[..], place];
        let in_table = |table: &Arc<FileTable>| {
            if let Some(file) = spellings.iter().find_map(|&path| table.0.get(path)) {
                return Some(MemoryNode::file(place, file.clone()));
            }
            spellings.iter().any(|path| table.has_folder(path)).then_some(MemoryNode::Folder)
        };
        self.tables.iter().rev().find_map(in_table)
    }

    /// The name by which a caller knows a place: relative, unless its command line reaches it by
    /// an absolute path. `path` is the compiler's spelling, and some compilers make all absolute.
    pub fn name(&self, path: &[u8], place: &[u8]) -> FilePath {
        let is_absolute = |path: &[u8]| path.starts_with(b"/");
        let leads_there = |folder: &&FilePath| holds(&self.place(folder), place);
        let is_relative = !is_absolute(path)
            || match self.folders.iter().find(leads_there) {
                Some(folder) => !is_absolute(folder),
                None => holds(&self.working_folder, place),
            };
        if is_relative { relative(&self.working_folder, place).into() } else { place.into() }
    }

    /// What is at a place for which a caller who is asked for files has none. Such a caller cannot
    /// say which folders exist, and clang looks for no file in a folder that does not.
    pub fn unanswered(&self, place: &[u8]) -> MemoryNode {
        let is_named = self.folders.iter().any(|folder| holds(place, &self.place(folder)));
        let is_within = self.folders.iter().any(|folder| holds(&self.place(folder), place));
        if is_named || (is_within && !file_name(place).contains(&b'.')) {
            MemoryNode::Folder
        } else {
            MemoryNode::Absent
        }
    }
}

impl Invocation {
    /// Each file of a result under its path, as the command line spells it.
    pub fn with_paths(&self, files: Vec<OutputFile>) -> Option<Vec<(FilePath, Bytes)>> {
        files.into_iter().map(|file| Some((self.path_of(&file)?, file.content))).collect()
    }

    fn path_of(&self, file: &OutputFile) -> Option<FilePath> {
        let output = self.outputs.get(file.output as usize)?;
        match (output.kind, &file.name[..]) {
            (OutputKind::File | OutputKind::Depfile, []) => Some(output.path.clone()),
            (OutputKind::Folder, name) if !name.contains(&b'/') && name != b".." => {
                Some(joined(&output.path, name))
            }
            _ => None,
        }
    }
}

/// Why a command cannot run on files from memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadCommand {
    /// It has no word.
    #[error("no command")]
    Empty,
    /// No program could be given such a word.
    #[error("a word of the command holds a NUL")]
    Nul,
    /// It reads standard input.
    #[error("there is no standard input: give the source a name")]
    StandardInput,
}

/// The program's name, and its arguments.
pub fn split_command<W: AsRef<[u8]>>(command: &[W]) -> Result<(&W, &[W]), BadCommand> {
    if command.iter().any(|word| word.as_ref().contains(&0)) {
        return Err(BadCommand::Nul);
    }
    command.split_first().ok_or(BadCommand::Empty)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn view() -> MemoryView {
        let first = [("./a.frag", "old"), ("inc//b.h", "b"), ("../up.h", "u"), ("/sdk/c.h", "c")];
        let tables = [FileTable::from_iter(first), FileTable::from_iter([("x/../a.frag", "new")])];
        let mut view = MemoryView::new(b"/game/build/", tables.map(Arc::new).into());
        let words = vec![Word::Source("a.frag".into()), Word::Folder("/sdk/v1.2".into())];
        view.learn(&Invocation { words, ..Invocation::default() }).unwrap();
        view
    }

    fn state(path: &str) -> Option<FileState> {
        let view = view();
        Some(view.find(&view.place(path.as_bytes()))?.state(AccessKind::Content, u64::MAX))
    }

    #[test]
    fn every_spelling_of_a_path_finds_one_file_and_the_later_table_wins() {
        assert_eq!(state("a.frag").unwrap().digest, Some(Digest::of(b"new")));
        for spellings in [
            ["inc/b.h", "/game/build/./inc/b.h"],
            ["inc/../../up.h", "/game/up.h"],
            ["/sdk/c.h", "../../sdk/c.h"],
        ] {
            let [one, other] = spellings.map(|path| state(path).unwrap());
            assert_eq!((one.kind, one), (FileKind::File, other));
            assert_ne!(one.identity, state("a.frag").unwrap().identity);
        }
    }

    #[test]
    fn the_folders_are_those_that_lead_to_a_file() {
        for folder in ["inc", ".", "/", "/game", "/sdk/"] {
            assert_eq!(state(folder).unwrap().kind, FileKind::Folder, "{folder}");
        }
        assert_eq!(["in", "inc/b", "/sd", "a.frag/x"].map(state), [None; 4]);
    }

    #[test]
    fn a_caller_is_asked_by_the_names_of_its_command_line() {
        let view = view();
        let name = |path: &str| view.name(path.as_bytes(), &view.place(path.as_bytes()));
        assert_eq!(name("./sub/../d.h"), "d.h");
        assert_eq!(name("/game/build/sub/d.h"), "sub/d.h");
        assert_eq!(name("/sdk/v1.2/d.h"), "/sdk/v1.2/d.h");
        let is_folder =
            |place: &str| matches!(view.unanswered(place.as_bytes()), MemoryNode::Folder);
        let places = ["/sdk/v1.2", "/game/build/sub", "/game/build/d.h", "/usr/include"];
        assert_eq!(places.map(is_folder), [true, true, false, false]);
    }
}
