//! The calls to a farm. One that fails or runs out of time takes the farm out of use.

use super::error::LinkError;
use super::state::{BACKGROUND_TIME, Link};
use bytes::Bytes;
use shadercache_key::Digest;
use shadercache_proto::{
    Candidates, FetchRequest, LookupRequest, Parcel, RemoteJob, RemoteReply, RemoteRequest,
    remote_reply, remote_request,
};
use std::time::{Duration, Instant};
use tokio::sync::mpsc;

use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

const RETRIES: u32 = 4;
/// An upload is given up if it is slower than this, in bytes a second.
const SLOWEST_UPLOAD: f64 = 20_000.0;
/// As is a fetch.
const SLOWEST_FETCH: f64 = 200_000.0;

/// A remote compile under way. Dropping it withdraws the job.
pub struct RemoteSession<'a> {
    link: &'a Link,
    requests: mpsc::UnboundedSender<RemoteRequest>,
    replies: Streaming<RemoteReply>,
    timeout: Duration,
}

impl Link {
    /// `None` if the farm is down, or is found to be.
    pub async fn lookup(&self, key: Digest, known: &[Digest]) -> Option<Candidates> {
        if self.health.is_down() {
            return None;
        }
        let lookup = LookupRequest {
            key: bytes(key),
            known: known.iter().copied().map(bytes).collect(),
            patience_millis: self.distance().allowance().as_millis() as u32,
        };
        let call = || async {
            let (mut client, request) = self.prepare(lookup.clone(), Some(key))?;
            Ok(client.lookup(request).await?)
        };
        // The first lookups travel beside the handshake, whose purges they must not overtake.
        let answer = self.within(self.call_time(), retrying(call));
        let (answer, ()) = tokio::join!(answer, self.health.settled());
        let found = answer.ok()?.into_inner();
        self.untold.note_answer(key, found.replica);
        Some(found)
    }

    /// The packed result. A large one may take long, as long as its pieces keep coming.
    pub async fn fetch(&self, key: Digest, id: Digest, limit: u64) -> Option<Bytes> {
        let call = || async {
            let fetch = FetchRequest { key: bytes(key), id: bytes(id) };
            let (mut client, request) = self.prepare(fetch, Some(key))?;
            Ok(client.fetch(request).await?)
        };
        let allowance = self.call_time();
        let mut pieces = self.within(allowance, retrying(call)).await.ok()?.into_inner();
        let (mut packed, began) = (Vec::new(), Instant::now());
        while packed.len() as u64 <= limit {
            let earned = allowance + Duration::from_secs_f64(packed.len() as f64 / SLOWEST_FETCH);
            let left = earned.saturating_sub(began.elapsed()).min(allowance);
            let piece = self.within(left, async { Ok(pieces.message().await?) }).await.ok()??;
            packed.extend_from_slice(&piece.data);
            if piece.last {
                return Some(packed.into());
            }
            // Empty pieces could go on for ever.
            (!piece.data.is_empty()).then_some(())?;
        }
        None
    }

    /// An error means that it is worth trying again.
    pub async fn upload(&self, key: Digest, parcel: Parcel) -> Result<(), LinkError> {
        let question = Parcel { entry: parcel.entry.clone(), packed: Bytes::new() };
        let sent = match self.send(key, question).await {
            Err(LinkError::Absent(_)) => {
                self.send(key, parcel).await.inspect(|()| self.count(|it| it.uploads += 1))
            }
            answer => answer,
        };
        let Err(error) = sent else { return Ok(()) };
        self.count(|status| status.errors += 1);
        if !error.is_final() {
            return Err(error);
        }
        tracing::warn!("the farm turned an upload down: {error}");
        self.note_not_uploaded(&error.to_string());
        Ok(())
    }

    async fn send(&self, key: Digest, parcel: Parcel) -> Result<(), LinkError> {
        let sending = Duration::from_secs_f64(parcel.packed.len() as f64 / SLOWEST_UPLOAD);
        let call = || async {
            let (mut client, request) = self.prepare(parcel.clone(), Some(key))?;
            client.upload(request).await?;
            Ok(())
        };
        self.in_background(sending, retrying(call)).await
    }

    /// Starts a remote compile. A caller that has no `alternative` waits longer for a slow farm.
    pub async fn compile(
        &self,
        route: Digest,
        mut job: RemoteJob,
        alternative: bool,
    ) -> Result<RemoteSession<'_>, LinkError> {
        let timeout = match alternative {
            true => self.distance().allowance(),
            false => self.health.timeout.max(BACKGROUND_TIME * 6),
        };
        job.patience_millis = timeout.as_millis() as u32;
        let call = || async {
            let (requests, outgoing) = mpsc::unbounded_channel();
            let turn = Some(remote_request::Turn::Job(job.clone()));
            drop(requests.send(RemoteRequest { turn }));
            let outgoing = UnboundedReceiverStream::new(outgoing);
            let (mut client, request) = self.prepare(outgoing, Some(route))?;
            Ok((requests, client.compile(request).await?.into_inner()))
        };
        let (requests, replies) = self.within(timeout, retrying(call)).await?;
        Ok(RemoteSession { link: self, requests, replies, timeout })
    }

    /// The engine stops waiting much sooner, but a late answer is still of use to it.
    fn call_time(&self) -> Duration {
        BACKGROUND_TIME.max(self.health.timeout)
    }

    async fn within<T>(
        &self,
        time: Duration,
        call: impl Future<Output = Result<T, LinkError>>,
    ) -> Result<T, LinkError> {
        let why = match tokio::time::timeout(time, call).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) if error.is_final() => return Err(error),
            Ok(Err(error)) => error,
            // No build is waiting for this call any more, so it does not count as a late one.
            Err(_) if self.distance().is_overdue() || self.health.is_down() => LinkError::Silent,
            Err(_) => self.give_up_waiting(),
        };
        self.fail(&why);
        Err(why)
    }

    pub(super) async fn in_background<T>(
        &self,
        extra: Duration,
        call: impl Future<Output = Result<T, LinkError>>,
    ) -> Result<T, LinkError> {
        let answer = tokio::time::timeout(self.call_time() + extra, call).await;
        answer.unwrap_or(Err(LinkError::Silent))
    }
}

impl RemoteSession<'_> {
    pub fn send(&self, turn: remote_request::Turn) {
        // If the farm has gone, the next reply says so.
        drop(self.requests.send(RemoteRequest { turn: Some(turn) }));
    }

    /// The next reply that is more than a heartbeat.
    pub async fn receive(&mut self) -> Result<remote_reply::Turn, LinkError> {
        loop {
            let reply =
                self.link.within(self.timeout, async { Ok(self.replies.message().await?) }).await?;
            match reply.and_then(|reply| reply.turn) {
                Some(remote_reply::Turn::Working(_)) => {}
                Some(turn) => return Ok(turn),
                None => return Err(LinkError::NoResult),
            }
        }
    }
}

/// Behind a balancer, another try reaches another replica than the one that has just died. The
/// balancer may also drop a connection with many calls on it, which should not all come back at once.
async fn retrying<T, F>(call: impl Fn() -> F) -> Result<T, LinkError>
where
    F: Future<Output = Result<T, LinkError>>,
{
    for retry in 0..RETRIES {
        match call().await {
            Err(error) if !error.is_final() && error != LinkError::Token => {}
            answer => return answer,
        }
        tokio::time::sleep(Duration::from_micros(fastrand::u64(..1000 << retry))).await;
    }
    call().await
}

fn bytes(digest: Digest) -> Bytes {
    Bytes::copy_from_slice(digest.as_ref())
}
