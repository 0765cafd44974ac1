//! Runs a compiler on the caller's real files, and decides what each of its stopped calls means.
//!
//! A call is recorded, or it keeps the result from being stored. After a call that is not
//! understood, the tracer steps aside and lets the kernel answer all that follow. Where the program
//! could not go on as it would without us, it is ended with an [`Obstacle`].

use super::files::{Files, require_unprivileged};
use super::intercept::{self, Action, Call, Fork, Handler, Reply};
use super::observed::Observer;
use super::steps::{Steps, is_housekeeping};
use super::streams::{ProcessPath, Streams, is_among};
use crate::recording::{Obstacle, Recording};
use rustix::fs::OFlags;
use shadercache_engine::RecordError;
use shadercache_model::{LimitExceeded, Limits, NotStored, Run, holds};
use shadercache_platform::interruption;
use shadercache_platform::process::{MemoryFile, require_room_for, shell_status, signal_of};
use shadercache_platform::program::recording_variables;
use shadercache_platform::{as_bytes, as_path};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

/// Tracing takes two tasks more than the bare compiler. With less room than this, that could make
/// the difference for a compiler that starts threads or programs.
const SPARE_TASKS: usize = 16;

/// These say something of the machine or the process, not of the compile.
#[rustfmt::skip]
const INCIDENTAL: [&str; 9] = [
    "/dev/null", "/dev/tty", "/dev/urandom", "/dev/random", "/dev/zero", "/proc", "/sys",
    "/var/run/nscd", "/run/systemd/userdb",
];

/// What shells and C libraries read of these whenever they start.
#[rustfmt::skip]
const READ_AT_START: [&str; 10] = [
    "/dev", "/proc/filesystems", "/proc/mounts", "/proc/self", "/proc/sys/crypto", "/proc/sys/vm",
    "/proc/sys/kernel/ngroups_max", "/sys/fs/selinux", "/sys/kernel/mm", "/run/systemd/userdb",
];

pub struct Tracer<'a> {
    pub files: Files<'a>,
    pub streams: Streams,
    pub limits: Limits,
    /// Set for a tool of which nothing is known.
    pub observer: Option<Observer<'a>>,
    pub steps: Steps<'a>,
}

impl Tracer<'_> {
    pub fn run(mut self, mut command: Command) -> Result<Recording, RecordError> {
        require_room_for(SPARE_TASKS)?;
        let [stdout, stderr] = self.streams.for_child()?;
        command.stdout(stdout).stderr(stderr);
        let [chain, disable] = recording_variables(command.get_program().as_ref());
        // The chain differs between machines, and an unknown tool is to see nothing that is not keyed.
        command.envs([disable]).envs(self.observer.is_none().then_some(chain));
        let status = intercept::run(command, || Ok(()), self.limits, &mut self)?;
        self.finish(shell_status(status), status.signal())
    }

    pub fn run_fork(mut self, mut fork: Fork) -> Result<Recording, RecordError> {
        self.files.is_fork = true;
        for (name, value) in recording_variables(as_path(fork.program)) {
            fork.variables.insert(0, [name.as_bytes(), as_bytes(&value)].join(&b'='));
        }
        let status = fork.run(self.streams.for_child()?, self.limits, &mut self)?;
        self.finish(status, None)
    }

    fn finish(mut self, status: i32, signal: Option<i32>) -> Result<Recording, RecordError> {
        self.tick()?;
        let [stdout, stderr] = self.streams.printed()?;
        // What an unknown tool found at a path may have decided what it wrote there.
        let is_known = self.observer.is_none();
        let is_written = |path: &[u8]| is_known && self.files.capture.has_touched(path);
        let mut observations = self.files.reads.finish(is_written);
        let folders = self.observer.as_ref().map(|it| it.folders(&mut self.files.capture));
        let (files, unrepeatable) = self.files.capture.finish(signal_of(status).is_some())?;
        let files = folders.into_iter().flatten().chain(files).collect();
        let mut run = Run { status, stdout, stderr, files };
        if let Some(observer) = &self.observer {
            observer.finish(&mut self.files, &mut run, &mut observations);
        }
        let limit = self.limits.result_bytes;
        let too_large = (self.files.capture.size() + self.streams.size() > limit)
            .then_some(NotStored::TooLarge(LimitExceeded::Result(limit)));
        let clock = self.files.reads.mentions.clock.then_some(NotStored::Clock);
        let of_compile = clock.or(unrepeatable).filter(|_| self.files.compile.is_some());
        Ok(Recording {
            run,
            signal,
            observations,
            mentions_paths: self.files.reads.mentions.paths,
            problem: too_large.or(self.files.reads.problem).or(of_compile),
            programs: self.files.programs,
        })
    }

    /// Our own standard input is left whole for the bare compiler, if no key covers it.
    fn read_input(&mut self, thread: u32) -> Result<Reply, RecordError> {
        if self.files.compile.is_some_and(|(job, _)| job.invocation.reads_input()) {
            return Ok(Reply::Continue);
        }
        let is_ours = || self.files.is_fork || Streams::is_own_input(thread);
        if self.files.compile.is_some() && is_ours() {
            return Err(Obstacle::Input.into());
        }
        Ok(Reply::Continue)
    }

    /// Such a path means one thing to the compiler and another to us.
    fn open_descriptor(&mut self, call: &Call, path: ProcessPath) -> Result<Reply, RecordError> {
        if self.files.is_fork {
            return Err(Obstacle::Descriptor.into());
        }
        let is_written =
            matches!(call.action, Action::Open { flags, .. } if flags.contains(OFlags::WRONLY));
        // A script's `> /dev/stderr` only prints.
        if let ProcessPath::Descriptor(number @ (1 | 2)) = path
            && is_written
            && self.observer.is_some()
            && let Some(stream) = self.streams.reopen(call.thread, number)
        {
            return Ok(Reply::File(stream));
        }
        if !is_written && !matches!(path, ProcessPath::Descriptor(..=2)) {
            self.files.require_no_pipe(&call.path)?;
        }
        let reply = self.files.do_not_store(NotStored::OddInput);
        match path {
            ProcessPath::Descriptor(0) => self.read_input(call.thread),
            ProcessPath::Descriptor(number) => {
                Ok(self.streams.reopen(call.thread, number).map_or(reply, Reply::File))
            }
            ProcessPath::Other => Ok(reply),
        }
    }

    fn reply_to(&mut self, call: &Call) -> Result<Reply, RecordError> {
        let Some(path) = &self.files.resolve(&call.path, call.thread) else {
            return Ok(self.files.step_aside(NotStored::Untraceable)?);
        };
        if let Some(observer) = &mut self.observer
            && let Some(reply) = observer.reply_to(&mut self.files, call, path)?
        {
            return Ok(reply);
        }
        self.files.has_changed_folder |= call.action == Action::ChangeFolder;
        match call.action {
            Action::Harmless | Action::NameWorkingFolder { .. } | Action::ChangeProcessGroup => {
                return Ok(Reply::Continue);
            }
            Action::ChangeFolder if path.is_empty() => return Ok(Reply::Continue),
            Action::ReadInput => return self.read_input(call.thread),
            Action::CopyInput { is_saved } => {
                let is_keyed =
                    self.files.compile.is_none_or(|(job, _)| job.invocation.reads_input());
                if is_saved || is_keyed || !Streams::has_callers_input(call.thread) {
                    return Ok(Reply::Continue);
                }
                return Ok(self.files.do_not_store(NotStored::OddInput));
            }
            Action::Listen => return Err(Obstacle::Listener.into()),
            Action::SetUmask(mask) if mask == 0 || self.files.has_cleared_umask => {
                self.files.has_cleared_umask = !self.files.has_cleared_umask;
                return Ok(Reply::Continue);
            }
            Action::Alter
                if is_among(path, self.files.capture.memory_files().map(MemoryFile::file)) =>
            {
                return Err(Obstacle::Attributes.into());
            }
            Action::SetUmask(_) | Action::Alter => return Ok(self.files.cannot_repeat()?),
            Action::ExecuteDescriptor => {
                require_unprivileged(path)?;
                return Ok(self.files.step_aside(NotStored::Untraceable)?);
            }
            Action::Execute => require_unprivileged(path)?,
            _ => {}
        }
        self.files.capture.write_real_for(path)?;
        if let Some(special) = ProcessPath::of(path) {
            return match call.action {
                Action::Open { .. } => self.open_descriptor(call, special),
                Action::Stat { .. } | Action::Access { .. } | Action::ReadLink { .. }
                    if matches!(special, ProcessPath::Descriptor(_)) =>
                {
                    Ok(Reply::Continue)
                }
                _ => Ok(self.files.do_not_store(NotStored::OddInput)),
            };
        }
        let is_incidental = INCIDENTAL.iter().any(|folder| holds(folder.as_bytes(), path));
        if is_incidental && !self.files.capture.is_output(path) {
            // A script may choose its options by the machine, as by /proc/cpuinfo.
            let is_script = self.files.is_scripted() && self.observer.is_none();
            let is_read = is_script && matches!(call.action, Action::Open { .. });
            if is_read && !READ_AT_START.iter().any(|folder| holds(folder.as_bytes(), path)) {
                return Ok(self.files.do_not_store(NotStored::OddInput));
            }
            return Ok(Reply::Continue);
        }
        if self.files.compile.is_some_and(|(job, _)| is_housekeeping(call, path, job.compiler)) {
            return Ok(Reply::Continue);
        }
        let reply = self.files.reply_to(call, path)?;
        Ok(self.steps.reply_to(call, reply, &mut self.files, &self.streams)?)
    }
}

impl Handler for Tracer<'_> {
    type Error = RecordError;
    const IS_TRANSPARENT: bool = true;

    fn call(&mut self, call: &Call) -> Result<Reply, RecordError> {
        if interruption::is_pending() {
            return Err(RecordError::Interrupted);
        }
        self.reply_to(call)
    }

    /// A wrapper may leave a compile server. An unknown tool's process may yet write a result.
    fn ended(&mut self, has_survivors: impl FnOnce() -> bool) {
        if self.observer.is_some() && has_survivors() {
            self.files.do_not_store(NotStored::Survivor);
        }
    }

    /// What the compiler writes to files in memory does not show in its own size.
    fn tick(&mut self) -> Result<(), RecordError> {
        if interruption::is_pending() {
            return Err(RecordError::Interrupted);
        }
        let limit = self.limits.compile_memory_bytes;
        let outputs: u64 = self.files.capture.memory_files().map(MemoryFile::size).sum();
        if outputs + self.streams.size() > limit {
            return Err(LimitExceeded::Memory(limit).into());
        }
        Ok(())
    }
}
