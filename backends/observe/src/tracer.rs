//! Runs a compiler on the caller's real files, and records all that it finds there.
//!
//! A file is opened here and handed to the compiler, so both see the same one. Its stamp is taken
//! before it is hashed and again at the end, which shows a save in between.

use crate::answer::as_noted;
use crate::capture::Capture;
use crate::executable::{ELF_MAGIC, interpreter, is_script};
use crate::hasher::{FileHasher, file_state, state_of_error};
use crate::intercept::{self, Action, Call, Fork, Handler, Reply, Stopped};
use crate::toolchain::Identity;
use bstr::{BString, ByteSlice};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use shadercache_compilers::Nesting;
use shadercache_key::{Job, Mentions};
use shadercache_model::Digest;
use shadercache_model::{
    AccessKind, FileKind, FileQuery, FileState, InputBudget, LimitExceeded, Limits, Observation,
    Run,
};
use shadercache_model::{NotStored, file_name, holds, is_library};
use shadercache_platform::process::{MemoryFile, shell_status};
use shadercache_platform::stamp::Stamp;
use shadercache_platform::{as_bytes, as_path, interruption};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::process::Command;

pub(crate) const LOADER_CACHE: &str = "/etc/ld.so.cache";

/// A wrapper may lead back to us, and a daemon's work could not be followed.
const DISABLE: &str = "SHADERCACHE_DISABLE";

/// Says something of the machine or the process, not of the compile.
const INCIDENTAL: [&str; 9] = [
    "/dev/null",
    "/dev/tty",
    "/dev/urandom",
    "/dev/random",
    "/dev/zero",
    "/proc",
    "/sys",
    "/var/run/nscd",
    "/run/systemd/userdb",
];

/// The C library reads these to turn the clock into a date.
pub(crate) fn is_time_zone(path: &[u8]) -> bool {
    holds(b"/etc/localtime", path) || holds(b"/usr/share/zoneinfo", path)
}

pub(crate) struct Traced {
    /// The outputs are in their places already. Standard output and error are not printed yet.
    pub run: Run,
    pub observations: Vec<Observation>,
    pub mentions_paths: bool,
    pub problem: Option<NotStored>,
    /// How many programs were started.
    pub programs: usize,
}

pub(crate) struct Tracer<'a> {
    /// `None` for a probe, or a command line that is not understood: then all is recorded, and no file is a source.
    compile: Option<(&'a Job, &'a Identity)>,
    /// The looks that the toolchain's digest covers.
    covered: HashSet<(AccessKind, &'a [u8])>,
    working_folder: &'a [u8],
    hasher: &'a FileHasher,
    limits: Limits,
    budget: InputBudget,
    nesting: Nesting,
    capture: Capture<'a>,
    printed: [MemoryFile; 2],
    seen: Vec<Seen>,
    indexes: HashMap<(AccessKind, BString), usize>,
    mentions: Mentions,
    problem: Option<NotStored>,
    programs: usize,
    has_changed_folder: bool,
    is_fork: bool,
}

struct Seen {
    access: AccessKind,
    path: BString,
    state: FileState,
    stamp: Option<Stamp>,
}

impl<'a> Tracer<'a> {
    pub(crate) fn new(
        compile: Option<(&'a Job, &'a Identity)>,
        working_folder: &'a [u8],
        hasher: &'a FileHasher,
        limits: Limits,
    ) -> Result<Self, Stopped> {
        let outputs = compile.map_or(&[][..], |(job, _)| &job.invocation.outputs);
        Ok(Self {
            compile,
            covered: compile.iter().flat_map(|(_, identity)| identity.covered()).collect(),
            working_folder,
            hasher,
            limits,
            budget: InputBudget::new(limits),
            nesting: Nesting::new(limits.include_depth),
            capture: Capture::new(outputs, working_folder),
            printed: [MemoryFile::new()?, MemoryFile::new()?],
            seen: Vec::new(),
            indexes: HashMap::new(),
            mentions: Mentions::default(),
            problem: None,
            programs: 0,
            // A probe runs elsewhere than this process.
            has_changed_folder: compile.is_none(),
            is_fork: false,
        })
    }

    pub(crate) fn run(mut self, mut command: Command) -> Result<Traced, Stopped> {
        command.stdout(self.printed[0].appender()?).stderr(self.printed[1].appender()?);
        command.env(DISABLE, "1");
        let status = shell_status(intercept::run(command, || Ok(()), self.limits, &mut self)?);
        self.finish(status)
    }

    pub(crate) fn run_fork(mut self, mut fork: Fork) -> Result<Traced, Stopped> {
        self.is_fork = true;
        fork.variables.insert(0, format!("{DISABLE}=1").into());
        let printed = [self.printed[0].appender()?, self.printed[1].appender()?];
        let status = fork.run(printed, self.limits, &mut self)?;
        self.finish(status)
    }

    fn finish(mut self, status: i32) -> Result<Traced, Stopped> {
        self.tick()?;
        // A file that was read and then written is an input still, and shows as changed.
        self.seen.retain(|seen| seen.stamp.is_some() || !self.capture.has_touched(&seen.path));
        // The loader's cache differs between machines. It counts only if it led to a library that
        // the probe did not load.
        if self.compile.is_some() && !self.seen.iter().any(|seen| is_library(&seen.path)) {
            self.seen.retain(|seen| seen.path != LOADER_CACHE);
        }
        let is_overwritten = self.seen.iter().any(|seen| self.capture.has_touched(&seen.path));
        let is_unchanged =
            |seen: &Seen| seen.stamp.is_none_or(|stamp| Stamp::of(&seen.path) == Ok(stamp));
        let changed =
            (is_overwritten || !self.seen.iter().all(is_unchanged)).then_some(NotStored::Changed);
        let clock = self.mentions.clock.then_some(NotStored::Clock);
        let (files, stray) = self.capture.finish()?;
        let observations = self.seen.into_iter().map(|seen| Observation {
            query: FileQuery::new(seen.access, seen.path),
            state: seen.state,
        });
        let [stdout, stderr] = &self.printed;
        Ok(Traced {
            run: Run { status, stdout: stdout.content()?, stderr: stderr.content()?, files },
            observations: observations.collect(),
            mentions_paths: self.mentions.paths,
            problem: self.problem.or(changed).or(clock).or(stray),
            programs: self.programs,
        })
    }

    /// The path as this process has to spell it.
    fn resolve(&self, path: &BString, thread: u32) -> BString {
        let elsewhere = (self.has_changed_folder && !path.starts_with(b"/") && !path.is_empty())
            .then(|| std::fs::read_link(format!("/proc/{thread}/cwd")).ok())
            .flatten()
            .filter(|folder| self.compile.is_none() || as_bytes(folder) != self.working_folder);
        elsewhere
            .map_or_else(|| path.clone(), |folder| as_bytes(&folder.join(as_path(path))).into())
    }

    /// A log is only added to, or is one that the compiler is known for. No result depends on it.
    fn is_logging(&self, path: &[u8], flags: OFlags) -> bool {
        let logs = self.compile.map_or(&[][..], |(job, _)| job.compiler.logs);
        let is_known = logs.iter().any(|log| file_name(path) == log.as_bytes());
        flags.contains(OFlags::WRONLY)
            && (flags.contains(OFlags::APPEND) || is_known)
            && !self.capture.has_touched(path)
            && self.capture.output_at(path).is_none()
    }

    /// The path may lead to a descriptor of this process. A fork has none, so it is ended before
    /// it has taken anything that a new process would then lack.
    fn require_own_descriptors(&self) -> std::io::Result<()> {
        if self.is_fork { Err(std::io::ErrorKind::Unsupported.into()) } else { Ok(()) }
    }

    fn give_up(&mut self, problem: NotStored) -> Reply {
        self.problem.get_or_insert(problem);
        Reply::Continue
    }

    fn note(&mut self, look: AccessKind, path: &[u8], state: FileState, stamp: Option<Stamp>) {
        let index = *self.indexes.entry((look, path.into())).or_insert(self.seen.len());
        match self.seen.get(index) {
            None => self.seen.push(Seen { access: look, path: path.into(), state, stamp }),
            Some(before) if before.state == state && before.stamp == stamp => {}
            Some(_) => drop(self.give_up(NotStored::Changed)),
        }
    }

    /// Whether the toolchain's digest covers this look already.
    fn is_toolchain(&self, look: AccessKind, path: &[u8]) -> bool {
        self.covered.contains(&(look, path))
    }

    fn look(&mut self, look: AccessKind, path: &[u8]) -> Reply {
        if self.is_toolchain(look, path)
            || self.capture.has_touched(path)
            || self.capture.output_at(path).is_some()
        {
            return Reply::Continue;
        }
        let state = self.hasher.look(look, path, u64::MAX);
        let kind = state.kind;
        if kind != FileKind::Folder
            || look == AccessKind::Listing
            || !self.capture.leads_to_output(path)
        {
            self.note(look, path, state, None);
        }
        // What was absent for us stays so for the compiler.
        match kind {
            FileKind::Absent => Reply::Fail(Stamp::of(path).err().unwrap_or(Errno::NOENT)),
            _ => Reply::Continue,
        }
    }

    fn answer(&mut self, call: &Call, look: AccessKind, path: &[u8]) -> Reply {
        let reply = self.look(look, path);
        let noted = self.indexes.get(&(look, path.into())).map(|&index| &self.seen[index].state);
        match noted.filter(|noted| !matches!(noted.kind, FileKind::Absent | FileKind::Other)) {
            Some(noted) if matches!(reply, Reply::Continue) && !self.capture.has_touched(path) => {
                as_noted(call, path, noted).unwrap_or_else(|| self.give_up(NotStored::Changed))
            }
            _ => reply,
        }
    }

    fn execute(&mut self, path: &[u8]) -> Result<Reply, Stopped> {
        let reply = self.look(AccessKind::Executable, path);
        if !matches!(reply, Reply::Continue) || self.capture.has_touched(path) {
            return Ok(reply);
        }
        self.programs += 1;
        let mut loaded = Some(path.to_vec());
        // The kernel follows no longer chain of interpreters.
        for _ in 0..6 {
            let Some(path) = loaded.filter(|path| !self.is_toolchain(AccessKind::Content, path))
            else {
                break;
            };
            self.read(&path, OFlags::RDONLY)?;
            // The variables that a script reads are keyed only if the probe has met it.
            if self.compile.is_some() && is_script(&path) {
                self.give_up(NotStored::HiddenScript);
            }
            loaded = interpreter(&path);
        }
        Ok(reply)
    }

    fn read(&mut self, path: &[u8], flags: OFlags) -> Result<Reply, Stopped> {
        if let Some(output) = self.capture.read_back(path) {
            return Ok(Reply::File(output.reopen(flags)?));
        }
        if self.capture.is_log(path) {
            return Ok(self.give_up(NotStored::UnknownOutput));
        }
        if flags.intersects(OFlags::PATH | OFlags::DIRECTORY) {
            return Ok(self.look(AccessKind::Kind, path));
        }
        if self.capture.has_touched(path) || self.is_toolchain(AccessKind::Content, path) {
            return Ok(Reply::Continue);
        }
        // Opening a pipe or a device can have effects, so that is left to the compiler.
        let found = Stamp::of(path);
        if let Some(stamp) = found.ok().filter(|stamp| stamp.kind != FileType::RegularFile) {
            if stamp.kind != FileType::Directory {
                self.require_own_descriptors()?;
            }
            return Ok(self.look(AccessKind::Content, path));
        }
        let open = |_| rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty());
        let mut file = match found.and_then(open) {
            Ok(file) => File::from(file),
            Err(error) => {
                self.note(AccessKind::Content, path, state_of_error(error), None);
                return Ok(Reply::Fail(error));
            }
        };
        let stamp = Stamp::from(rustix::fs::fstat(&file).map_err(std::io::Error::from)?);
        let before =
            self.indexes.get(&(AccessKind::Content, path.into())).map(|&index| &self.seen[index]);
        if before.is_none_or(|before| before.stamp != Some(stamp)) {
            if !stamp.settle() {
                self.give_up(NotStored::Changed);
            }
            let digest = self.digest(path, &mut file, &stamp)?;
            file.rewind()?;
            self.note(AccessKind::Content, path, file_state(&stamp, digest), Some(stamp));
        }
        self.nesting.open(path)?;
        Ok(Reply::File(file))
    }

    /// The user's own files are also counted against the limits, and scanned.
    fn digest(&mut self, path: &[u8], file: &mut File, stamp: &Stamp) -> Result<Digest, Stopped> {
        let mut magic = [0; ELF_MAGIC.len()];
        file.read_at(&mut magic, 0)?;
        let job = self.compile.map(|(job, _)| job);
        let Some(job) = job.filter(|job| magic != ELF_MAGIC && !job.is_installed(path)) else {
            return Ok(self.hasher.digest(file, stamp)?);
        };
        self.budget.admit(path, stamp.size)?;
        let mut content = Vec::with_capacity(stamp.size as usize + 1);
        file.take(stamp.size + 1).read_to_end(&mut content)?;
        self.mentions |= job.mentions_in(&content);
        self.nesting.learn(path, &content);
        Ok(Digest::of(&content))
    }
}

impl Handler for Tracer<'_> {
    type Error = Stopped;
    const SPARES_SURVIVORS: bool = true;

    fn call(&mut self, call: &Call) -> Result<Reply, Stopped> {
        if interruption::is_pending() {
            return Err(Stopped::Interrupted);
        }
        let path = &self.resolve(&call.path, call.thread);
        let is_in = |folders: &[&str]| folders.iter().any(|folder| holds(folder.as_bytes(), path));
        // These mean one thing to the compiler and another to us.
        let names_descriptor = is_in(&["/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"])
            || (path.starts_with(b"/proc/")
                && ["/fd/", "/cwd/", "/root/"].iter().any(|part| path.contains_str(part)));
        if names_descriptor && matches!(call.action, Action::Open { .. }) {
            self.require_own_descriptors()?;
            return Ok(self.give_up(NotStored::OddInput));
        }
        if names_descriptor || (is_in(&INCIDENTAL) && self.capture.output_at(path).is_none()) {
            return Ok(Reply::Continue);
        }
        let is_idle = self.compile.is_some_and(|(_, identity)| identity.reads_clock_idly);
        self.mentions.clock |= is_time_zone(path) && !is_idle;
        Ok(match &call.action {
            Action::Open { flags, .. } if flags.contains(OFlags::TMPFILE) => Reply::Continue,
            &Action::Open { flags, .. } if self.is_logging(path, flags) => {
                self.capture.log(path);
                Reply::Continue
            }
            &Action::Open { flags, mode } if flags.intersects(OFlags::ACCMODE | OFlags::CREATE) => {
                let reply = self.capture.open(path, flags, mode)?;
                reply.unwrap_or_else(|| self.give_up(NotStored::Untraceable))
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
                self.has_changed_folder = true;
                self.look(AccessKind::Kind, path)
            }
            Action::Rename { to } => {
                match self.capture.rename(path, &self.resolve(to, call.thread)) {
                    Ok(()) => Reply::Continue,
                    Err(_) => self.give_up(NotStored::Untraceable),
                }
            }
            Action::Remove => {
                self.capture.unlink(path);
                Reply::Continue
            }
            Action::MakeFolder if Stamp::of(path).is_ok() => Reply::Continue,
            Action::MakeFolder | Action::MakeLink => {
                self.capture.create(path);
                Reply::Continue
            }
            Action::NameWorkingFolder { .. } | Action::ChangeProcessGroup => Reply::Continue,
            Action::Optional => Reply::Fail(Errno::NOSYS),
            Action::Connect | Action::Opaque => self.give_up(NotStored::Untraceable),
        })
    }

    fn tick(&mut self) -> Result<(), Stopped> {
        if interruption::is_pending() {
            return Err(Stopped::Interrupted);
        }
        let size = self.capture.size() + self.printed.iter().map(MemoryFile::size).sum::<u64>();
        if size > self.limits.result_bytes {
            return Err(LimitExceeded::Result(self.limits.result_bytes).into());
        }
        Ok(())
    }
}
