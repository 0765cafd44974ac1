//! Starts a daemon, once, however many clients want one.

use crate::connection::connect;
use crate::program;
use anyhow::{Context, Result, anyhow, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use shadercache_settings::{Places, Settings};
use std::fs::{File, TryLockError};
use std::io::{ErrorKind, PipeReader, Read};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const DAEMON: &str = "shadercached";
/// For a daemon to open its store, whoever started it.
const START_TIME: Duration = Duration::from_secs(8);
/// For the last daemon to go. Draining can take long, and meanwhile compiles run uncached.
const END_TIME: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(2);

pub fn daemon(settings: &Settings) -> Result<UnixStream> {
    let places = settings.places();
    let turn = places.prepare().and_then(|()| File::open(&places.private));
    let turn = turn.with_context(|| format!("cannot use {}", places.dir.display()))?;
    let started = Instant::now();
    loop {
        // Where a folder cannot be locked, the daemon's own lock decides.
        let is_our_turn = !matches!(turn.try_lock(), Err(TryLockError::WouldBlock));
        match connect(&places) {
            Ok(socket) => return Ok(socket),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                bail!("the daemon takes no calls")
            }
            Err(_) if is_our_turn && !is_taken(&places) => return spawn(settings),
            Err(_) => {}
        }
        if started.elapsed() > if is_our_turn { END_TIME } else { START_TIME } {
            bail!("the daemon of {} is still starting or ending", places.dir.display());
        }
        std::thread::sleep(PAUSE);
    }
}

/// Whether some daemon has the folder, listening or not.
pub fn is_taken(places: &Places) -> bool {
    let lock = File::open(places.daemon_lock());
    lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub fn program() -> Result<PathBuf> {
    let beside = shadercache_platform::program::own_path().map(|own| own.with_file_name(DAEMON));
    let on_path = || program::find(DAEMON.as_ref()).map(|found| found.path);
    let path = beside.filter(|path| path.exists()).or_else(on_path);
    path.with_context(|| format!("{DAEMON} is neither beside this program nor on PATH"))
}

fn spawn(settings: &Settings) -> Result<UnixStream> {
    let (messages, theirs) = std::io::pipe()?;
    let mut child = Command::new(program()?)
        .arg("--dir")
        .arg(std::path::absolute(&settings.dir)?)
        .args([
            "--for-client".into(),
            settings.idle_time.as_millis().to_string(),
            settings.preferences.max_size.to_string(),
        ])
        .env_clear()
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(theirs.try_clone()?)
        .stderr(theirs)
        .spawn()
        .with_context(|| format!("cannot start {DAEMON}"))?;
    // A host that outlives the daemon is not to keep a zombie.
    let _ = std::thread::Builder::new().stack_size(64 << 10).spawn(move || child.wait());
    let message = read_until_closed(messages);
    connect(&settings.places()).map_err(|error| match String::from_utf8_lossy(&message).trim() {
        "" => anyhow!("{DAEMON} did not start: {error}"),
        message => anyhow!("{message}"),
    })
}

/// The pipe closes when the daemon listens, or has said why it cannot.
fn read_until_closed(mut pipe: PipeReader) -> Vec<u8> {
    let patience = Timespec { tv_sec: START_TIME.as_secs() as i64, tv_nsec: 0 };
    let (mut message, mut piece) = (Vec::new(), [0; 1024]);
    while poll(&mut [PollFd::new(&pipe, PollFlags::IN)], Some(&patience)) != Ok(0)
        && let Ok(length @ 1..) = pipe.read(&mut piece)
    {
        message.extend(&piece[..length]);
    }
    message
}
