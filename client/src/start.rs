//! Starts a daemon, once, however many clients want one.

use crate::connection::connect;
use crate::program;
use anyhow::{Context, Result, anyhow};
use shadercache_settings::Settings;
use std::fs::File;
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

const DAEMON: &str = "shadercached";

pub fn daemon(settings: &Settings) -> Result<UnixStream> {
    let places = settings.places();
    let turn = places.prepare().and_then(|()| File::open(&places.private));
    let turn = turn.with_context(|| format!("cannot use {}", places.dir.display()))?;
    turn.lock()?;
    if let Ok(socket) = connect(&places) {
        return Ok(socket);
    }
    let beside = std::env::current_exe()?.with_file_name(DAEMON);
    let path = Some(beside)
        .filter(|path| path.exists())
        .or_else(|| program::find(DAEMON.as_ref()).map(|found| found.path));
    let path =
        path.with_context(|| format!("{DAEMON} is neither beside this program nor on PATH"))?;
    let (mut messages, theirs) = std::io::pipe()?;
    Command::new(path)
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
    // The pipe closes when the daemon listens, or has said why it cannot.
    let mut message = String::new();
    messages.read_to_string(&mut message)?;
    connect(&places).map_err(|error| match message.trim() {
        "" => anyhow!("{DAEMON} did not start: {error}"),
        message => anyhow!("{message}"),
    })
}
