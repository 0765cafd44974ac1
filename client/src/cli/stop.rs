//! `shadercache stop`.

use super::{complain, farm};
use crate::Connection;
use crate::start::is_taken;
use anyhow::{Result, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, pidfd_send_signal};
use shadercache_proto::Empty;
use shadercache_settings::Places;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

/// Longer than a daemon drains.
const PATIENCE: Duration = Duration::from_secs(120);

/// Also waits for a daemon that is ending already, and kills one that does not answer.
pub async fn stop(places: &Places) -> Result<()> {
    let connection = Connection::to_running(places).await?;
    let process = connection.as_ref().and_then(Connection::daemon_process);
    // A farm that is down must not fail the job that stops its daemon.
    if let Some(connection) = &connection
        && let Err(error) = farm::flush_over(connection).await
        && !connection.is_lost()
    {
        complain(format_args!("warning: {error}"));
    }
    if let Some(connection) = connection
        && connection.admin().stop(Empty {}).await.is_err()
        && let Some(process) = process.as_ref().filter(|_| connection.is_lost())
    {
        pidfd_send_signal(process, Signal::KILL)?;
    }
    let started = Instant::now();
    while process.as_ref().map_or_else(|| is_taken(places), is_running) {
        if started.elapsed() > PATIENCE {
            bail!("the daemon of {} does not end", places.dir.display());
        }
        // This also lets the connection close, which the daemon waits for.
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    Ok(())
}

fn is_running(process: &OwnedFd) -> bool {
    poll(&mut [PollFd::new(process, PollFlags::IN)], Some(&Timespec::default())) != Ok(1)
}
