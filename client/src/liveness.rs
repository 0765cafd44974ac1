//! Notices a daemon that is stopped or wedged, so that no call waits for it for ever.

use shadercache_observe::process::is_stopped;
use shadercache_proto::Empty;
use shadercache_proto::admin_client::AdminClient;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::time::{sleep, timeout};
use tonic::transport::Channel;

/// Waits are counted in these and not timed, so they do not run out while this process is stopped,
/// starved or busy with a compile of its own. A hit is over before the first.
const STEP: Duration = Duration::from_millis(50);
const STEPS_BETWEEN_PINGS: u32 = 20;
const STEPS_FOR_AN_ANSWER: u32 = 80;
/// For a daemon that is stopped, or that another client has given up on.
const STEPS_FOR_A_SUSPECT: u32 = 2;

pub struct Watch {
    pub channel: Channel,
    pub daemon_pid: Option<u32>,
    /// Spares the next clients the wait. A daemon that works deletes it.
    pub note: PathBuf,
}

impl Watch {
    /// Completes only if the daemon has stopped answering.
    pub async fn until_lost(self) {
        sleep(STEP).await;
        if !self.is_suspect() {
            sleep(STEP * STEPS_BETWEEN_PINGS).await;
        }
        while self.answers().await {
            sleep(STEP * STEPS_BETWEEN_PINGS).await;
        }
    }

    fn is_suspect(&self) -> bool {
        self.daemon_pid.is_some_and(is_stopped) || Path::exists(&self.note)
    }

    async fn answers(&self) -> bool {
        let mut admin = AdminClient::new(self.channel.clone());
        let mut ping = std::pin::pin!(admin.ping(Empty {}));
        let mut suspect_steps = 0;
        for _ in 0..STEPS_FOR_AN_ANSWER {
            match timeout(STEP, &mut ping).await {
                Ok(Ok(_)) => return true,
                // A daemon that is draining takes no new calls.
                Ok(Err(_)) => return !self.daemon_pid.is_some_and(is_stopped),
                Err(_) => suspect_steps = if self.is_suspect() { suspect_steps + 1 } else { 0 },
            }
            if suspect_steps == STEPS_FOR_A_SUSPECT {
                return false;
            }
        }
        let _ = std::fs::write(&self.note, "");
        false
    }
}
