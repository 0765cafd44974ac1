//! Starts and ends the one daemon of a cache folder.

use crate::daemon::Daemon;
use crate::{Options, inheritance, logging, services};
use anyhow::{Context, Result, bail};
use rustix::fs::Mode;
use rustix::process::Resource;
use shadercache_settings::{Places, Settings};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::signal::unix::{SignalKind, signal};

const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);

/// Returns when the daemon has ended.
pub fn run(options: Options) -> Result<()> {
    if options.for_client.is_some() {
        inheritance::shed();
    }
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
    inheritance::raise_limit(Resource::Nofile);
    let settings = settings(&options)?;
    let places = settings.places();
    places.prepare().with_context(|| format!("cannot use {}", places.dir.display()))?;
    let _lock = take_lock(&places)?;
    match options.for_client {
        Some(_) => logging::to_file(&places),
        None => logging::to_standard_error(),
    }
    for name in &settings.unknown_variables {
        tracing::warn!("{name} is not a setting");
    }
    let daemon = Arc::new(Daemon::open(&settings)?);
    let listener = listen(&places)
        .with_context(|| format!("cannot listen on {}", places.socket().display()))?;
    if options.for_client.is_some() {
        let nowhere = File::options().write(true).open("/dev/null")?;
        rustix::stdio::dup2_stdout(&nowhere)?;
        rustix::stdio::dup2_stderr(&nowhere)?;
    }
    tracing::info!(socket = ?places.socket(), "listening");
    let idle_time = options.for_client.map(|_| settings.idle_time);
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let end = upkeep(&daemon, &places, idle_time)?;
        services::serve_locally(daemon.clone(), listener, end).await
    });
    drop(runtime);
    daemon.save();
    served
}

fn settings(options: &Options) -> Result<Settings> {
    let mut settings = match options.for_client.as_deref() {
        Some(&[idle_millis, max_size]) => {
            let mut settings = Settings::in_folder(Default::default());
            settings.idle_time = Duration::from_millis(idle_millis);
            settings.preferences.max_size = max_size;
            settings
        }
        _ => Settings::load()?,
    };
    settings.dir = std::path::absolute(options.dir.as_ref().unwrap_or(&settings.dir))?;
    Ok(settings)
}

/// Waits a little for a daemon that no longer listens but has not ended yet.
fn take_lock(places: &Places) -> Result<File> {
    const PATIENCE: Duration = Duration::from_secs(3);
    let path = places.daemon_lock();
    let lock = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    let started = Instant::now();
    while lock.try_lock().is_err() {
        if places.at_socket(|socket| UnixStream::connect(socket)).is_ok()
            || started.elapsed() > PATIENCE
        {
            bail!("another daemon is using {}", places.dir.display());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(lock)
}

fn listen(places: &Places) -> std::io::Result<UnixListener> {
    // With the lock held, any socket there is stale.
    let _ = fs::remove_file(places.socket());
    places.at_socket(|socket| UnixListener::bind(socket))
}

/// Does the periodic chores, and completes when the daemon should end.
fn upkeep(
    daemon: &Daemon,
    places: &Places,
    idle_time: Option<Duration>,
) -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let socket_inode = || fs::metadata(places.socket()).map(|socket| socket.ino()).ok();
    let our_socket = socket_inode();
    Ok(async move {
        let reason = loop {
            tokio::select! {
                _ = terminate.recv() => break "SIGTERM",
                _ = interrupt.recv() => break "SIGINT",
                () = daemon.stop.notified() => break "asked to stop",
                () = tokio::time::sleep(UPKEEP_INTERVAL) => {}
            }
            if socket_inode() != our_socket {
                break "its socket was removed";
            }
            if idle_time.is_some_and(|time| daemon.activity.idle_for() > time) {
                break "idle";
            }
            daemon.runner.retire_idle_workers();
            daemon.statistics.save();
        };
        tracing::info!(reason, "ending");
        if socket_inode() == our_socket {
            let _ = fs::remove_file(places.socket());
        }
    })
}
