//! Reaches the daemon of a cache folder, and starts it once, however many clients want one.

use crate::{once, program};
use shadercache_platform::daemonize;
use shadercache_platform::held_folder::LockedFolder;
use shadercache_platform::local_socket::{ConnectError, Stream};
use shadercache_platform::program::{file_of, own_path};
use shadercache_settings::{FolderError, Places, Settings};
use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

const DAEMON: &str = "shadercached";
/// For a daemon to open its store, whoever started it.
const START_TIMEOUT: Duration = Duration::from_secs(8);
/// For the last daemon to go. Draining can take long, and meanwhile compiles run uncached.
const END_TIMEOUT: Duration = Duration::from_secs(2);
/// A daemon on this machine has the instance lock and a dead socket only for a moment.
pub const DEAD_SOCKET_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_STARTS: usize = 3;
const PAUSE: Duration = Duration::from_millis(2);

/// Its text is one line, with the remedy.
#[derive(Debug, thiserror::Error)]
#[error("the cache in {} cannot be used: {cause}. {}", dir.display(), cause.remedy())]
pub struct Unusable {
    dir: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error(transparent)]
    Socket(#[from] ConnectError),
    #[error("a daemon on another machine has it")]
    OtherMachine,
    #[error("its daemon is still starting or ending")]
    Busy,
    #[error("{DAEMON} is neither beside this program nor on PATH")]
    NoProgram,
    #[error("cannot start {DAEMON}: {0}")]
    NotStarted(io::Error),
    #[error("{DAEMON} is killed when it starts")]
    Killed,
    #[error("its daemon does not run")]
    Ended,
    /// What the daemon said before it ended.
    #[error("{0}")]
    Refused(String),
}

impl Cause {
    pub fn at(self, places: &Places) -> Unusable {
        Unusable { dir: places.dir.clone(), cause: self }
    }

    fn remedy(&self) -> &'static str {
        match self {
            Self::Folder(FolderError::OtherUser(_)) | Self::Socket(ConnectError::OtherUser) => {
                "Set SHADERCACHE_DIR to a folder of your own"
            }
            Self::OtherMachine => "Set SHADERCACHE_DIR to a folder on a local disk",
            Self::Busy | Self::Socket(ConnectError::Full) => "Run `shadercache stop` if that lasts",
            Self::Ended => "Run `shadercache doctor` to start it",
            Self::NoProgram => "Install both programs in one folder",
            Self::NotStarted(_) | Self::Killed => {
                "Run `shadercache doctor` before the build, to start it"
            }
            Self::Folder(_) | Self::Socket(_) | Self::Refused(_) => {
                "Mend that, or set SHADERCACHE_DIR to another folder"
            }
        }
    }
}

/// The right to start the next daemon.
pub struct StartLock(LockedFolder);

impl StartLock {
    /// A client takes it before it has a daemon make way. A client of the kind that started that
    /// daemon could otherwise start the next one too.
    pub fn reserve(places: &Places) -> Option<Self> {
        LockedFolder::open(&places.private).ok().map(Self).inspect(|lock| _ = lock.is_ours())
    }

    /// Where a folder cannot be locked, the daemon's instance lock decides.
    fn is_ours(&self) -> bool {
        self.0.try_lock()
    }
}

/// Starts the daemon if none runs. `reserved` is given if the last one has just made way.
pub fn connect(settings: &Settings, reserved: Option<StartLock>) -> Result<Stream, Unusable> {
    let places = settings.places();
    Stream::connect(&places.socket())
        .or_else(|_| start(settings, &places, reserved))
        .map_err(|cause| cause.at(&places))
}

/// `None` if no daemon listens.
pub fn connect_to_running(places: &Places) -> Result<Option<Stream>, Unusable> {
    match Stream::connect(&places.socket()) {
        Ok(socket) => Ok(Some(socket)),
        Err(ConnectError::Absent | ConnectError::Refused) => Ok(None),
        Err(error) => {
            Err(places.check_owner().map_or_else(Cause::from, |()| error.into()).at(places))
        }
    }
}

fn start(
    settings: &Settings,
    places: &Places,
    reserved: Option<StartLock>,
) -> Result<Stream, Cause> {
    places.prepare()?;
    let is_replacing = reserved.is_some();
    let lock = match reserved {
        Some(lock) => lock,
        None => StartLock(LockedFolder::open(&places.private).map_err(FolderError::System)?),
    };
    let mut started = Instant::now();
    let mut starts = 0;
    let mut dead_since = None;
    loop {
        let may_start = lock.is_ours();
        match Stream::connect(&places.socket()) {
            Ok(socket) => return Ok(socket),
            Err(ConnectError::Absent | ConnectError::Refused) if may_start && !is_taken(places) => {
                // One that ended without a word was killed, and the next may fare better.
                if starts == MAX_STARTS {
                    return Err(Cause::Killed);
                }
                starts += 1;
                spawn(settings, places)?;
                started = Instant::now();
                continue;
            }
            Err(ConnectError::Refused) if is_taken(places) => {
                let is_known = once::was_told(&Cause::OtherMachine.at(places).to_string());
                let dead_since = dead_since.get_or_insert_with(Instant::now);
                if is_known || dead_since.elapsed() > DEAD_SOCKET_TIMEOUT {
                    return Err(Cause::OtherMachine);
                }
            }
            Err(ConnectError::Absent | ConnectError::Refused) => dead_since = None,
            Err(error) => return Err(error.into()),
        }
        if may_start && !is_replacing {
            // The note spares the next clients the wait.
            if started.elapsed() > END_TIMEOUT || places.unresponsive_note().exists() {
                let _ = std::fs::write(places.unresponsive_note(), "");
                return Err(Cause::Busy);
            }
        } else if started.elapsed() > START_TIMEOUT {
            return Err(Cause::Busy);
        }
        std::thread::sleep(PAUSE);
    }
}

/// Whether some daemon has the instance lock, listening or not.
pub fn is_taken(places: &Places) -> bool {
    let lock = File::open(places.instance_lock());
    lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub fn program() -> Result<PathBuf, Cause> {
    let beside = own_path().map(|own| file_of(&own.with_file_name(DAEMON)));
    let on_path = || program::find(DAEMON.as_ref()).map(|found| found.path);
    let path = beside.filter(|path| path.exists()).or_else(on_path).ok_or(Cause::NoProgram)?;
    std::path::absolute(path).map_err(Cause::NotStarted)
}

/// Fails with what the daemon said, unless another one has come up in its place.
fn spawn(settings: &Settings, places: &Places) -> Result<(), Cause> {
    let _ = std::fs::remove_file(places.unresponsive_note());
    let mut command = Command::new(settings.daemon.clone().map_or_else(program, Ok)?);
    command.arg("--dir").arg(std::path::absolute(&places.dir).map_err(FolderError::System)?);
    command.arg("--for-client").arg(settings.idle_time.as_millis().to_string());
    command.arg(settings.preferences.max_size.to_string());
    command.args([settings.jobs.unwrap_or(0).to_string(), settings.worker_memory.to_string()]);
    if let Some(private) = &settings.private {
        command.arg("--private").arg(private);
    }
    command.arg("--log-level").arg(settings.log_level.to_string());
    let printed = daemonize::start(command, START_TIMEOUT).map_err(Cause::NotStarted)?;
    match String::from_utf8_lossy(&printed).trim().lines().next() {
        Some(line) if Stream::connect(&places.socket()).is_err() => {
            Err(Cause::Refused(line.trim_start_matches("shadercached: ").into()))
        }
        _ => Ok(()),
    }
}
