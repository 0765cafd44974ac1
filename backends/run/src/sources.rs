//! Where a tool's files come from.

use crate::RunError;
use bstr::BString;
use bytes::Bytes;
use shadercache_command::holds;
use shadercache_key::Digest;
use shadercache_proto::{Kind, Look, Question, State, SuppliedFile};

pub trait Sources {
    /// What is at the path, with the content of a file if that is the look.
    fn supply(&mut self, question: &Question) -> Result<SuppliedFile, RunError>;

    /// Checked now and then while the tool runs.
    fn is_withdrawn(&self) -> bool {
        false
    }
}

/// These files, the folders that lead to them, and nothing else.
#[derive(Clone, Default)]
pub struct MemorySources(pub Vec<(BString, Bytes)>);

impl Sources for MemorySources {
    fn supply(&mut self, question: &Question) -> Result<SuppliedFile, RunError> {
        let path = question.path.strip_prefix(b"./").unwrap_or(&question.path);
        let mut supplied =
            SuppliedFile { question: Some(question.clone()), ..SuppliedFile::default() };
        supplied.state = Some(match (1..).zip(&self.0).find(|(_, (name, _))| name == path) {
            Some((identity, (_, content))) if question.look() == Look::Content => {
                supplied.content = content.clone();
                State { identity, ..State::with_digest(Kind::File, Digest::of(content)) }
            }
            Some((identity, _)) => State { identity, ..State::of(Kind::File) },
            None if path == b"." || self.0.iter().any(|(name, _)| holds(path, name)) => {
                State::of(Kind::Folder)
            }
            None => State::of(Kind::Absent),
        });
        Ok(supplied)
    }
}
