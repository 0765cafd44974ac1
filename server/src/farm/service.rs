//! The `Farm` service. Keys on the wire are the workstation's; here the namespace is folded in.

use super::replica::{Namespace, Replica};
use super::tier::{Tier, keep, shared_entry};
use crate::caller::{Caller, Role};
use crate::compile::farm::hosting;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use shadercache_farm::now_micros;
use shadercache_farm::packing::{pack, unpack_result};
use shadercache_farm::tokens::{Grant, Tokens};
use shadercache_key::Digest;
use shadercache_proto::purge_rule::Target;
use shadercache_proto::{
    Candidates, Empty, FetchRequest, Fragment, LookupRequest, Parcel, PurgeRule, RemoteReply,
    RemoteRequest, SharedEntry, Usage, Welcome, farm_server, printable,
};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

/// Also the most that is sent along with a lookup, where it may turn out to be the wrong result.
const PIECE_BYTES: usize = 256 << 10;
const CANDIDATE_BYTES: usize = 2 << 20;
const MAX_TRACE_BYTES: usize = 8 << 20;
const SIGN_OF_LIFE: Duration = Duration::from_secs(25);
/// How long an upload waits for the object store before it is left to the background.
const WRITE_THROUGH_TIME: Duration = Duration::from_secs(2);

type Answer<T> = Result<Response<T>, Status>;
type Many<T> = BoxStream<'static, Result<T, Status>>;

pub struct FarmService {
    pub replica: Arc<Replica>,
    pub tokens: Arc<Tokens>,
}

impl FarmService {
    fn admit<T>(&self, call: Request<T>, role: Role) -> Result<(Caller, Namespace, T), Status> {
        let caller = Caller::of(&call)?;
        caller.require(role)?;
        let namespace = self.replica.namespace(&caller.namespace);
        Ok((caller, namespace, call.into_inner()))
    }
}

#[tonic::async_trait]
impl farm_server::Farm for FarmService {
    type WatchStream = ReceiverStream<Result<Welcome, Status>>;
    type FetchStream = Many<Fragment>;
    type CompileStream = ReceiverStream<Result<RemoteReply, Status>>;

    async fn watch(&self, call: Request<Empty>) -> Answer<Self::WatchStream> {
        let grant = call.extensions().get::<Grant>().cloned();
        let grant = grant.ok_or_else(|| Status::unauthenticated("no token"))?;
        let (replica, tokens) = (self.replica.clone(), self.tokens.clone());
        let (news, stream) = mpsc::channel(1);
        tokio::spawn(async move {
            let (mut purges, _present) = (replica.ledger.changes(), replica.presence.clone());
            while tokens.still_holds(&grant) && news.try_send(Ok(welcome(&replica, &grant))).is_ok()
            {
                tokio::select! {
                    _ = timeout(SIGN_OF_LIFE, purges.changed()) => {}
                    () = replica.daemon.life.ending() => break,
                    () = news.closed() => break,
                    () = tokens.change_of(&grant) => break,
                }
            }
        });
        Ok(Response::new(stream.into()))
    }

    async fn lookup(&self, call: Request<LookupRequest>) -> Answer<Candidates> {
        let began = Instant::now();
        let (caller, namespace, request) = self.admit(call, Role::Read)?;
        let plain_key = digest(&request.key)?;
        let mut candidates = look_up(namespace, caller.scoped(plain_key), &request).await;
        for entry in candidates.parcels.iter_mut().filter_map(|parcel| parcel.entry.as_mut()) {
            entry.key = request.key.clone();
            self.replica.activity.record_entry(&caller.namespace, plain_key, entry);
        }
        self.replica.activity.totals.lookup_seconds.observe(began.elapsed().as_secs_f64());
        Ok(Response::new(candidates))
    }

    async fn fetch(&self, call: Request<FetchRequest>) -> Answer<Self::FetchStream> {
        let (caller, namespace, request) = self.admit(call, Role::Read)?;
        let result =
            namespace.result_of(caller.scoped(digest(&request.key)?), digest(&request.id)?);
        let result = result.await.ok_or_else(|| Status::not_found("no such entry"))?;
        // Frames of zstd can be joined, so the first piece need not wait for the last.
        let count = result.len().div_ceil(PIECE_BYTES).max(1);
        let piece = move |number: usize| {
            let end = result.len().min((number + 1) * PIECE_BYTES);
            let data = pack(&result[number * PIECE_BYTES..end])?;
            Ok(Fragment { data, last: number + 1 == count })
        };
        Ok(Response::new(stream::iter(0..count).map(piece).boxed()))
    }

    async fn upload(&self, call: Request<Parcel>) -> Answer<Empty> {
        let (caller, namespace, parcel) = self.admit(call, Role::Write)?;
        let _busy = self.replica.daemon.life.admit()?;
        let sent = parcel.entry.filter(|entry| entry.trace.len() <= MAX_TRACE_BYTES);
        let sent = sent.ok_or_else(|| Status::invalid_argument("no entry, or too long a trace"))?;
        let plain_key = digest(&sent.key)?;
        let key = caller.scoped(plain_key);
        if holds(&namespace, key, &sent) {
            return Ok(Response::new(Empty {}));
        } else if parcel.packed.is_empty() {
            return Err(Status::not_found("send the result too"));
        }
        let producer = caller.on_host(&sent.producer).name;
        let entry = SharedEntry { producer, created_micros: now_micros(), ..sent };
        self.replica.activity.record_entry(&caller.namespace, plain_key, &entry);
        accept(&self.replica, key, entry, parcel.packed).await?;
        Ok(Response::new(Empty {}))
    }

    async fn purge(&self, call: Request<PurgeRule>) -> Answer<PurgeRule> {
        let (caller, _, asked) = self.admit(call, Role::Write)?;
        let Replica { daemon, ledger, bucket, .. } = &*self.replica;
        match &asked.target {
            Some(Target::Key(key)) => {
                daemon.cache.store.remove(&caller.scoped(digest(key)?), None);
            }
            Some(Target::Producer(name)) if !name.is_empty() && *name == printable(name) => {}
            _ => return Err(Status::invalid_argument("a purge needs a key or a producer")),
        }
        tracing::info!(by = caller.name, namespace = caller.namespace, "a purge");
        let rule = PurgeRule { namespace: caller.namespace, until_micros: now_micros(), ..asked };
        let only_here = |why: &dyn std::fmt::Display| {
            Status::unavailable(format!("the purge holds on one replica only so far, as {why}"))
        };
        ledger.add(vec![rule.clone()]).map_err(|error| only_here(&error))?;
        if let Some(bucket) = bucket {
            bucket.sync(ledger).await.map_err(|error| only_here(&error))?;
        }
        Ok(Response::new(rule))
    }

    async fn tell(&self, call: Request<Usage>) -> Answer<Empty> {
        let (caller, _, usage) = self.admit(call, Role::Read)?;
        self.replica.activity.record_usage(&caller.namespace, &usage);
        Ok(Response::new(Empty {}))
    }

    async fn compile(
        &self,
        call: Request<Streaming<RemoteRequest>>,
    ) -> Answer<Self::CompileStream> {
        let (caller, namespace, requests) = self.admit(call, Role::Compile)?;
        Ok(Response::new(hosting::start(namespace, caller, requests)))
    }
}

fn welcome(replica: &Replica, grant: &Grant) -> Welcome {
    Welcome {
        role: grant.role.into(),
        namespace: grant.namespace.clone(),
        name: grant.name.clone(),
        purges: replica.ledger.of_namespace(&grant.namespace),
        now_micros: now_micros(),
        toolchains: replica.toolchains.describe(),
        no_compiling: replica.toolchains.ready().err().unwrap_or_default(),
    }
}

/// The object store is asked only if the replica has nothing, or the caller could use none of it.
async fn look_up(namespace: Namespace, key: Digest, request: &LookupRequest) -> Candidates {
    let mut known: Vec<_> = request.known.iter().filter_map(|id| Digest::from_slice(id)).collect();
    let mut own = namespace.entries(key);
    own.retain(|entry| !known.contains(&entry.id));
    let Replica { daemon, bucket, .. } = &*namespace.replica;
    let parcel = |entry| Parcel { entry: Some(shared_entry(entry)), packed: Bytes::new() };
    let mut candidates =
        Candidates { parcels: own.iter().map(parcel).collect(), more: bucket.is_some() };
    let mut first_result = own.first().and_then(|it| daemon.cache.result(it, PIECE_BYTES as u64));
    if bucket.is_some() && (own.is_empty() || !request.known.is_empty()) {
        known.extend(own.iter().map(|entry| entry.id));
        // A slow object store must not make the workstation give up on the whole farm.
        let deadline = tokio::time::Instant::now()
            + Duration::from_millis(request.patience_millis.into()).mul_f64(0.7);
        let found = tokio::time::timeout_at(deadline, namespace.candidates(key, &known)).await;
        candidates.parcels.extend(found.ok().flatten().unwrap_or_default().parcels);
        candidates.more = false;
        let first = candidates.parcels.first().and_then(|parcel| parcel.entry.clone());
        if let Some(first) = first.filter(|_| own.is_empty()) {
            let pulling = tokio::spawn(async move { namespace.pull(key, first).await });
            let pulled = tokio::time::timeout_at(deadline, pulling).await;
            first_result = pulled.ok().and_then(Result::ok).flatten();
        }
    }
    let first_result = first_result.filter(|result| result.len() <= PIECE_BYTES);
    if let Some((first, result)) = candidates.parcels.first_mut().zip(first_result) {
        first.packed = pack(&result).unwrap_or_default();
    }
    fit(candidates)
}

/// Leaves what would make the answer slow for the next lookup.
fn fit(mut candidates: Candidates) -> Candidates {
    let mut bytes = 0;
    let last = candidates.parcels.iter().position(|parcel| {
        bytes += prost::Message::encoded_len(parcel);
        bytes > CANDIDATE_BYTES
    });
    if let Some(last) = last {
        candidates.parcels.truncate(last + 1);
        candidates.more = true;
    }
    candidates
}

fn holds(namespace: &Namespace, key: Digest, sent: &SharedEntry) -> bool {
    let Replica { daemon, limits, .. } = &*namespace.replica;
    namespace.entries(key).iter().any(|own| {
        (&own.trace, own.result.as_ref()) == (&sent.trace, &sent.result[..])
            && daemon.cache.result(own, limits.result_bytes).is_some()
    })
}

/// Returns when the entry is in the object store too, unless that is slow or down.
async fn accept(
    replica: &Replica,
    key: Digest,
    mut entry: SharedEntry,
    packed: Bytes,
) -> Result<(), Status> {
    entry.key = Bytes::from_owner(key);
    let (limit, sent) = (replica.limits.result_bytes, (entry.clone(), packed.clone()));
    let result = replica.daemon.blocking(move |_| unpack_result(&sent.0, &sent.1, limit)).await?;
    let result = result.map_err(|error| Status::invalid_argument(error.to_string()))?;
    let kept = keep(&replica.daemon, key, &entry, result, "").await;
    let kept = kept.ok_or_else(|| Status::invalid_argument("the entry is malformed"))?;
    replica.activity.totals.uploads.inc();
    if let Some(bucket) = &replica.bucket
        && !matches!(timeout(WRITE_THROUGH_TIME, bucket.put(&entry, packed)).await, Ok(Ok(())))
    {
        replica.outbox.push((key, kept.id));
    }
    Ok(())
}

fn digest(bytes: &[u8]) -> Result<Digest, Status> {
    Digest::from_slice(bytes).ok_or_else(|| Status::invalid_argument("a digest has 32 bytes"))
}
