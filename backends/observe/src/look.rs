//! Answers questions about the caller's files.

use crate::as_bytes;
use crate::digests::DigestTable;
use crate::stamp::Stamp;
use rustix::fs::{Access, FileType, Mode, OFlags};
use rustix::io::Errno;
use shadercache_key::{Digest, KeyBuilder};
use shadercache_proto::{InputBudget, Kind, LimitExceeded, Look, Question, State, SuppliedFile};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub struct Looker {
    table: Option<DigestTable>,
}

impl Looker {
    /// `notes` is the private folder in which digests are remembered. It need not exist.
    pub fn new(notes: &Path) -> Self {
        Self { table: DigestTable::open(notes) }
    }

    /// A file that is larger than `max_bytes` is not read, and counts as [`Kind::Other`].
    pub fn look(&self, look: Look, path: &[u8], max_bytes: u64) -> State {
        let stamp = match look {
            Look::Unlinked => return unlinked(path),
            Look::Link => rustix::fs::lstat(path).map(Stamp::from),
            _ => Stamp::of(path),
        };
        let stamp = match stamp {
            Ok(stamp) => stamp,
            Err(error) => return state_of_error(error),
        };
        let state = match (look, stamp.kind) {
            (Look::Content, FileType::RegularFile) if stamp.size <= max_bytes => {
                self.content_state(path, &stamp)
            }
            (Look::Content, FileType::RegularFile) => Ok(State::of(Kind::Other)),
            (Look::Executable, FileType::RegularFile) => {
                let may_run = rustix::fs::access(path, Access::EXEC_OK).is_ok();
                Ok(State::of(if may_run { Kind::Executable } else { Kind::File }))
            }
            (_, FileType::RegularFile) => {
                Ok(State { identity: stamp.identity(), ..State::of(Kind::File) })
            }
            (Look::Listing, FileType::Directory) => listing(path),
            (_, FileType::Directory) => Ok(State::of(Kind::Folder)),
            (_, FileType::Symlink) => std::fs::read_link(crate::as_path(path))
                .map(|target| State::with_digest(Kind::Link, Digest::of(as_bytes(&target)))),
            _ => Ok(State::of(Kind::Other)),
        };
        state.unwrap_or_else(|_| State::of(Kind::Other))
    }

    /// Answers with the content of a file too. The digest is that of the very bytes supplied.
    pub fn supply(
        &self,
        question: Question,
        budget: &mut InputBudget,
    ) -> Result<SuppliedFile, LimitExceeded> {
        let (look, path) = (question.look(), &question.path);
        let mut content = Vec::new();
        let state = match Stamp::of(path) {
            Ok(stamp) if look == Look::Content && stamp.kind == FileType::RegularFile => {
                budget.admit(path, stamp.size)?;
                let read = open_to_read(path).and_then(|file| {
                    content.reserve_exact(stamp.size as usize + 1);
                    (&file).take(stamp.size + 1).read_to_end(&mut content)
                });
                match read {
                    Ok(length) if length as u64 <= stamp.size => {
                        file_state(&stamp, Digest::of(&content))
                    }
                    _ => State::of(Kind::Other),
                }
            }
            _ => self.look(look, path, 0),
        };
        Ok(SuppliedFile { question: Some(question), state: Some(state), content: content.into() })
    }

    fn content_state(&self, path: &[u8], stamp: &Stamp) -> io::Result<State> {
        if let Some(digest) = self.table.as_ref().and_then(|table| table.get(stamp)) {
            return Ok(file_state(stamp, digest));
        }
        let file = open_to_read(path)?;
        let stamp = Stamp::from(rustix::fs::fstat(&file)?);
        if stamp.kind != FileType::RegularFile {
            return Ok(State::of(Kind::Other));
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

pub(crate) fn file_state(stamp: &Stamp, digest: Digest) -> State {
    State { identity: stamp.identity(), ..State::with_digest(Kind::File, digest) }
}

pub(crate) fn state_of_error(error: Errno) -> State {
    State::of(if matches!(error, Errno::NOENT | Errno::NOTDIR) {
        Kind::Absent
    } else {
        Kind::Other
    })
}

fn unlinked(path: &[u8]) -> State {
    let has_link = crate::as_path(path).ancestors().skip(1).any(Path::is_symlink);
    State::of(if has_link { Kind::Link } else { Kind::Folder })
}

fn listing(path: &[u8]) -> io::Result<State> {
    let entries = std::fs::read_dir(crate::as_path(path))?;
    let names = entries.map(|entry| Ok(entry?.file_name().into_encoded_bytes()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(State::with_digest(Kind::Folder, KeyBuilder::new("listing").list(&names).finish()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn a_remembered_digest_does_not_outlive_a_change_that_keeps_size_and_time() {
        let folder = tempfile::tempdir().unwrap();
        let (looker, path) = (Looker::new(folder.path()), folder.path().join("a.h"));
        let digest = || looker.look(Look::Content, as_bytes(&path), 99).digest;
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
            assert_eq!([digest(), digest()], [Digest::of(text.as_bytes()).as_ref(); 2]);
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
                Looker::new(folder.path()).look(Look::Content, as_bytes(&path), 4).kind(),
                Kind::Other
            );
        }
    }
}
