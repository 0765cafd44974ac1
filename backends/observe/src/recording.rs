//! What a recorded run yields, and why one may have to be broken off.

use bstr::ByteSlice;
use shadercache_engine::RecordError;
use shadercache_model::{LimitExceeded, NotStored, Observation, Run, holds};
use shadercache_platform::as_path;
use shadercache_platform::inputs::TIME_ZONES;
use shadercache_platform::interruption::{self, Deferral};
use shadercache_platform::stamp::{FileType, Stamp};
use shadercache_platform::streams::Layout;
use std::io;
use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) struct Recording {
    /// The outputs are in their places already. Standard output and error are not printed yet.
    pub run: Run,
    /// The signal of which the program died.
    pub signal: Option<i32>,
    pub observations: Vec<Observation>,
    pub mentions_paths: bool,
    pub problem: Option<NotStored>,
    /// How many programs were started.
    pub programs: usize,
}

/// Why a program cannot go on as it would without a recorder. It is ended, and has to run bare.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error("a signal broke off a system call of the compiler")]
    Signal,
    #[error("the compiler runs a setuid program")]
    Privileges,
    #[error("the compiler reads its standard input")]
    Input,
    #[error("the compiler reads a pipe or a device")]
    Pipe,
    #[error("the compiler uses a descriptor that a fork server lacks")]
    Descriptor,
    #[error("the compiler sets the mode or times of an open output")]
    Attributes,
    #[error("the compiler installs a seccomp listener")]
    Listener,
    #[error("the compiler prints more than `ulimit -f` lets us hold")]
    FileSize,
    #[error("the compiler waits for longer than the time limit")]
    Asleep,
    #[error("the portable recorder cannot stand in for a terminal")]
    Terminal,
}

impl From<Obstacle> for io::Error {
    /// The kind is `Interrupted` if another try may well succeed.
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Signal => Self::new(io::ErrorKind::Interrupted, obstacle),
            _ => Self::new(io::ErrorKind::Unsupported, obstacle),
        }
    }
}

impl From<Obstacle> for RecordError {
    fn from(obstacle: Obstacle) -> Self {
        Self::System(obstacle.into())
    }
}

/// For a recorder that gives the compiler pipes.
pub(crate) fn refuse_terminal(layout: Layout) -> Result<(), Obstacle> {
    if layout.columns == [None; 2] { Ok(()) } else { Err(Obstacle::Terminal) }
}

/// A compile may be run again, as after a first part or for its colours, and only the first run
/// would get what is in a pipe.
pub(crate) fn refuse_pipe(path: &[u8]) -> Result<(), Obstacle> {
    let is_pipe = Stamp::of(path).is_ok_and(|stamp| stamp.kind == FileType::Other);
    if is_pipe { Err(Obstacle::Pipe) } else { Ok(()) }
}

pub(crate) fn is_time_zone(path: &[u8]) -> bool {
    TIME_ZONES.iter().any(|zones| holds(zones.as_bytes(), path))
}

/// Whether a script's text names one of the usual ways to the date.
pub(crate) fn speaks_of_date(text: &[u8]) -> bool {
    text.split(|byte| !byte.is_ascii_alphabetic()).any(|word| {
        matches!(word, b"date" | b"datetime" | b"strftime" | b"localtime" | b"ctime" | b"asctime")
    })
}

pub(crate) fn file_speaks_of_date(path: &[u8]) -> bool {
    speaks_of_date(&std::fs::read(as_path(path)).unwrap_or_default())
}

/// A compiler that only waits may yet finish. Run bare, it holds none of the daemon's cores meanwhile.
pub(crate) fn spare_sleeper(error: RecordError) -> RecordError {
    match error {
        RecordError::Limit(LimitExceeded::Asleep(_)) => Obstacle::Asleep.into(),
        error => error,
    }
}

/// A batch would otherwise never be without a deferral.
pub(crate) fn defer() -> Result<Deferral, RecordError> {
    if interruption::is_pending() { Err(RecordError::Interrupted) } else { Ok(Deferral::begin()) }
}

pub(crate) fn seconds(time: SystemTime) -> u32 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs() as u32)
}

/// Whether the result holds these seconds since 1970, as digits or as a binary number.
pub(crate) fn shows_time(run: &Run, time: u32) -> bool {
    let digits = time.to_string();
    let spellings = [digits.as_bytes(), &time.to_le_bytes(), &time.to_be_bytes()];
    let mut texts = run.files.iter().map(|file| &file.content).chain([&run.stdout, &run.stderr]);
    texts.any(|text| spellings.iter().any(|spelling| text.contains_str(spelling)))
}

/// Reading the clock takes no call that a recorder sees, so the result is searched.
pub(crate) fn shows_recent_time(run: &Run, since: SystemTime) -> bool {
    (seconds(since).saturating_sub(1)..=seconds(SystemTime::now()))
        .any(|time| shows_time(run, time))
}
