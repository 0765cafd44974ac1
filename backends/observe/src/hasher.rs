//! Answers file queries about the caller's files.

use crate::digests::DigestTable;
use crate::stamps;
use shadercache_key::KeyBuilder;
use shadercache_model::{
    AccessKind, Digest, FileKind, FileQuery, FileState, InputBudget, LimitExceeded, SuppliedFile,
};
use shadercache_platform::inputs::open_to_read;
use shadercache_platform::stamp::{self, FileType, Stamp};
use shadercache_platform::{as_bytes, as_path, may_execute};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// Finds the state of a file. It reads the file only if no remembered digest is proven to fit.
pub struct FileHasher {
    table: OnceLock<DigestTable>,
    notes: PathBuf,
}

impl FileHasher {
    /// `notes` is the private folder in which digests are remembered. It need not exist.
    pub fn new(notes: &Path) -> Self {
        Self { table: OnceLock::new(), notes: notes.into() }
    }

    /// On an empty cache, the folder comes to exist only when the daemon starts.
    fn table(&self) -> Option<&DigestTable> {
        self.table.get().or_else(|| {
            let opened = DigestTable::open(&self.notes)?;
            Some(self.table.get_or_init(|| opened))
        })
    }

    pub fn notes(&self) -> &Path {
        &self.notes
    }

    /// A file that is larger than `max_bytes` is not read, and counts as [`FileKind::Other`].
    pub fn look(&self, access: AccessKind, path: &[u8], max_bytes: u64) -> FileState {
        self.state(access, path, max_bytes, || stamps::of(access, path))
    }

    /// As [`Self::look`] for each query, with less work for the kernel.
    pub fn look_at_all(&self, queries: &[FileQuery], max_bytes: u64) -> Vec<FileState> {
        let mut states = vec![FileState::of(FileKind::Other); queries.len()];
        let (table, mut files) = (self.table(), Vec::new());
        stamps::of_all(queries, &self.notes, |index, stamp| {
            let FileQuery { access, path } = &queries[index];
            match stamp {
                Ok(stamp)
                    if table.is_some()
                        && *access == AccessKind::Content
                        && stamp.kind == FileType::File
                        && stamp.size <= max_bytes =>
                {
                    files.push((index, stamp))
                }
                _ => states[index] = self.state(*access, path, max_bytes, || stamp),
            }
        });
        if let Some(table) = table {
            table.get_all(files, |&index, stamp, digest| {
                states[index] = match digest {
                    Some(digest) => file_state(stamp, digest),
                    None => {
                        self.state(AccessKind::Content, &queries[index].path, max_bytes, || {
                            Ok(*stamp)
                        })
                    }
                };
            });
        }
        states
    }

    fn state(
        &self,
        access: AccessKind,
        path: &[u8],
        max_bytes: u64,
        stamp: impl FnOnce() -> io::Result<Stamp>,
    ) -> FileState {
        if access == AccessKind::Unlinked {
            return unlinked(path);
        }
        let stamp = match stamp() {
            Ok(stamp) => stamp,
            Err(error) => return state_of_error(&error),
        };
        let state = match (access, stamp.kind) {
            (AccessKind::Content, FileType::File) if stamp.size <= max_bytes => {
                self.content_state(path, &stamp)
            }
            (AccessKind::Executable, FileType::File) if may_execute(as_path(path)) => {
                Ok(FileState::of(FileKind::Executable))
            }
            (AccessKind::Executable, FileType::File) => Ok(FileState::of(FileKind::File)),
            (AccessKind::Content, FileType::File) | (_, FileType::Other) => {
                Ok(FileState::of(FileKind::Other))
            }
            (AccessKind::Attributes, FileType::File) => stamp::attributes(path)
                .map(|attributes| FileState::with_digest(FileKind::File, Digest::of(&attributes))),
            (_, FileType::File) => {
                Ok(FileState { identity: stamp.identity(), ..FileState::of(FileKind::File) })
            }
            (AccessKind::Listing, FileType::Folder) => listing(path),
            (_, FileType::Folder) => Ok(FileState::of(FileKind::Folder)),
            (_, FileType::Link) => std::fs::read_link(as_path(path)).map(|target| {
                FileState::with_digest(FileKind::Link, Digest::of(as_bytes(&target)))
            }),
        };
        state.unwrap_or_else(|_| FileState::of(FileKind::Other))
    }

    /// Answers with the content of a file too. The digest is that of the very bytes supplied.
    pub fn supply(
        &self,
        query: FileQuery,
        budget: &mut InputBudget,
    ) -> Result<SuppliedFile, LimitExceeded> {
        let (access, path) = (query.access, &query.path);
        let mut content = Vec::new();
        let state = match Stamp::of(path) {
            Ok(stamp) if access == AccessKind::Content && stamp.kind == FileType::File => {
                budget.admit(path, stamp.size)?;
                let read = open_to_read(path).and_then(|file| {
                    content.reserve_exact(stamp.size as usize + 1);
                    (&file).take(stamp.size + 1).read_to_end(&mut content)
                });
                match read {
                    Ok(length) if length as u64 <= stamp.size => {
                        file_state(&stamp, Digest::of(&content))
                    }
                    _ => FileState::of(FileKind::Other),
                }
            }
            Err(error) if access == AccessKind::Content => state_of_error(&error),
            _ => self.look(access, path, 0),
        };
        Ok(SuppliedFile { query, state, content: content.into() })
    }

    /// Whether the file still has that stamp and that state. The stamp shows a change that was
    /// taken back, and the state shows one that left the stamp alone.
    pub(crate) fn is_unchanged(
        &self,
        path: &[u8],
        stamp: &[u8],
        proof: Option<&[u8]>,
        state: &FileState,
    ) -> bool {
        let now = Stamp::of(path).ok().filter(|now| now.to_bytes() == stamp);
        let Some(now) = now else { return false };
        let is_proven = proof.is_some() && now.name().as_deref() == proof;
        is_proven || self.content_state(path, &now).is_ok_and(|found| found == *state)
    }

    /// The stamp's name, if any file with a stamp of that name is known to have this state.
    pub(crate) fn proof(&self, stamp: &Stamp, state: &FileState) -> Option<Vec<u8>> {
        let digest = self.remembered(stamp)?;
        stamp.name().filter(|_| state.digest == Some(digest))
    }

    fn content_state(&self, path: &[u8], stamp: &Stamp) -> io::Result<FileState> {
        if let Some(digest) = self.remembered(stamp) {
            return Ok(file_state(stamp, digest));
        }
        let file = open_to_read(path)?;
        let stamp = Stamp::of_file(&file)?;
        if stamp.kind != FileType::File {
            return Ok(FileState::of(FileKind::Other));
        }
        Ok(file_state(&stamp, self.hash(&file, &stamp)?))
    }

    /// Reads the file from where it stands, unless its digest is remembered.
    pub(crate) fn digest(&self, file: &File, stamp: &Stamp) -> io::Result<Digest> {
        self.remembered(stamp).map_or_else(|| self.hash(file, stamp), Ok)
    }

    fn remembered(&self, stamp: &Stamp) -> Option<Digest> {
        self.table()?.get(stamp)
    }

    fn hash(&self, file: &File, stamp: &Stamp) -> io::Result<Digest> {
        let table = self.table().filter(|_| stamp.proves_content(file));
        let digest = Digest::of_reader(file)?;
        if let Some(table) = table
            && Stamp::of_file(file)? == *stamp
        {
            table.put(stamp, &digest);
        }
        Ok(digest)
    }
}

pub(crate) fn file_state(stamp: &Stamp, digest: Digest) -> FileState {
    FileState { identity: stamp.identity(), ..FileState::with_digest(FileKind::File, digest) }
}

pub(crate) fn state_of_error(error: &io::Error) -> FileState {
    let is_absent = matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
    FileState::of(if is_absent { FileKind::Absent } else { FileKind::Other })
}

fn unlinked(path: &[u8]) -> FileState {
    let has_link = as_path(path).ancestors().skip(1).any(Path::is_symlink);
    FileState::of(if has_link { FileKind::Link } else { FileKind::Folder })
}

fn listing(path: &[u8]) -> io::Result<FileState> {
    let entries = std::fs::read_dir(as_path(path))?;
    let names = entries.map(|entry| Ok(entry?.file_name().into_encoded_bytes()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(FileState::with_digest(FileKind::Folder, KeyBuilder::new("listing").list(&names).finish()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn a_remembered_digest_does_not_outlive_a_change_that_keeps_size_and_time() {
        let folder = tempfile::tempdir().unwrap();
        let (hasher, path) = (FileHasher::new(folder.path()), folder.path().join("a.h"));
        let digest = || hasher.look(AccessKind::Content, as_bytes(&path), 99).digest;
        let save = |text: &str| {
            std::fs::write(&path, text).unwrap();
            File::options()
                .write(true)
                .open(&path)
                .unwrap()
                .set_modified(std::time::UNIX_EPOCH)
                .unwrap();
        };
        for (round, text) in ["one", "two", "six", "ten"].into_iter().enumerate() {
            save(text);
            if round % 2 == 0 {
                std::thread::sleep(Duration::from_millis(130));
            }
            assert_eq!([digest(), digest()], [Some(Digest::of(text.as_bytes())); 2]);
        }
    }

    #[test]
    fn digests_are_remembered_in_a_folder_that_is_made_later() {
        let top = tempfile::tempdir().unwrap();
        let (notes, program) = (top.path().join("notes"), Path::new("/bin/sh"));
        let (hasher, stamp) = (FileHasher::new(&notes), Stamp::of(as_bytes(program)).unwrap());
        let look = || hasher.look(AccessKind::Content, as_bytes(program), u64::MAX).digest;
        assert!(look().is_some() && hasher.remembered(&stamp).is_none());
        std::fs::create_dir(&notes).unwrap();
        assert_eq!(look(), hasher.remembered(&stamp));
    }

    #[test]
    fn many_queries_at_once_get_the_answers_of_single_ones() {
        use AccessKind::*;
        let folder = tempfile::tempdir().unwrap();
        let at = |number: usize| folder.path().join(number.to_string());
        (0..150).for_each(|number| std::fs::write(at(number), "x".repeat(number)).unwrap());
        std::thread::sleep(Duration::from_millis(130));
        let accesses = [Link, Content, Kind, Executable, Listing, Unlinked, Attributes];
        let queries =
            (0..160).flat_map(|n| accesses.map(|it| FileQuery::new(it, as_bytes(&at(n)))));
        let queries = Vec::from_iter(queries);
        let (hasher, plain) = (FileHasher::new(folder.path()), FileHasher::new(&at(999)));
        for round in 0..3 {
            let single = queries.iter().map(|query| plain.look(query.access, &query.path, 140));
            assert_eq!(hasher.look_at_all(&queries, 140), Vec::from_iter(single));
            std::fs::write(at(round + 1), "y".repeat(round + 1)).unwrap();
        }
    }

    #[test]
    fn pipes_and_oversized_files_are_not_read() {
        let folder = tempfile::tempdir().unwrap();
        let (pipe, large) = (folder.path().join("pipe"), folder.path().join("large"));
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        std::fs::write(&large, "12345").unwrap();
        for path in [pipe, large] {
            assert_eq!(
                FileHasher::new(folder.path()).look(AccessKind::Content, as_bytes(&path), 4).kind,
                FileKind::Other
            );
        }
    }
}
