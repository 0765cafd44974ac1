//! Single flight between workstations: who is compiling which key at the moment.

use parking_lot::Mutex;
use shadercache_engine::CancellationToken;
use shadercache_model::Digest;
use shadercache_proto::{ClaimReply, ClaimState};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

/// A holder may have been put to sleep.
const CLAIM_TIME: Duration = Duration::from_secs(60);
/// A machine whose lookup came just before the result is told to look again.
const AFTERMATH: Duration = Duration::from_secs(1);

pub type ClaimReplies = ReceiverStream<Result<ClaimReply, Status>>;

/// By the key within its namespace. A token is cancelled when the claim has ended.
#[derive(Default)]
pub struct Claims(Arc<Mutex<HashMap<Digest, CancellationToken>>>);

impl Claims {
    /// A caller that `may_hold` gets a free key, for as long as it keeps the stream open. One that
    /// has to wait hears so every `interval`, which tells it a long compile from a farm that hangs.
    pub fn open(&self, key: Digest, may_hold: bool, interval: Duration) -> ClaimReplies {
        let (replies, stream) = mpsc::channel(1);
        let reply = |state: ClaimState| Ok(ClaimReply { state: state.into() });
        match self.0.lock().entry(key) {
            Entry::Occupied(claim) => {
                let ended = claim.get().clone();
                tokio::spawn(async move {
                    while !ended.is_cancelled() {
                        if replies.send(reply(ClaimState::Taken)).await.is_err() {
                            return;
                        }
                        drop(timeout(interval, ended.cancelled()).await);
                    }
                    drop(replies.send(reply(ClaimState::Ended)).await);
                });
            }
            Entry::Vacant(free) if may_hold => {
                let ended = free.insert(CancellationToken::new()).clone();
                let claims = self.0.clone();
                drop(replies.try_send(reply(ClaimState::Granted)));
                tokio::spawn(async move {
                    drop(timeout(CLAIM_TIME, ended.run_until_cancelled(replies.closed())).await);
                    drop(replies);
                    if ended.is_cancelled() {
                        sleep(AFTERMATH).await;
                    }
                    claims.lock().remove(&key);
                    ended.cancel();
                });
            }
            Entry::Vacant(_) => {}
        }
        stream.into()
    }

    /// Hears that a result for the key has arrived.
    pub fn fulfil(&self, key: Digest) {
        if let Some(ended) = self.0.lock().get(&key) {
            ended.cancel();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ClaimState::{Ended, Granted, Taken};
    use tokio::time::Instant;
    use tokio_stream::StreamExt;

    fn open(claims: &Claims, may_hold: bool) -> ClaimReplies {
        claims.open(Digest::default(), may_hold, CLAIM_TIME * 2)
    }

    async fn next(replies: &mut ClaimReplies) -> Option<ClaimState> {
        Some(replies.next().await?.unwrap().state())
    }

    #[tokio::test(start_paused = true)]
    async fn a_claim_ends_with_its_result_its_holder_or_its_time() {
        for (ending, time) in [("result", 0), ("holder", 0), ("time", CLAIM_TIME.as_secs())] {
            let (claims, began) = (Claims::default(), Instant::now());
            assert_eq!(next(&mut open(&claims, false)).await, None);
            let (mut holder, mut waiter) = (open(&claims, true), open(&claims, false));
            assert_eq!(
                [next(&mut holder).await, next(&mut waiter).await],
                [Granted, Taken].map(Some)
            );
            match ending {
                "result" => claims.fulfil(Digest::default()),
                "holder" => holder.close(),
                _ => {}
            }
            assert_eq!((next(&mut waiter).await, began.elapsed().as_secs()), (Some(Ended), time));
            let late = if ending == "result" { Ended } else { Granted };
            assert_eq!(next(&mut open(&claims, true)).await, Some(late));
        }
    }
}
