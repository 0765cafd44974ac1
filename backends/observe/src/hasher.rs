//! Answers queries about the caller's files.

use crate::digests::DigestTable;
use rustix::fs::{Access, FileType, Mode, OFlags};
use rustix::io::Errno;
use shadercache_key::KeyBuilder;
use shadercache_model::Digest;
use shadercache_model::{
    AccessKind, FileKind, FileQuery, FileState, InputBudget, LimitExceeded, SuppliedFile,
};
use shadercache_platform::as_bytes;
use shadercache_platform::stamp::Stamp;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub struct FileHasher {
    table: Option<DigestTable>,
}

impl FileHasher {
    /// `notes` is the private folder in which digests are remembered. It need not exist.
    pub fn new(notes: &Path) -> Self {
        Self { table: DigestTable::open(notes) }
    }

    /// A file that is larger than `max_bytes` is not read, and counts as [`FileKind::Other`].
    pub fn look(&self, look: AccessKind, path: &[u8], max_bytes: u64) -> FileState {
        let stamp = match look {
            AccessKind::Unlinked => return unlinked(path),
            AccessKind::Link => rustix::fs::lstat(path).map(Stamp::from),
            _ => Stamp::of(path),
        };
        let stamp = match stamp {
            Ok(stamp) => stamp,
            Err(error) => return state_of_error(error),
        };
        let state = match (look, stamp.kind) {
            (AccessKind::Content, FileType::RegularFile) if stamp.size <= max_bytes => {
                self.content_state(path, &stamp)
            }
            (AccessKind::Content, FileType::RegularFile) => Ok(FileState::of(FileKind::Other)),
            (AccessKind::Executable, FileType::RegularFile) => {
                let may_run = rustix::fs::access(path, Access::EXEC_OK).is_ok();
                Ok(FileState::of(if may_run { FileKind::Executable } else { FileKind::File }))
            }
            (_, FileType::RegularFile) => {
                Ok(FileState { identity: stamp.identity(), ..FileState::of(FileKind::File) })
            }
            (AccessKind::Listing, FileType::Directory) => listing(path),
            (_, FileType::Directory) => Ok(FileState::of(FileKind::Folder)),
            (_, FileType::Symlink) => {
                std::fs::read_link(shadercache_platform::as_path(path)).map(|target| {
                    FileState::with_digest(FileKind::Link, Digest::of(as_bytes(&target)))
                })
            }
            _ => Ok(FileState::of(FileKind::Other)),
        };
        state.unwrap_or_else(|_| FileState::of(FileKind::Other))
    }

    /// Answers with the content of a file too. The digest is that of the very bytes supplied.
    pub fn supply(
        &self,
        query: FileQuery,
        budget: &mut InputBudget,
    ) -> Result<SuppliedFile, LimitExceeded> {
        let (look, path) = (query.access, &query.path);
        let mut content = Vec::new();
        let state = match Stamp::of(path) {
            Ok(stamp) if look == AccessKind::Content && stamp.kind == FileType::RegularFile => {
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
            _ => self.look(look, path, 0),
        };
        Ok(SuppliedFile { query, state, content: content.into() })
    }

    fn content_state(&self, path: &[u8], stamp: &Stamp) -> io::Result<FileState> {
        if let Some(digest) = self.table.as_ref().and_then(|table| table.get(stamp)) {
            return Ok(file_state(stamp, digest));
        }
        let file = open_to_read(path)?;
        let stamp = Stamp::from(rustix::fs::fstat(&file)?);
        if stamp.kind != FileType::RegularFile {
            return Ok(FileState::of(FileKind::Other));
        }
        Ok(file_state(&stamp, self.digest(&file, &stamp)?))
    }

    /// Reads the file from where it stands, unless its digest is remembered.
    pub(crate) fn digest(&self, file: &File, stamp: &Stamp) -> io::Result<Digest> {
        let table = self.table.as_ref().filter(|_| DigestTable::can_trust(file, stamp));
        if let Some(digest) = table.and_then(|table| table.get(stamp)) {
            return Ok(digest);
        }
        let digest = Digest::of_reader(file)?;
        if let Some(table) = table
            && Stamp::from(rustix::fs::fstat(file)?) == *stamp
        {
            table.put(stamp, &digest);
        }
        Ok(digest)
    }
}

/// Does not wait if a pipe has taken the file's place.
fn open_to_read(path: &[u8]) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

pub(crate) fn file_state(stamp: &Stamp, digest: Digest) -> FileState {
    FileState { identity: stamp.identity(), ..FileState::with_digest(FileKind::File, digest) }
}

pub(crate) fn state_of_error(error: Errno) -> FileState {
    FileState::of(if matches!(error, Errno::NOENT | Errno::NOTDIR) {
        FileKind::Absent
    } else {
        FileKind::Other
    })
}

fn unlinked(path: &[u8]) -> FileState {
    let has_link = shadercache_platform::as_path(path).ancestors().skip(1).any(Path::is_symlink);
    FileState::of(if has_link { FileKind::Link } else { FileKind::Folder })
}

fn listing(path: &[u8]) -> io::Result<FileState> {
    let entries = std::fs::read_dir(shadercache_platform::as_path(path))?;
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
    fn pipes_and_oversized_files_are_not_read() {
        let folder = tempfile::tempdir().unwrap();
        let (pipe, large) = (folder.path().join("pipe"), folder.path().join("large"));
        rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, Mode::RWXU).unwrap();
        std::fs::write(&large, "12345").unwrap();
        for path in [pipe, large] {
            assert_eq!(
                FileHasher::new(folder.path()).look(AccessKind::Content, as_bytes(&path), 4).kind,
                FileKind::Other
            );
        }
    }
}
