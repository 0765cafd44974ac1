//! The file system that a sandboxed tool sees: what its sources supply, and what it has written.

use crate::error::RunError;
use crate::sources::Sources;
use bstr::BString;
use bytes::Bytes;
use rustix::fs::{AtFlags, OFlags, StatxFlags};
use rustix::io::Errno;
use shadercache_compilers::Nesting;
use shadercache_model::Digest;
use shadercache_model::holds;
use shadercache_model::{AccessKind, FileKind, FileQuery};
use shadercache_observe::intercept::{Action, Call, Reply, StatBuffer};
use shadercache_platform::process::MemoryFile;
use std::collections::HashMap;
use std::io;
use std::rc::Rc;

/// The tool's `TMPDIR`. What is left there is no output.
pub const TEMPORARY_FOLDER: &str = "/shadercache-temporary";

#[derive(Clone)]
enum Node {
    Absent,
    Unreadable,
    Folder,
    File(Rc<MemoryFile>),
}

pub struct VirtualFiles<'a> {
    sources: &'a mut dyn Sources,
    /// Set if the tool runs in a caller's place.
    working_folder: Option<&'a [u8]>,
    /// Each with a number of its own, which serves as the inode of a folder.
    supplied: HashMap<BString, (Node, u64)>,
    /// Two names of one file share a node, so that `#pragma once` works.
    by_identity: HashMap<(u64, Option<Digest>), Rc<MemoryFile>>,
    written: Vec<(BString, Node)>,
    nesting: Nesting,
}

impl<'a> VirtualFiles<'a> {
    pub fn new(
        sources: &'a mut dyn Sources,
        working_folder: Option<&'a [u8]>,
        include_depth: u64,
    ) -> Self {
        let written = vec![(TEMPORARY_FOLDER.into(), Node::Folder)];
        Self {
            sources,
            working_folder,
            supplied: HashMap::new(),
            by_identity: HashMap::new(),
            written,
            nesting: Nesting::new(include_depth),
        }
    }

    pub fn answer(&mut self, call: &Call) -> Result<Reply, RunError> {
        let path = &call.path;
        Ok(match &call.action {
            Action::Open { flags, .. } if flags.contains(OFlags::TMPFILE) => {
                Reply::File(MemoryFile::new()?.reopen(*flags)?)
            }
            Action::Open { flags, .. } if flags.intersects(OFlags::ACCMODE | OFlags::CREATE) => {
                self.create(path, *flags)?
            }
            Action::Open { .. }
            | Action::Stat { .. }
            | Action::Access { .. }
            | Action::ReadLink { .. } => {
                let (node, number) = self.find(path)?;
                self.refuse_link(call, &node)?;
                if matches!(call.action, Action::Open { .. }) {
                    self.nesting.open(path)?;
                }
                describe(call, node, number)?
            }
            &Action::NameWorkingFolder { buffer, size } => {
                let name = [self.working_folder.unwrap_or(b"/"), b"\0"].concat();
                if name.len() as u64 > size {
                    return Ok(Reply::Fail(Errno::RANGE));
                }
                call.memory().write(buffer, &name)?;
                Reply::Return(name.len() as i64)
            }
            Action::Rename { to } => match self.take_written(path) {
                Some(node) => self.put_written(to, node),
                None => Reply::Fail(Errno::NOENT),
            },
            Action::Remove => {
                self.take_written(path).map_or(Reply::Fail(Errno::NOENT), |_| Reply::Return(0))
            }
            Action::MakeFolder => self.put_written(path, Node::Folder),
            Action::Execute => Reply::Fail(Errno::NOENT),
            Action::Optional => Reply::Fail(Errno::NOSYS),
            _ => Reply::Fail(Errno::PERM),
        })
    }

    /// There are no links here, so a tool that resolves one would arrive at another name.
    fn refuse_link(&mut self, call: &Call, node: &Node) -> Result<(), RunError> {
        let sees_links =
            matches!(call.action, Action::ReadLink { .. } | Action::Stat { follow: false, .. });
        let is_supplied = !matches!(node, Node::Absent) && self.supplied.contains_key(&call.path);
        if self.working_folder.is_some() && sees_links && is_supplied {
            let found = self.sources.supply(&FileQuery::new(AccessKind::Link, &call.path))?;
            if found.state.kind == FileKind::Link {
                return Err(RunError::Link(call.path.clone()));
            }
        }
        Ok(())
    }

    fn find(&mut self, path: &BString) -> Result<(Node, u64), RunError> {
        if let Some((_, node)) = self.written.iter().find(|(written, _)| written == path) {
            return Ok((node.clone(), 1));
        }
        if path.is_empty() || holds(TEMPORARY_FOLDER.as_bytes(), path) {
            return Ok((Node::Absent, 1));
        }
        if let Some(known) = self.supplied.get(path) {
            return Ok(known.clone());
        }
        // Even `stat` needs the content, for the size.
        let file = self.sources.supply(&FileQuery::new(AccessKind::Content, path))?;
        let state = file.state;
        let node = match state.kind {
            FileKind::Absent => Node::Absent,
            FileKind::Folder => Node::Folder,
            // The caller chose the flags, and some flag of some compiler loads a plugin.
            FileKind::File
                if self.working_folder.is_some() && file.content.starts_with(b"\x7fELF") =>
            {
                return Err(RunError::MachineCode(path.clone()));
            }
            FileKind::File => {
                self.nesting.learn(path, &file.content);
                let new = Rc::new(MemoryFile::with_content(&file.content)?);
                Node::File(
                    self.by_identity.entry((state.identity, state.digest)).or_insert(new).clone(),
                )
            }
            _ => Node::Unreadable,
        };
        let known = (node, self.supplied.len() as u64 + 2);
        self.supplied.insert(path.clone(), known.clone());
        Ok(known)
    }

    fn create(&mut self, path: &BString, flags: OFlags) -> io::Result<Reply> {
        let memory = match self.written.iter().find(|(written, _)| written == path) {
            Some((_, Node::File(memory))) if !flags.contains(OFlags::EXCL) => memory.clone(),
            Some(_) => return Ok(Reply::Fail(Errno::EXIST)),
            None => Rc::new(MemoryFile::new()?),
        };
        let file = memory.reopen(flags)?;
        self.put_written(path, Node::File(memory));
        Ok(Reply::File(file))
    }

    fn put_written(&mut self, path: &BString, node: Node) -> Reply {
        self.take_written(path);
        self.written.push((path.clone(), node));
        Reply::Return(0)
    }

    fn take_written(&mut self, path: &BString) -> Option<Node> {
        let index = self.written.iter().position(|(written, _)| written == path)?;
        Some(self.written.remove(index).1)
    }

    fn written_files(&self) -> impl Iterator<Item = (&BString, &MemoryFile)> {
        self.written.iter().filter_map(|(path, node)| match node {
            Node::File(memory) => Some((path, &**memory)),
            _ => None,
        })
    }

    pub fn written_size(&self) -> u64 {
        self.written_files().map(|(_, memory)| memory.size()).sum()
    }

    pub fn is_withdrawn(&self) -> bool {
        self.sources.is_withdrawn()
    }

    pub fn into_written(self) -> io::Result<Vec<(BString, Bytes)>> {
        let outputs =
            self.written_files().filter(|(path, _)| !holds(TEMPORARY_FOLDER.as_bytes(), path));
        outputs.map(|(path, memory)| Ok((path.clone(), memory.content()?))).collect()
    }
}

/// Answers a call that only looks.
fn describe(call: &Call, node: Node, number: u64) -> io::Result<Reply> {
    let root;
    let (file, inode) = match &node {
        Node::Absent => return Ok(Reply::Fail(Errno::NOENT)),
        Node::Unreadable => return Ok(Reply::Fail(Errno::ACCESS)),
        Node::File(memory) => (memory.file(), None),
        Node::Folder => {
            root = std::fs::File::open("/")?;
            (&root, Some(number))
        }
    };
    match (&call.action, &node) {
        (Action::Open { flags, .. }, Node::File(_)) if flags.contains(OFlags::DIRECTORY) => {
            return Ok(Reply::Fail(Errno::NOTDIR));
        }
        (Action::Open { .. }, Node::File(memory)) => {
            return Ok(Reply::File(memory.reopen(OFlags::RDONLY)?));
        }
        // glibc opens this part of a locale only to see that it is a folder.
        (Action::Open { .. }, _) if call.path.ends_with(b"/LC_MESSAGES") => {
            return Ok(Reply::File(file.try_clone()?));
        }
        (Action::Open { .. }, _) => return Ok(Reply::Fail(Errno::ISDIR)),
        (Action::ReadLink { .. }, _) => return Ok(Reply::Fail(Errno::INVAL)),
        (Action::Access { execute: true }, Node::File(_)) => return Ok(Reply::Fail(Errno::ACCESS)),
        (&Action::Stat { buffer: StatBuffer::Stat(address), .. }, _) => {
            let mut stat = rustix::fs::fstat(file)?;
            stat.st_ino = inode.unwrap_or(stat.st_ino);
            call.memory().write(address, &[stat])?;
        }
        (&Action::Stat { buffer: StatBuffer::Statx(address), .. }, _) => {
            let mut stat =
                rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::BASIC_STATS)?;
            stat.stx_ino = inode.unwrap_or(stat.stx_ino);
            call.memory().write(address, &[stat])?;
        }
        _ => {}
    }
    Ok(Reply::Return(0))
}
