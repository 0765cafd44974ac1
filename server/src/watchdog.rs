//! Ends a daemon that is wedged, so that the next client or the service manager starts a sound one.

use shadercache_store::Store;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use tokio::runtime::Handle;

const INTERVAL: Duration = Duration::from_secs(20);
/// Counted and not timed, so that being stopped or suspended is not taken for it.
const MISSED_CHECKS: usize = 6;

/// Completes if the runtime, its blocking threads and the store's locks all work.
pub async fn check(store: Arc<Store>) {
    let _ = tokio::task::spawn_blocking(move || store.await_writers()).await;
}

pub fn watch(store: &Arc<Store>, runtime: Handle) {
    let store = Arc::downgrade(store);
    let watch = move || {
        loop {
            std::thread::sleep(INTERVAL);
            let Some(store) = store.upgrade() else { return };
            let (done, checked) = mpsc::channel::<()>();
            runtime.spawn(async move {
                check(store).await;
                drop(done);
            });
            let is_missed =
                |_| checked.recv_timeout(INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout);
            if (0..MISSED_CHECKS).all(is_missed) {
                tracing::error!("the daemon is wedged, and ends");
                std::process::exit(1);
            }
        }
    };
    if let Err(error) = std::thread::Builder::new().name("watchdog".into()).spawn(watch) {
        tracing::warn!(%error, "cannot start the watchdog");
    }
}
