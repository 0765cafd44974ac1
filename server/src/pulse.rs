//! Ends a daemon that is wedged, so that the next client or the service manager starts a sound one.

use crate::daemon::Daemon;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use tokio::runtime::Handle;

const INTERVAL: Duration = Duration::from_secs(20);
/// Counted and not timed, so that being stopped or suspended is not taken for it.
const MISSED_BEATS: usize = 6;

/// Completes if the runtime, its blocking threads and the store's locks all work.
pub async fn beat(daemon: &Arc<Daemon>) {
    let daemon = daemon.clone();
    let _ = tokio::task::spawn_blocking(move || daemon.cache.store.await_writers()).await;
}

pub fn watch(daemon: &Arc<Daemon>, runtime: Handle) {
    let daemon = Arc::downgrade(daemon);
    let watch = move || {
        loop {
            std::thread::sleep(INTERVAL);
            let Some(daemon) = daemon.upgrade() else { return };
            let (done, beaten) = mpsc::channel::<()>();
            runtime.spawn(async move {
                beat(&daemon).await;
                drop(done);
            });
            let is_missed =
                |_| beaten.recv_timeout(INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout);
            if (0..MISSED_BEATS).all(is_missed) {
                tracing::error!("the daemon is wedged, and ends");
                std::process::exit(1);
            }
        }
    };
    if let Err(error) = std::thread::Builder::new().name("pulse".into()).spawn(watch) {
        tracing::warn!(%error, "cannot watch the daemon's pulse");
    }
}
