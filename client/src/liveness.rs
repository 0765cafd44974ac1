//! Notices a daemon that is stopped or wedged, so that no call waits for it for ever.

use shadercache_platform::local_socket::Stream;
use shadercache_platform::process::is_stopped;
use shadercache_proto::Empty;
use shadercache_proto::admin_client::AdminClient;
use shadercache_settings::Places;
use std::path::PathBuf;
use std::time::Duration;
use tokio::time::{sleep, timeout};
use tonic::transport::Channel;

/// Waits are counted in these and not timed, so they do not run out while this process is stopped,
/// starved or busy with a compile of its own. A hit is over before the first.
pub const STEP: Duration = Duration::from_millis(50);
const STEPS_BETWEEN_PINGS: u32 = 20;
const STEPS_FOR_AN_ANSWER: u32 = 80;
/// For a daemon that is stopped, or that another client has given up on.
const STEPS_FOR_A_SUSPECT: u32 = 2;

/// What speaks against a daemon, beside its silence.
pub struct Suspicion {
    /// Absent if the daemon is in another namespace of processes.
    daemon_pid: Option<u32>,
    /// Spares the next clients the wait. A daemon that works deletes it.
    note: PathBuf,
}

impl Suspicion {
    pub fn of_peer(socket: &Stream, places: &Places) -> Self {
        Self { daemon_pid: socket.daemon_pid, note: places.unresponsive_note() }
    }

    pub fn silence(&self) -> Silence<'_> {
        Silence { suspicion: self, steps: 0, suspect_steps: 0 }
    }

    fn is_stopped(&self) -> bool {
        self.daemon_pid.is_some_and(is_stopped)
    }

    fn is_suspect(&self) -> bool {
        self.is_stopped() || self.note.exists()
    }
}

/// One wait for an answer that a working daemon gives at once.
pub struct Silence<'a> {
    suspicion: &'a Suspicion,
    steps: u32,
    suspect_steps: u32,
}

impl Silence<'_> {
    /// Call it after each silent [`STEP`].
    pub fn is_too_long(&mut self) -> bool {
        self.steps += 1;
        self.suspect_steps = if self.suspicion.is_suspect() { self.suspect_steps + 1 } else { 0 };
        if self.steps == STEPS_FOR_AN_ANSWER {
            let _ = std::fs::write(&self.suspicion.note, "");
        }
        self.steps >= STEPS_FOR_AN_ANSWER || self.suspect_steps >= STEPS_FOR_A_SUSPECT
    }
}

/// Pings the daemon of a gRPC connection.
pub struct Watch {
    pub channel: Channel,
    pub suspicion: Suspicion,
}

impl Watch {
    /// Completes only if the daemon has stopped answering.
    pub async fn until_lost(self) {
        sleep(STEP).await;
        if !self.suspicion.is_suspect() {
            sleep(STEP * STEPS_BETWEEN_PINGS).await;
        }
        while self.answers().await {
            sleep(STEP * STEPS_BETWEEN_PINGS).await;
        }
    }

    async fn answers(&self) -> bool {
        let mut admin = AdminClient::new(self.channel.clone());
        let mut ping = std::pin::pin!(admin.ping(Empty {}));
        let mut silence = self.suspicion.silence();
        loop {
            match timeout(STEP, &mut ping).await {
                Ok(Ok(_)) => return true,
                // A daemon that is draining takes no new calls.
                Ok(Err(_)) => return !self.suspicion.is_stopped(),
                Err(_) if silence.is_too_long() => return false,
                Err(_) => {}
            }
        }
    }
}
