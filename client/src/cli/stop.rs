//! `shadercache stop`.

use super::farm;
use super::messages::complain;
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

/// Also waits for a daemon that is starting or ending, and kills one that does not answer.
pub async fn stop(places: &Places) -> Result<()> {
    let started = Instant::now();
    let mut process = None;
    loop {
        // Until its process is known, whichever daemon has the folder is the one to stop.
        if process.is_none()
            && let Some(connection) = Connection::to_running(places).await.ok().flatten()
        {
            process = connection.daemon_process();
            ask_to_stop(&connection, process.as_ref()).await?;
        }
        if !process.as_ref().map_or_else(|| is_taken(places), is_running) {
            return Ok(());
        }
        if started.elapsed() > PATIENCE {
            bail!("the daemon of {} does not end", places.dir.display());
        }
        // This also lets the connection close, which the daemon waits for.
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

async fn ask_to_stop(connection: &Connection, process: Option<&OwnedFd>) -> Result<()> {
    let flushed = farm::flush_over(connection, None).await;
    match (connection.admin().stop(Empty {}).await, flushed, process) {
        // A farm that is down must not fail the job that stops its daemon.
        (Ok(_), Err(error), _) => complain(format_args!("warning: {error}")),
        (Err(_), _, Some(process)) if connection.is_lost() => {
            pidfd_send_signal(process, Signal::KILL)?
        }
        _ => {}
    }
    Ok(())
}

fn is_running(process: &OwnedFd) -> bool {
    poll(&mut [PollFd::new(process, PollFlags::IN)], Some(&Timespec::default())) != Ok(1)
}
