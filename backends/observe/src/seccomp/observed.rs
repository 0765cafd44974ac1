//! The further rules for a tool of which nothing is known. A compiler can be trusted to name its
//! outputs and to ignore its surroundings. Here the outputs are found, and the rest is watched for.

use super::capture::Capture;
use super::files::{Files, is_usual};
use super::intercept::{Action, Call, Reply, path_behind};
use super::streams::{ProcessPath, Streams, has_drained_input};
use crate::executable::is_script;
use crate::hasher::FileHasher;
use crate::recording::{
    file_speaks_of_date, is_time_zone, seconds, shows_recent_time, shows_time, speaks_of_date,
};
use bstr::{BString, ByteSlice};
use rustix::fs::{Mode, OFlags};
use shadercache_compilers::compilers::exec::PRIVATE_FILES;
use shadercache_engine::RecordError;
use shadercache_key::Job;
use shadercache_model::{
    AccessKind, FileKind, FileQuery, LimitExceeded, Limits, NotStored, Observation, OutputFile,
    Run, file_name, holds,
};
use shadercache_platform::held_input::HeldInput;
use shadercache_platform::inputs::NULL_DEVICE;
use shadercache_platform::{as_bytes, as_path};
use std::fs::File;
use std::io::{ErrorKind, IsTerminal, stdin};
use std::time::SystemTime;

/// What lies here describes the machine or the moment, and no file state holds it.
const MACHINE: [&str; 5] = ["/dev/random", "/dev/urandom", "/dev/tty", "/proc", "/sys"];

/// What language runtimes read of that to set up their memory and their threads.
#[rustfmt::skip]
const RUNTIME_SETUP: [&str; 14] = [
    "/proc/filesystems", "/proc/mounts", "/proc/self/cgroup", "/proc/self/exe", "/proc/self/maps",
    "/proc/self/mountinfo", "/proc/sys/crypto", "/proc/sys/kernel/ngroups_max", "/proc/sys/vm",
    "/sys/devices/system/cpu/online", "/sys/devices/system/cpu/possible", "/sys/fs/cgroup",
    "/sys/fs/selinux", "/sys/kernel/mm",
];

pub struct Observer<'a> {
    job: &'a Job,
    hasher: &'a FileHasher,
    limits: Limits,
    started: SystemTime,
    made_folders: Vec<BString>,
    appended: Vec<BString>,
    /// Python reads the time zone whenever it starts, so only its scripts tell whether it matters.
    has_python_asked_time: bool,
    /// Such a program can learn the working folder from its own path.
    has_relative_program: bool,
    /// Whether it has moved a file of `mktemp` into an output's place.
    has_private_file: bool,
}

impl<'a> Observer<'a> {
    pub fn new(job: &'a Job, hasher: &'a FileHasher, limits: Limits) -> Self {
        Self {
            job,
            hasher,
            limits,
            started: SystemTime::now(),
            made_folders: Vec::new(),
            appended: Vec::new(),
            has_python_asked_time: false,
            has_relative_program: false,
            has_private_file: false,
        }
    }

    /// `None` if the rules for every program are to answer.
    pub fn reply_to(
        &mut self,
        files: &mut Files,
        call: &Call,
        path: &[u8],
    ) -> Result<Option<Reply>, RecordError> {
        files.reads.mentions.paths |= self.reveals_folder(call, path);
        if is_time_zone(path) {
            let program = path_behind(&format!("/proc/{}/exe", call.thread)).unwrap_or_default();
            let is_python = file_name(&program).starts_with(b"python");
            self.has_python_asked_time |= is_python;
            files.reads.mentions.clock |= !is_python;
        }
        let is_in = |folders: &[&str]| folders.iter().any(|folder| holds(folder.as_bytes(), path));
        let special = ProcessPath::of(path);
        match &call.action {
            Action::ReadInput => return self.read_input(files, call.thread).map(Some),
            Action::CopyInput { .. } if HeldInput::is_plain_file() => {
                return self.read_input(files, call.thread).map(Some);
            }
            // bash's `exec {fd}<&0` looks like a save too. Reading the pipe now could wait for ever.
            Action::CopyInput { .. }
                if !stdin().is_terminal() && Streams::has_callers_input(call.thread) =>
            {
                return Ok(Some(files.do_not_store(NotStored::OddInput)));
            }
            Action::Open { .. } if matches!(special, Some(ProcessPath::Descriptor(0))) => {
                return self.read_input(files, call.thread).map(Some);
            }
            _ if special.is_some() || path == NULL_DEVICE.as_bytes() => {}
            // bash opens its terminal in this way whenever it starts, and closes it again.
            Action::Open { flags, .. }
                if path == b"/dev/tty" && flags.contains(OFlags::NONBLOCK) =>
            {
                return Ok(Some(Reply::File(File::open(NULL_DEVICE)?)));
            }
            Action::Open { .. } if is_in(&MACHINE) && !is_in(&RUNTIME_SETUP) => {
                files.do_not_store(NotStored::Machine);
            }
            _ if is_in(&MACHINE) => {}
            Action::Execute => self.has_relative_program |= !path.starts_with(b"/"),
            Action::List => self.list(files, path)?,
            Action::Rename { to } => {
                let to = files.resolve(to, call.thread).filter(|to| self.job.leads_to(to));
                if let Some(to) = to {
                    files.capture.adopt(&to);
                    self.has_private_file |=
                        is_private(path) && files.of_unusual_mode.remove(path.as_bstr());
                }
            }
            _ if files.capture.has_touched(path) => {}
            Action::Open { flags, .. } if flags.contains(OFlags::TMPFILE) => {}
            &Action::Open { flags, mode } if flags.intersects(OFlags::ACCMODE | OFlags::CREATE) => {
                self.write(files, path, flags, mode);
            }
            Action::MakeFolder if is_absent(files, path) => self.made_folders.push(path.into()),
            Action::Remove if as_path(path).symlink_metadata().is_err() => {
                return Ok(Some(files.look(AccessKind::Link, path)));
            }
            _ => {}
        }
        Ok(None)
    }

    /// Whether the tool learns where it runs, or goes on by paths that are recorded as absolute.
    /// A run that never does so would be the same in any folder with the same files.
    fn reveals_folder(&self, call: &Call, path: &[u8]) -> bool {
        match call.action {
            Action::NameWorkingFolder { .. } | Action::ChangeFolder => true,
            Action::Open { .. } => !path.starts_with(b"/") && as_path(path).is_dir(),
            Action::ReadLink { .. } if holds(b"/proc", path) => {
                self.has_relative_program || file_name(path) != b"exe"
            }
            _ => false,
        }
    }

    /// The caller's input is read to its end, and each process gets the copy in its place.
    fn read_input(&self, files: &mut Files, thread: u32) -> Result<Reply, RecordError> {
        if !Streams::is_own_input(thread) && !has_drained_input(thread) {
            return Ok(Reply::Continue);
        }
        let limit = self.limits.compile_memory_bytes;
        let input = match HeldInput::get(limit) {
            Ok(input) => input,
            Err(ErrorKind::FileTooLarge) => return Err(LimitExceeded::Memory(limit).into()),
            Err(_) => return Ok(files.do_not_store(NotStored::Machine)),
        };
        files.reads.note_input(&input.content);
        if has_drained_input(thread) {
            return Ok(Reply::Input(input.share()?));
        }
        Ok(Reply::Continue)
    }

    /// A listing shows the tool's own outputs, and the kind of each thing in it.
    fn list(&self, files: &mut Files, folder: &[u8]) -> std::io::Result<()> {
        files.capture.write_all_real()?;
        if self.job.is_installed(folder) {
            return Ok(());
        }
        for entry in as_path(folder).read_dir().into_iter().flatten().flatten() {
            files.look(AccessKind::Link, as_bytes(&entry.path()));
        }
        Ok(())
    }

    /// The tool opens a path for writing for the first time.
    fn write(&mut self, files: &mut Files, path: &[u8], flags: OFlags, mode: Mode) {
        let replaces =
            flags.contains(OFlags::CREATE | OFlags::TRUNC) && !flags.contains(OFlags::EXCL);
        if !replaces && !is_absent(files, path) {
            files.do_not_store(NotStored::OwnOutput);
        } else if !flags.intersects(OFlags::TRUNC | OFlags::EXCL) {
            // Others may be writing it too, as they do a log or a lock.
            self.appended.push(path.into());
        } else if is_usual(mode) && self.job.leads_to(path) {
            files.capture.adopt(path);
        }
    }

    /// The folders that the tool has made and left, as outputs.
    pub fn folders(&self, capture: &mut Capture) -> Vec<OutputFile> {
        let is_kept = |path: &&BString| as_path(path).is_dir() && self.job.leads_to(path);
        let keep = |path: &BString| {
            capture.keep_folder(path);
            OutputFile { name: [path, &b"/"[..]].concat().into(), ..OutputFile::default() }
        };
        self.made_folders.iter().filter(is_kept).map(keep).collect()
    }

    /// Judges the finished run, whose real outputs are written.
    pub fn finish(&self, files: &mut Files, run: &mut Run, observations: &mut Vec<Observation>) {
        for file in &mut run.files {
            if self.has_private_file && is_private(&file.name) {
                file.output = PRIVATE_FILES;
            }
        }
        let read = observations
            .iter()
            .filter(|seen| seen.state.kind == FileKind::File && seen.state.digest.is_some());
        let read: Vec<_> = read.map(|seen| seen.query.path.clone()).collect();
        if read.iter().any(|path| files.capture.has_touched(path))
            || self.appended.iter().any(|path| as_path(path).exists())
        {
            files.reads.problem = Some(NotStored::OwnOutput);
        }
        // It may have gone on writing a file after it renamed it, or under another name.
        let is_as_captured = |file: &OutputFile| {
            file.name.ends_with(b"/")
                || std::fs::read(as_path(&file.name)).is_ok_and(|real| real == file.content)
        };
        if !run.files.iter().all(is_as_captured) {
            files.do_not_store(NotStored::Changed);
        }
        let is_own_script = |path: &[u8]| {
            is_script(path) || (path.ends_with(b".py") && !self.job.is_installed(path))
        };
        files.reads.mentions.clock |= self.has_python_asked_time
            && (self.job.args.iter().any(|arg| speaks_of_date(arg))
                || read.iter().any(|path| is_own_script(path) && file_speaks_of_date(path)));
        files.reads.mentions.clock |= shows_recent_time(run, self.started);
        // Nor does reading an open file's time take a call that we stop.
        for path in read.into_iter().filter(|path| !self.job.is_installed(path)) {
            let written = as_path(&path).metadata().and_then(|file| file.modified());
            if written.is_ok_and(|time| shows_time(run, seconds(time))) {
                let state = self.hasher.look(AccessKind::Attributes, &path, 0);
                let query = FileQuery { access: AccessKind::Attributes, path };
                observations.push(Observation { query, state });
            }
        }
    }
}

/// Also notes what is there.
fn is_absent(files: &mut Files, path: &[u8]) -> bool {
    matches!(files.look(AccessKind::Link, path), Reply::Fail(_))
}

fn is_private(path: &[u8]) -> bool {
    let is_owners = |mode| Mode::from_raw_mode(mode) == Mode::RUSR | Mode::WUSR;
    rustix::fs::lstat(path).is_ok_and(|file| is_owners(file.st_mode))
}
