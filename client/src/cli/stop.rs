//! `shadercache stop`.

use super::farm;
use super::messages::complain;
use crate::Connection;
use crate::start::{self, Cause, DEAD_SOCKET_TIMEOUT, is_taken};
use anyhow::{Result, bail};
use shadercache_platform::process_handle::ProcessHandle;
use shadercache_proto::Empty;
use shadercache_settings::Places;
use std::time::{Duration, Instant};

/// Longer than a daemon drains.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Also waits for a daemon that is starting or ending, and kills one that does not answer.
pub async fn stop(places: &Places) -> Result<()> {
    let started = Instant::now();
    let mut process = None;
    let mut last_alive = started;
    loop {
        // Until its process is known, whichever daemon has the folder is the one to stop.
        if process.is_none() {
            match start::connect_to_running(places)? {
                Some(socket) => {
                    if let Ok(connection) = Connection::over(socket, places).await {
                        process = connection.daemon_process();
                        ask_to_stop(&connection, process.as_ref()).await?;
                    }
                    last_alive = Instant::now();
                }
                None if !places.socket().exists() => last_alive = Instant::now(),
                None if last_alive.elapsed() > DEAD_SOCKET_TIMEOUT => {
                    bail!(Cause::OtherMachine.at(places))
                }
                None => {}
            }
        }
        if !process.as_ref().map_or_else(|| is_taken(places), ProcessHandle::is_running) {
            return Ok(());
        }
        if started.elapsed() > TIMEOUT {
            bail!("the daemon of {} does not end", places.dir.display());
        }
        // This also lets the connection close, which the daemon waits for.
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

async fn ask_to_stop(connection: &Connection, process: Option<&ProcessHandle>) -> Result<()> {
    let flushed = farm::flush_over(connection, None).await;
    match (connection.admin().stop(Empty {}).await, flushed, process) {
        // A farm that is down must not fail the job that stops its daemon.
        (Ok(_), Err(error), _) => complain(format_args!("warning: {error}")),
        (Err(_), _, Some(process)) if connection.is_lost() => process.kill()?,
        _ => {}
    }
    Ok(())
}
