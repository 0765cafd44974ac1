//! How long the daemon waits for a client, which may hold a core or a key that others need.

use super::grpc_connection::ClientPid;
use shadercache_model::RequestError;
use shadercache_platform::process::is_stopped;
use std::time::Duration;
use tokio::time::timeout;

/// For one message. Answering may mean hashing large files on a slow disk.
pub const ORDINARY: Duration = Duration::from_secs(30);
pub const HOLDING_A_CORE: Duration = Duration::from_secs(10);

/// Waits are counted in these, so they do not run out while the daemon itself is stopped.
const STEP: Duration = Duration::from_millis(250);
/// A client that is stopped, as by Ctrl-Z, compiles by itself when it goes on.
const STEPS_WHILE_STOPPED: u32 = 2;

#[derive(Clone, Copy, Default)]
pub struct Deadline {
    /// Known for a client on this machine.
    client_pid: Option<u32>,
}

impl Deadline {
    pub fn for_sender_of<T>(call: &tonic::Request<T>) -> Self {
        Self::for_client(call.extensions().get::<ClientPid>().and_then(|pid| pid.0))
    }

    pub fn for_client(client_pid: Option<u32>) -> Self {
        Self { client_pid }
    }

    pub async fn wait<T>(
        self,
        limit: Duration,
        event: impl Future<Output = T>,
    ) -> Result<T, RequestError> {
        let mut event = std::pin::pin!(event);
        let mut stopped_steps = 0;
        for _ in 0..limit.as_millis().div_ceil(STEP.as_millis()) {
            if let Ok(happened) = timeout(STEP, &mut event).await {
                return Ok(happened);
            }
            stopped_steps =
                if self.client_pid.is_some_and(is_stopped) { stopped_steps + 1 } else { 0 };
            if stopped_steps == STEPS_WHILE_STOPPED {
                return Err(RequestError::Timeout("the client is stopped".into()));
            }
        }
        Err(RequestError::Timeout(format!("the client stalled past the limit of {limit:?}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_silent_client_is_told_the_limit() {
        let silence = Deadline::default().wait(STEP, std::future::pending::<()>()).await;
        assert_eq!(silence.unwrap_err().to_string(), "the client stalled past the limit of 250ms");
    }
}
