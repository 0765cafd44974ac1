//! Keeps the file queries of a traced program, each with the state that it found.
//!
//! A file is opened here and handed to the compiler, so both see the same one. It is checked again
//! at the end, which shows a save in between.

use super::intercept::Reply;
use crate::executable::ELF_MAGIC;
use crate::hasher::{FileHasher, file_state, state_of_error};
use bstr::{BString, ByteSlice};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use shadercache_compilers::Nesting;
use shadercache_engine::RecordError;
use shadercache_key::{Job, Mentions};
use shadercache_model::{
    AccessKind, Digest, FileKind, FileQuery, FileState, InputBudget, Limits, NotStored,
    Observation, STANDARD_INPUT, file_name, is_library,
};
use shadercache_platform::inputs::LOADER_CACHE;
use shadercache_platform::stamp::Stamp;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;

pub struct Reads<'a> {
    /// Without a job, no file is a source.
    job: Option<&'a Job>,
    hasher: &'a FileHasher,
    limits: Limits,
    budget: InputBudget,
    nesting: Nesting,
    seen: Vec<Seen>,
    indexes: HashMap<(AccessKind, BString), usize>,
    /// The first file with each content that may have `#pragma once`.
    read_once: HashMap<Digest, (BString, u64)>,
    pub mentions: Mentions,
    pub problem: Option<NotStored>,
}

struct Seen {
    access: AccessKind,
    path: BString,
    state: FileState,
    /// That of a file that was read, from before it was hashed.
    stamp: Option<Stamp>,
}

impl<'a> Reads<'a> {
    pub fn new(job: Option<&'a Job>, hasher: &'a FileHasher, limits: Limits) -> Self {
        Self {
            job,
            hasher,
            limits,
            budget: InputBudget::new(limits),
            nesting: Nesting::new(limits.include_depth),
            seen: Vec::new(),
            indexes: HashMap::new(),
            read_once: HashMap::new(),
            mentions: Mentions::default(),
            problem: None,
        }
    }

    pub fn state_of(&self, access: AccessKind, path: &[u8]) -> Option<&FileState> {
        self.find(access, path).map(|seen| &seen.state)
    }

    fn find(&self, access: AccessKind, path: &[u8]) -> Option<&Seen> {
        self.indexes.get(&(access, path.into())).map(|&index| &self.seen[index])
    }

    pub fn note(&mut self, access: AccessKind, path: &[u8], state: FileState) {
        self.note_stamped(access, path, state, None);
    }

    fn note_stamped(
        &mut self,
        access: AccessKind,
        path: &[u8],
        state: FileState,
        stamp: Option<Stamp>,
    ) {
        let index = *self.indexes.entry((access, path.into())).or_insert(self.seen.len());
        match self.seen.get(index) {
            None => self.seen.push(Seen { access, path: path.into(), state, stamp }),
            Some(before) if before.state == state && before.stamp == stamp => {}
            Some(_) => drop(self.problem.get_or_insert(NotStored::Changed)),
        }
    }

    /// Opens a regular file for the compiler, and notes its content.
    pub fn open(&mut self, path: &[u8], flags: OFlags) -> Result<Reply, RecordError> {
        let mut file = match open_plainly(path, flags) {
            Ok(file) => file,
            Err(error) => {
                let state = state_of_error(&error.into());
                self.note(AccessKind::Content, path, state);
                // Any other error may be ours alone, such as a lack of descriptors.
                let is_absent = state.kind == FileKind::Absent;
                return Ok(if is_absent { Reply::Fail(error) } else { Reply::Continue });
            }
        };
        let stamp = Stamp::of_file(&file)?;
        if self.find(AccessKind::Content, path).is_none_or(|seen| seen.stamp != Some(stamp)) {
            // For a probe it is enough that the content is the same at the end.
            if !stamp.settle() && self.job.is_some() {
                self.problem.get_or_insert(NotStored::Changed);
            }
            let state = self.content_state(path, &mut file, &stamp)?;
            file.rewind()?;
            self.note_stamped(AccessKind::Content, path, state, Some(stamp));
        }
        // An unknown tool may open a file often for other reasons than to include it.
        if !self.job.is_some_and(|job| job.invocation.is_observed()) {
            self.nesting.open(path)?;
        }
        Ok(Reply::File(file))
    }

    /// Notes the content of the caller's standard input.
    pub fn note_input(&mut self, content: &[u8]) {
        if self.find(AccessKind::Content, STANDARD_INPUT.as_bytes()).is_some() {
            return;
        }
        if let Err(limit) = self.budget.admit(STANDARD_INPUT.as_bytes(), content.len() as u64) {
            self.problem = Some(NotStored::TooLarge(limit));
        }
        self.mentions |= self.job.map(|job| job.mentions_in(content)).unwrap_or_default();
        let state = FileState::with_digest(FileKind::File, Digest::of(content));
        self.note(AccessKind::Content, STANDARD_INPUT.as_bytes(), state);
    }

    /// Notes the content of a file that the program does not open.
    pub fn note_content(&mut self, path: &[u8]) {
        if self.find(AccessKind::Content, path).is_none() {
            let stamp = Stamp::of(path).ok();
            let state = self.hasher.look(AccessKind::Content, path, self.limits.input_bytes);
            self.note_stamped(AccessKind::Content, path, state, stamp);
        }
    }

    /// The user's own files are also counted against the limits, and scanned.
    fn content_state(
        &mut self,
        path: &[u8],
        file: &mut File,
        stamp: &Stamp,
    ) -> io::Result<FileState> {
        let mut magic = [0; ELF_MAGIC.len()];
        file.read_at(&mut magic, 0)?;
        let is_users = |job: &&Job| {
            let is_start = |start: &str| file_name(path).starts_with(start.as_bytes());
            !job.is_installed(path) && !job.compiler.temporary_inputs.is_some_and(is_start)
        };
        let Some(job) = self.job.filter(|_| magic != ELF_MAGIC).filter(is_users) else {
            return Ok(file_state(stamp, self.hasher.digest(file, stamp)?));
        };
        if let Err(limit) = self.budget.admit(path, stamp.size) {
            if !matches!(self.problem, Some(NotStored::TooLarge(_))) {
                self.problem = Some(NotStored::TooLarge(limit));
            }
            // A batch still needs the file for its depfile.
            return Ok(self.hasher.look(AccessKind::Content, path, self.limits.input_bytes));
        }
        let mut content = Vec::with_capacity(stamp.size as usize + 1);
        file.take(stamp.size + 1).read_to_end(&mut content)?;
        self.mentions |= job.mentions_in(&content);
        self.nesting.learn(path, &content);
        let digest = Digest::of(&content);
        if job.compiler.compares_file_times && content.contains_str("once") {
            self.note_times_of_copies(path, stamp, digest);
        }
        Ok(file_state(stamp, digest))
    }

    fn note_times_of_copies(&mut self, path: &[u8], stamp: &Stamp, digest: Digest) {
        let first = self.read_once.entry(digest).or_insert((path.into(), stamp.identity()));
        let (first_path, first_identity) = first.clone();
        if first_identity != stamp.identity() {
            for path in [&first_path[..], path] {
                let state = self.hasher.look(AccessKind::Attributes, path, u64::MAX);
                self.note(AccessKind::Attributes, path, state);
            }
        }
    }

    /// Call it once, at the end. `is_written` tells the paths that the program wrote.
    pub fn finish(&mut self, is_written: impl Fn(&[u8]) -> bool) -> Vec<Observation> {
        let mut seen = std::mem::take(&mut self.seen);
        // A file that was read and then written is an input still, and shows as changed.
        seen.retain(|seen| seen.stamp.is_some() || !is_written(&seen.path));
        // The loader's cache counts only if it led to a library that the probe did not load.
        if self.job.is_some() && !seen.iter().any(|seen| is_library(&seen.path)) {
            seen.retain(|seen| seen.path != LOADER_CACHE);
        }
        let has_changed = |seen: &Seen| {
            let is_same = |stamp: Stamp| {
                self.hasher.is_unchanged(&seen.path, &stamp.to_bytes(), None, &seen.state)
            };
            is_written(&seen.path)
                || (seen.state.digest.is_some() && !seen.stamp.is_none_or(is_same))
        };
        if self.problem.is_none() && seen.iter().any(has_changed) {
            self.problem = Some(NotStored::Changed);
        }
        let observation = |seen: Seen| Observation {
            query: FileQuery::new(seen.access, seen.path),
            state: seen.state,
        };
        seen.into_iter().map(observation).collect()
    }
}

/// A link such as `/proc/self/cwd` would lead us elsewhere than the compiler, so it is refused.
fn open_plainly(path: &[u8], flags: OFlags) -> Result<File, Errno> {
    let (flags, mode) = (flags | OFlags::CLOEXEC, Mode::empty());
    match rustix::fs::openat2(CWD, path, flags, mode, ResolveFlags::NO_MAGICLINKS) {
        // Some sandboxes refuse the newer call, and it refuses flags that `open` ignores.
        Err(Errno::NOSYS | Errno::PERM | Errno::INVAL) => rustix::fs::open(path, flags, mode),
        opened => opened,
    }
    .map(File::from)
}
