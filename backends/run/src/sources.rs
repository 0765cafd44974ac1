//! Where a tool's files come from.

use crate::error::RunError;
use bstr::BString;
use bytes::Bytes;
use shadercache_model::Digest;
use shadercache_model::holds;
use shadercache_model::{AccessKind, FileKind, FileQuery, FileState, SuppliedFile};

pub trait Sources {
    /// What is at the path, with the content of a file if the query asks for it.
    fn supply(&mut self, query: &FileQuery) -> Result<SuppliedFile, RunError>;

    /// The answers that [`Self::supply`] has at hand, asked for or not. Each comes once to a caller
    /// who keeps `taken`, which starts at 0.
    fn received(&self, _taken: &mut usize) -> Vec<&SuppliedFile> {
        Vec::new()
    }

    /// Checked now and then while the tool runs.
    fn is_withdrawn(&self) -> bool {
        false
    }
}

/// These files, the folders that lead to them, and nothing else.
#[derive(Clone, Default)]
pub struct MemorySources(pub Vec<(BString, Bytes)>);

impl Sources for MemorySources {
    fn supply(&mut self, query: &FileQuery) -> Result<SuppliedFile, RunError> {
        let path = query.path.strip_prefix(b"./").unwrap_or(&query.path);
        let mut supplied = SuppliedFile { query: query.clone(), ..SuppliedFile::default() };
        supplied.state = match (1..).zip(&self.0).find(|(_, (name, _))| name == path) {
            Some((identity, (_, content))) if query.access == AccessKind::Content => {
                supplied.content = content.clone();
                FileState {
                    identity,
                    ..FileState::with_digest(FileKind::File, Digest::of(content))
                }
            }
            Some((identity, _)) => FileState { identity, ..FileState::of(FileKind::File) },
            None if path == b"." || self.0.iter().any(|(name, _)| holds(path, name)) => {
                FileState::of(FileKind::Folder)
            }
            None => FileState::of(FileKind::Absent),
        };
        Ok(supplied)
    }
}
