//! The calls to a farm. Those that a build waits for end as soon as the link's patience does.

use super::{BACKGROUND_TIME, Link, describe};
use bytes::Bytes;
use shadercache_key::Digest;
use shadercache_proto::{
    Candidates, FetchRequest, LookupRequest, Parcel, PurgeRule, RemoteJob, RemoteReply,
    RemoteRequest, remote_reply, remote_request,
};
use std::time::{Duration, Instant};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Status, Streaming};

/// An upload is given up if it is slower than this, in bytes a second.
const SLOWEST_UPLOAD: f64 = 20_000.0;
/// As is a fetch, for which a build waits.
const SLOWEST_FETCH: f64 = 200_000.0;

/// A remote compile under way. Dropping it withdraws the job.
pub struct Conversation<'a> {
    link: &'a Link,
    requests: mpsc::UnboundedSender<RemoteRequest>,
    replies: Streaming<RemoteReply>,
    patience: Duration,
}

impl Link {
    /// `None` if the farm is down, or is found to be.
    pub async fn lookup(&self, key: Digest, known: &[Digest]) -> Option<Candidates> {
        self.ready().await.then_some(())?;
        let (began, allowance) = (Instant::now(), self.health.allowance());
        let lookup = LookupRequest {
            key: bytes(key),
            known: known.iter().copied().map(bytes).collect(),
            patience_millis: allowance.as_millis() as u32,
        };
        let call = || async {
            let (mut client, request) = self.prepare(lookup.clone(), Some(key))?;
            client.lookup(request).await
        };
        let candidates = self.within(allowance, twice(call)).await.ok()?.into_inner();
        self.health.note_answer(began.elapsed(), !candidates.parcels.is_empty());
        Some(candidates)
    }

    /// The packed result. A large one may take long, as long as its pieces keep coming.
    pub async fn fetch(&self, key: Digest, id: Digest, limit: u64) -> Option<Bytes> {
        let call = || async {
            let fetch = FetchRequest { key: bytes(key), id: bytes(id) };
            let (mut client, request) = self.prepare(fetch, Some(key))?;
            client.fetch(request).await
        };
        let allowance = self.health.allowance();
        let mut pieces = self.within(allowance, twice(call)).await.ok()?.into_inner();
        let (mut packed, began) = (Vec::new(), Instant::now());
        while packed.len() as u64 <= limit {
            let earned = allowance + Duration::from_secs_f64(packed.len() as f64 / SLOWEST_FETCH);
            let left = earned.saturating_sub(began.elapsed()).min(allowance);
            let piece = self.within(left, pieces.message()).await.ok()??;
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
    pub async fn upload(&self, key: Digest, parcel: Parcel) -> Result<(), String> {
        let question = Parcel { entry: parcel.entry.clone(), packed: Bytes::new() };
        let sent = match self.send(key, question).await {
            Err(status) if status.code() == Code::NotFound => {
                self.send(key, parcel).await.inspect(|()| self.count(|it| it.uploads += 1))
            }
            answer => answer,
        };
        let Err(status) = sent else { return Ok(()) };
        self.count(|status| status.errors += 1);
        if !is_final(&status) {
            return Err(describe(&status));
        }
        tracing::warn!("the farm turned an upload down: {}", describe(&status));
        Ok(())
    }

    async fn send(&self, key: Digest, parcel: Parcel) -> Result<(), Status> {
        let sending = Duration::from_secs_f64(parcel.packed.len() as f64 / SLOWEST_UPLOAD);
        let call = || async {
            let (mut client, request) = self.prepare(parcel.clone(), Some(key))?;
            client.upload(request).await.map(drop)
        };
        self.in_background(sending, twice(call)).await
    }

    /// Returns once the purge holds on this machine too.
    pub async fn purge(&self, rule: PurgeRule) -> Result<(), String> {
        let call = async {
            let (mut client, request) = self.prepare(rule, None)?;
            client.purge(request).await
        };
        let rule = self.in_background(Duration::ZERO, call).await;
        self.add_purge(rule.map_err(|status| describe(&status))?.into_inner());
        Ok(())
    }

    /// Starts a remote compile. A caller that has no `alternative` waits longer for a slow farm.
    pub async fn compile(
        &self,
        route: Digest,
        mut job: RemoteJob,
        alternative: bool,
    ) -> Result<Conversation<'_>, String> {
        let patience = match alternative {
            true => self.health.allowance(),
            false => self.health.patience.max(BACKGROUND_TIME * 6),
        };
        job.patience_millis = patience.as_millis() as u32;
        let call = || async {
            let (requests, outgoing) = mpsc::unbounded_channel();
            let turn = Some(remote_request::Turn::Job(job.clone()));
            drop(requests.send(RemoteRequest { turn }));
            let outgoing = UnboundedReceiverStream::new(outgoing);
            let (mut client, request) = self.prepare(outgoing, Some(route))?;
            Ok((requests, client.compile(request).await?.into_inner()))
        };
        let (requests, replies) = self.within(patience, twice(call)).await?;
        Ok(Conversation { link: self, requests, replies, patience })
    }

    async fn within<T>(
        &self,
        time: Duration,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, String> {
        let why = match timeout(time, call).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(status)) if is_final(&status) => return Err(describe(&status)),
            Ok(Err(status)) => describe(&status),
            Err(_) => self.give_up_waiting(),
        };
        self.fail(&why);
        Err(why)
    }

    async fn in_background<T>(
        &self,
        extra: Duration,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        let answer = timeout(BACKGROUND_TIME.max(self.health.patience) + extra, call).await;
        answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("the farm does not answer")))
    }
}

impl Conversation<'_> {
    pub fn say(&self, turn: remote_request::Turn) {
        // If the farm has gone, the next reply says so.
        drop(self.requests.send(RemoteRequest { turn: Some(turn) }));
    }

    /// The next reply that is more than a sign of life.
    pub async fn hear(&mut self) -> Result<remote_reply::Turn, String> {
        loop {
            let reply = self.link.within(self.patience, self.replies.message()).await?;
            match reply.and_then(|reply| reply.turn) {
                Some(remote_reply::Turn::Working(_)) => {}
                Some(turn) => return Ok(turn),
                None => return Err("the farm ended the compile without a result".into()),
            }
        }
    }
}

/// Behind a balancer, a second try reaches another replica than the one that has just died.
async fn twice<T, F>(call: impl Fn() -> F) -> Result<T, Status>
where
    F: Future<Output = Result<T, Status>>,
{
    match call().await {
        Err(status) if !is_final(&status) && status.code() != Code::Unauthenticated => call().await,
        answer => answer,
    }
}

/// Whether a working farm has turned down this one request.
fn is_final(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::NotFound
            | Code::InvalidArgument
            | Code::OutOfRange
            | Code::FailedPrecondition
            | Code::PermissionDenied
            | Code::ResourceExhausted
            | Code::Aborted
    )
}

fn bytes(digest: Digest) -> Bytes {
    Bytes::copy_from_slice(digest.as_ref())
}
