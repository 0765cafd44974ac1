//! Decides what a call on a path means for the recording, and what the program is told.

use super::answer::as_noted;
use super::capture::Capture;
use super::intercept::{Action, Call, Reply, path_behind};
use super::reads::Reads;
use crate::executable::{interpreter, is_script};
use crate::hasher::FileHasher;
use crate::identity::Identity;
use crate::recording::{Obstacle, is_time_zone, refuse_pipe};
use bstr::{BString, ByteSlice};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use shadercache_engine::RecordError;
use shadercache_key::Job;
use shadercache_model::{AccessKind, FileKind, Limits, NotStored, Writing, file_name};
use shadercache_platform::stamp::{FileType, Stamp};
use shadercache_platform::{as_bytes, as_path};
use std::collections::HashSet;
use std::io;

/// The caller's files, as a traced program uses them.
pub struct Files<'a> {
    /// `None` for a probe, or a command line that is not understood. Then only reads matter.
    pub compile: Option<(&'a Job, &'a Identity)>,
    /// The file queries that the toolchain's digest covers.
    covered: HashSet<(AccessKind, &'a [u8])>,
    working_folder: &'a [u8],
    hasher: &'a FileHasher,
    limits: Limits,
    pub reads: Reads<'a>,
    pub capture: Capture<'a>,
    /// The outputs whose real names the compiler asked for, as it does for a header.
    resolved_outputs: HashSet<BString>,
    /// The files that a script made with another mode than a compiler would.
    pub of_unusual_mode: HashSet<BString>,
    pub programs: usize,
    pub has_changed_folder: bool,
    /// A program learns its umask by clearing it and setting it again.
    pub has_cleared_umask: bool,
    pub is_fork: bool,
    has_stepped_aside: bool,
}

impl<'a> Files<'a> {
    pub fn new(
        compile: Option<(&'a Job, &'a Identity)>,
        working_folder: &'a [u8],
        hasher: &'a FileHasher,
        limits: Limits,
    ) -> Self {
        let outputs = compile.map_or(&[][..], |(job, _)| &job.invocation.outputs);
        Self {
            compile,
            covered: compile.iter().flat_map(|(_, identity)| identity.covered()).collect(),
            working_folder,
            hasher,
            limits,
            reads: Reads::new(compile.map(|(job, _)| job), hasher, limits),
            capture: Capture::new(outputs, working_folder),
            resolved_outputs: HashSet::new(),
            of_unusual_mode: HashSet::new(),
            programs: 0,
            // A probe runs elsewhere than this process.
            has_changed_folder: compile.is_none(),
            has_cleared_umask: false,
            is_fork: false,
            has_stepped_aside: false,
        }
    }

    /// `path` is the call's, resolved.
    pub fn reply_to(&mut self, call: &Call, path: &[u8]) -> Result<Reply, RecordError> {
        let is_idle = self.compile.is_some_and(|(_, identity)| identity.reads_clock_idly);
        self.reads.mentions.clock |= is_time_zone(path) && !is_idle;
        let reply = match &call.action {
            Action::Open { flags, .. } if flags.contains(OFlags::TMPFILE) => Reply::Continue,
            &Action::Open { flags, mode } if flags.intersects(OFlags::ACCMODE | OFlags::CREATE) => {
                self.write(path, flags, mode)?
            }
            Action::Open { flags, .. } => self.read(path, *flags)?,
            Action::Stat { follow: true, .. } | Action::Access { execute: false } => {
                self.answer(call, AccessKind::Kind, path)
            }
            Action::Stat { follow: false, .. } | Action::ReadLink { .. } => {
                self.answer(call, AccessKind::Link, path)
            }
            Action::Access { execute: true } => self.look(AccessKind::Executable, path),
            Action::List => self.look(AccessKind::Listing, path),
            Action::Execute => self.execute(path)?,
            Action::ChangeFolder => {
                self.enter(path, 0);
                self.look(AccessKind::Kind, path)
            }
            Action::Rename { to } => self.rename(path, self.resolve(to, call.thread))?,
            Action::Remove => {
                self.capture.unlink(path);
                Reply::Continue
            }
            Action::MakeFolder if Stamp::of(path).is_ok() => Reply::Continue,
            Action::MakeFolder => {
                self.capture.create(path);
                Reply::Continue
            }
            // What is read through the link would pass for the program's own file.
            Action::MakeLink => {
                self.capture.create(path);
                self.cannot_repeat()?
            }
            // libselinux, which `sed` and `find` load, asks about a folder that is not there.
            Action::Inspect if Stamp::of_link(path).is_err() => match self.compile {
                Some(_) => self.look(AccessKind::Link, path),
                None => Reply::Continue,
            },
            Action::Connect => self.step_aside(NotStored::Network)?,
            _ => self.step_aside(NotStored::Untraceable)?,
        };
        Ok(if self.has_stepped_aside { Reply::Continue } else { reply })
    }

    /// An unknown tool may do all that a script may.
    pub fn is_scripted(&self) -> bool {
        self.compile.is_some_and(|(job, _)| job.toolchain.scripted) || self.is_observed()
    }

    fn is_observed(&self) -> bool {
        self.compile.is_some_and(|(job, _)| job.invocation.is_observed())
    }

    pub fn do_not_store(&mut self, problem: NotStored) -> Reply {
        self.reads.problem.get_or_insert(problem);
        Reply::Continue
    }

    /// Reads are still noted afterwards, for the depfile of a batch.
    pub fn step_aside(&mut self, problem: NotStored) -> io::Result<Reply> {
        self.has_stepped_aside = true;
        self.capture.write_all_real()?;
        Ok(self.do_not_store(problem))
    }

    /// The program writes in a way that a hit would not repeat.
    pub fn cannot_repeat(&mut self) -> io::Result<Reply> {
        match self.compile {
            Some(_) => self.step_aside(NotStored::Unrepeatable),
            None => Ok(Reply::Continue),
        }
    }

    /// The path as this process has to spell it. `None` if the caller's folder has no name.
    pub fn resolve(&self, path: &BString, thread: u32) -> Option<BString> {
        if !self.has_changed_folder || path.starts_with(b"/") || path.is_empty() {
            return Some(path.clone());
        }
        let folder = path_behind(&format!("/proc/{thread}/cwd"))?;
        if self.compile.is_some() && folder == self.working_folder {
            return Some(path.clone());
        }
        Some(as_bytes(&as_path(&folder).join(as_path(path))).into())
    }

    pub fn look(&mut self, access: AccessKind, path: &[u8]) -> Reply {
        if self.covered.contains(&(access, path)) || self.capture.has_touched(path) {
            return Reply::Continue;
        }
        if self.capture.is_output(path) {
            if access == AccessKind::Link {
                self.resolved_outputs.insert(path.into());
            }
            if self.is_scripted() && Stamp::of(path).is_ok() {
                self.capture.expect_written(path);
            }
            return Reply::Continue;
        }
        // gcc resolves the links above its output, and asks whether that is its input.
        if access == AccessKind::Link
            && !self.is_scripted()
            && self.capture.is_real_name_of_output(path)
        {
            return Reply::Continue;
        }
        let state = self.hasher.look(access, path, u64::MAX);
        let is_on_the_way = state.kind == FileKind::Folder
            && access != AccessKind::Listing
            && self.capture.leads_to_output(path);
        if !is_on_the_way {
            self.reads.note(access, path, state);
        }
        // What was absent for us stays so for the compiler.
        match state.kind {
            FileKind::Absent => Reply::Fail(rustix::fs::stat(path).err().unwrap_or(Errno::NOENT)),
            _ => Reply::Continue,
        }
    }

    /// Paths inside a folder that a script has entered are recorded under the folder's real name.
    /// So the links that led there are recorded too.
    fn enter(&mut self, folder: &[u8], depth: usize) {
        const MAX_LINKS: usize = 40;
        if !self.is_scripted() || depth > MAX_LINKS {
            return;
        }
        for link in as_path(folder).components().as_path().ancestors() {
            let Ok(target) = link.read_link() else { continue };
            if self.reads.state_of(AccessKind::Link, as_bytes(link)).is_none() || depth == 0 {
                self.look(AccessKind::Link, as_bytes(link));
                self.enter(as_bytes(&link.with_file_name(target)), depth + 1);
            }
        }
    }

    fn answer(&mut self, call: &Call, access: AccessKind, path: &[u8]) -> Reply {
        // gcc asks this of each folder above each header, which is half of all its calls.
        if matches!(call.action, Action::ReadLink { .. })
            && self.reads.state_of(access, path).is_some_and(|noted| noted.kind == FileKind::Folder)
            && !self.is_scripted()
            && !self.capture.has_touched(path)
        {
            return Reply::Fail(Errno::INVAL);
        }
        let reply = self.look(access, path);
        let Some(&noted) = self.reads.state_of(access, path) else { return reply };
        if !matches!(reply, Reply::Continue) || self.capture.has_touched(path) {
            return reply;
        }
        let is_keyed = self.covered.contains(&(AccessKind::Content, path));
        if noted.kind == FileKind::File && self.is_scripted() && !is_keyed {
            // A script may act on the size, the time or the mode, as `test -s`, `-nt` and `-w` do.
            if matches!(call.action, Action::Stat { .. }) {
                self.reads.note_content(path);
            }
            if !matches!(call.action, Action::ReadLink { .. }) {
                self.look(AccessKind::Attributes, path);
            }
        }
        if self.has_stepped_aside || matches!(noted.kind, FileKind::Absent | FileKind::Other) {
            return reply;
        }
        as_noted(call, path, &noted).unwrap_or_else(|| self.do_not_store(NotStored::Changed))
    }

    fn execute(&mut self, path: &[u8]) -> Result<Reply, RecordError> {
        let reply = self.look(AccessKind::Executable, path);
        if !matches!(reply, Reply::Continue) || self.capture.has_touched(path) {
            return Ok(reply);
        }
        self.programs += 1;
        let mut loaded = Some(path.to_vec());
        // The kernel follows no longer chain of interpreters.
        for _ in 0..6 {
            let is_new = |path: &Vec<u8>| !self.covered.contains(&(AccessKind::Content, path));
            let Some(path) = loaded.filter(is_new) else { break };
            require_unprivileged(&path)?;
            self.read(&path, OFlags::RDONLY)?;
            // The variables that a script reads are keyed only if the probe has met it.
            if self.compile.is_some() && !self.is_observed() && is_script(&path) {
                self.do_not_store(NotStored::HiddenScript);
            }
            loaded = interpreter(&path);
        }
        Ok(reply)
    }

    fn read(&mut self, path: &[u8], flags: OFlags) -> Result<Reply, RecordError> {
        if let Some(output) = self.capture.read_back(path) {
            return Ok(Reply::File(output.reopen(flags)?));
        }
        if self.capture.is_log(path) && self.compile.is_some() {
            return Ok(self.do_not_store(NotStored::UnknownOutput));
        }
        if flags.intersects(OFlags::PATH | OFlags::DIRECTORY) {
            self.enter(path, 0);
            return Ok(self.look(AccessKind::Kind, path));
        }
        if self.capture.has_touched(path) || self.covered.contains(&(AccessKind::Content, path)) {
            return Ok(Reply::Continue);
        }
        if self.is_compared(path)
            && let Some(reply) = self.capture.open_to_compare(path, self.limits.result_bytes)?
        {
            return Ok(reply);
        }
        match Stamp::of(path).map(|stamp| stamp.kind) {
            Ok(FileType::Folder) => self.enter(path, 0),
            // Opening a pipe or a device can have effects, so that is left to the compiler.
            Ok(FileType::Other) if self.is_fork => return Err(Obstacle::Descriptor.into()),
            Ok(FileType::Other) => self.require_no_pipe(path)?,
            _ => return self.reads.open(path, flags),
        }
        Ok(self.look(AccessKind::Content, path))
    }

    /// An unknown tool runs only once, and a script may have made the pipe itself.
    pub fn require_no_pipe(&self, path: &[u8]) -> Result<(), Obstacle> {
        let is_own = self.is_observed() || (self.is_scripted() && self.has_stepped_aside);
        if self.compile.is_some() && !is_own { refuse_pipe(path) } else { Ok(()) }
    }

    /// Whether the path is an output that the compiler reads only to leave an equal one alone.
    fn is_compared(&self, path: &[u8]) -> bool {
        let Some(((job, _), output)) = self.compile.zip(self.capture.output_at(path)) else {
            return false;
        };
        let writing = (job.compiler.writing)(&job.invocation, output, b"");
        writing == Writing::RewriteFile { unless_equal: true }
            && !job.toolchain.scripted
            && !self.resolved_outputs.contains(path.as_bstr())
    }

    fn write(&mut self, path: &[u8], flags: OFlags, mode: Mode) -> io::Result<Reply> {
        let is_new = !self.capture.has_touched(path);
        if is_new && flags.contains(OFlags::CREATE) && !is_usual(mode) && self.is_scripted() {
            self.of_unusual_mode.insert(path.into());
        }
        if self.capture.is_output(path) {
            let may_capture = !self.has_stepped_aside && !self.has_cleared_umask;
            if may_capture
                && !self.of_unusual_mode.contains(path.as_bstr())
                && let Some(reply) = self.capture.open(path, flags, mode)?
            {
                return Ok(reply);
            }
            // If the call fails, glslang for one says so and exits with 0.
            let is_there = Stamp::of(path).is_ok();
            return self.step_aside(if is_there {
                NotStored::Untraceable
            } else {
                NotStored::NoOutput
            });
        }
        // A log is only added to, or is one that the compiler is known for.
        let logs = self.compile.map_or(&[][..], |(job, _)| job.compiler.logs);
        let is_known_log = logs.iter().any(|log| file_name(path) == log.as_bytes());
        if is_new
            && !self.is_observed()
            && flags.contains(OFlags::WRONLY)
            && (flags.contains(OFlags::APPEND) || is_known_log)
        {
            self.capture.log(path);
            return Ok(Reply::Continue);
        }
        // It could read what another has left there, and then remove the file.
        let keeps_content = !flags.intersects(OFlags::TRUNC | OFlags::EXCL);
        if is_new && keeps_content && self.compile.is_some() && Stamp::of(path).is_ok() {
            self.do_not_store(NotStored::UnknownOutput);
        }
        self.capture.create(path);
        Ok(Reply::Continue)
    }

    fn rename(&mut self, from: &[u8], to: Option<BString>) -> io::Result<Reply> {
        // Nothing records what a file of someone else's held.
        let is_own = self.capture.has_touched(from) || self.compile.is_none();
        let is_usual = !self.of_unusual_mode.contains(from.as_bstr());
        let to = to.filter(|to| is_usual || !self.capture.is_output(to));
        let to = to.filter(|_| is_own && !self.has_stepped_aside);
        match to.map(|to| self.capture.rename(from, &to, self.limits.result_bytes)) {
            Some(Ok(())) => Ok(Reply::Continue),
            _ => self.cannot_repeat(),
        }
    }
}

/// A hit would give an output the usual mode, and `mktemp` makes a private file.
pub fn is_usual(mode: Mode) -> bool {
    mode.contains(Mode::ROTH) && !mode.contains(Mode::XUSR)
}

/// Under a seccomp filter the kernel ignores a program's setuid bits and capabilities.
pub fn require_unprivileged(program: &[u8]) -> Result<(), Obstacle> {
    let is_setuid = |found: rustix::fs::Stat| {
        let mode = Mode::from_raw_mode(found.st_mode);
        mode.contains(Mode::SUID) || mode.contains(Mode::SGID | Mode::XGRP)
    };
    let has_capabilities =
        || rustix::fs::getxattr(program, "security.capability", &mut [0u8; 0]).is_ok();
    match rustix::fs::stat(program) {
        Ok(found) if is_setuid(found) || has_capabilities() => Err(Obstacle::Privileges),
        _ => Ok(()),
    }
}
