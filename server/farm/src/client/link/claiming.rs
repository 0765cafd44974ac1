//! Tells the farm of a compile that is about to start, or waits for another machine's.
//!
//! A claim only saves work, so nothing that goes wrong with one takes the farm out of use. A replica
//! of an earlier release does not know the call.

use super::state::Link;
use bytes::Bytes;
use shadercache_engine::Claim;
use shadercache_model::{Digest, Role};
use shadercache_proto::{ClaimRequest, ClaimState};
use std::pin::pin;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use tokio::time::timeout;

/// However long the farm says that the other machine is at work.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// The farm ends a claim when its result arrives.
const UPLOAD_TIME: Duration = Duration::from_secs(5);

impl Link {
    pub async fn claim(&self, key: Digest, will_publish: bool) -> Option<Claim> {
        let room = self.claims.clone().try_acquire_owned().ok()?;
        if self.trouble().is_some() {
            return None;
        }
        let request = ClaimRequest {
            key: Bytes::from_owner(key),
            will_upload: will_publish && self.handshake().may(Role::Write),
            patience_millis: self.distance().allowance().as_millis() as u32,
        };
        let (mut client, request) = self.prepare(request, Some(key)).ok()?;
        let mut replies =
            self.distance().wait(pin!(client.claim(request))).await?.ok()?.into_inner();
        let began = Instant::now();
        loop {
            let reply = self.distance().wait(pin!(replies.message())).await?;
            match reply.ok()??.state() {
                ClaimState::Taken if began.elapsed() < LONGEST_WAIT => {}
                ClaimState::Taken => return None,
                ClaimState::Ended => return Some(Claim::Ended),
                ClaimState::Granted => break,
            }
        }
        let (published, outcome) = oneshot::channel();
        tokio::spawn(async move {
            let _room = room;
            if outcome.await.is_ok() {
                drop(timeout(UPLOAD_TIME, replies.message()).await);
            }
        });
        Some(Claim::Granted(published))
    }
}
