//! The `Farm` service. Keys on the wire are the workstation's; here the namespace is folded in.

use super::claims::ClaimReplies;
use super::hosting;
use super::lookup::{self, PIECE_BYTES};
use super::purging;
use super::replica::Replica;
use super::tokens::{Grant, Tokens};
use crate::caller::caller_of;
use crate::packing::{pack, unpack_checked};
use crate::purges::now_micros;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use shadercache_engine::{Caller, Context};
use shadercache_key::runtime::digest_without_runtime;
use shadercache_model::{Digest, Role};
use shadercache_proto::{
    Candidates, ClaimRequest, Empty, FarmToolchain, FetchRequest, Fragment, LookupRequest, Parcel,
    PurgeCount, PurgeQuestion, PurgeRule, RemoteReply, RemoteRequest, SharedEntry, Usage, Welcome,
    farm_server, to_status,
};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

const MAX_MANIFEST_BYTES: usize = 8 << 20;
const HEARTBEAT: Duration = Duration::from_secs(25);
/// How long an upload waits for the object store before it is left to the background.
const WRITE_THROUGH_TIME: Duration = Duration::from_secs(2);

type Answer<T> = Result<Response<T>, Status>;
type Many<T> = BoxStream<'static, Result<T, Status>>;

pub struct FarmService {
    pub replica: Arc<Replica>,
    pub tokens: Arc<Tokens>,
}

impl FarmService {
    fn admit<T>(&self, call: Request<T>, role: Role) -> Result<(Context, T), Status> {
        let caller = caller_of(&call)?;
        caller.require(role).map_err(to_status)?;
        Ok((self.replica.context(caller), call.into_inner()))
    }

    /// A context for each namespace that the token reads, its own first.
    fn admit_reader<T>(&self, call: Request<T>) -> Result<(Vec<Context>, T), Status> {
        let others = call.extensions().get::<Grant>().map(|grant| grant.also_reads.clone());
        let (own, message) = self.admit(call, Role::Read)?;
        let name = own.caller.name.clone();
        let context = |other: String| self.replica.context(Caller::peer(Role::Read, &other, &name));
        Ok(([own].into_iter().chain(others.into_iter().flatten().map(context)).collect(), message))
    }
}

#[tonic::async_trait]
impl farm_server::Farm for FarmService {
    type WatchStream = ReceiverStream<Result<Welcome, Status>>;
    type FetchStream = Many<Fragment>;
    type ClaimStream = ClaimReplies;
    type CompileStream = ReceiverStream<Result<RemoteReply, Status>>;

    async fn watch(&self, call: Request<Empty>) -> Answer<Self::WatchStream> {
        let grant = call.extensions().get::<Grant>().cloned();
        let grant = grant.ok_or_else(|| Status::unauthenticated("no token"))?;
        let (replica, tokens) = (self.replica.clone(), self.tokens.clone());
        let (news, stream) = mpsc::channel(1);
        tokio::spawn(async move {
            let (mut purges, _present) = (replica.ledger.changes(), replica.presence.clone());
            let mut toolchains = replica.toolchains.changes();
            while tokens.still_holds(&grant) && news.try_send(Ok(welcome(&replica, &grant))).is_ok()
            {
                tokio::select! {
                    _ = timeout(HEARTBEAT, purges.changed()) => {}
                    _ = toolchains.changed() => {}
                    () = replica.shutdown.begun() => break,
                    () = news.closed() => break,
                    () = tokens.change_of(&grant) => break,
                }
            }
        });
        Ok(Response::new(stream.into()))
    }

    async fn lookup(&self, call: Request<LookupRequest>) -> Answer<Candidates> {
        let began = Instant::now();
        let (contexts, request) = self.admit_reader(call)?;
        let caller = &contexts[0].caller;
        let plain_key = digest(&request.key)?;
        let mut candidates = lookup::look_up(&self.replica, &contexts, plain_key, &request).await;
        for entry in candidates.parcels.iter_mut().filter_map(|parcel| parcel.entry.as_mut()) {
            entry.key = request.key.clone();
            self.replica.activity.record_entry(&caller.namespace, plain_key, entry);
        }
        candidates.replica = self.replica.roster.id;
        self.replica.shares.of(caller).credit.lock().earn(&candidates);
        tracing::debug!(
            peer = caller.name,
            entries = candidates.parcels.len(),
            "answered a lookup"
        );
        self.replica.activity.totals.lookup_seconds.observe(began.elapsed().as_secs_f64());
        Ok(Response::new(candidates))
    }

    async fn fetch(&self, call: Request<FetchRequest>) -> Answer<Self::FetchStream> {
        let (contexts, request) = self.admit_reader(call)?;
        let (key, id) = (digest(&request.key)?, digest(&request.id)?);
        let share = self.replica.shares.of(&contexts[0].caller);
        let _turn = share.turns.acquire().await;
        let result = lookup::fetch(&self.replica, &contexts, key, id);
        let result = result.await.ok_or_else(|| Status::not_found("no such entry"))?;
        let result =
            share.hold(result).map_err(|full| Status::resource_exhausted(full.to_string()))?;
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
        let (context, parcel) = self.admit(call, Role::Write)?;
        let caller = &context.caller;
        let _busy = self.replica.shutdown.admit().map_err(to_status)?;
        let sent = parcel.entry.filter(|entry| entry.trace.len() <= MAX_MANIFEST_BYTES);
        let sent =
            sent.ok_or_else(|| Status::invalid_argument("no entry, or too long a manifest entry"))?;
        let plain_key = digest(&sent.key)?;
        let key = caller.scoped(plain_key);
        if holds(&self.replica, &context, key, &sent).await {
            self.replica.claims.fulfil(key);
            return Ok(Response::new(Empty {}));
        } else if parcel.packed.is_empty() {
            return Err(Status::not_found("send the result too"));
        }
        let producer = caller.on_host(&sent.producer).name;
        let entry = SharedEntry { producer, created_micros: now_micros(), ..sent };
        self.replica.activity.record_entry(&caller.namespace, plain_key, &entry);
        let id = Digest::of(&entry.trace);
        accept(&self.replica, caller, key, entry, parcel.packed).await?;
        self.replica.forward(caller, plain_key, id);
        Ok(Response::new(Empty {}))
    }

    async fn claim(&self, call: Request<ClaimRequest>) -> Answer<Self::ClaimStream> {
        let (Context { caller, .. }, request) = self.admit(call, Role::Read)?;
        let key = caller.scoped(digest(&request.key)?);
        let may_hold = request.will_upload && caller.role >= Role::Write;
        let interval = hosting::heartbeat_interval(request.patience_millis);
        Ok(Response::new(self.replica.claims.open(key, may_hold, interval)))
    }

    async fn purge(&self, call: Request<PurgeRule>) -> Answer<PurgeRule> {
        let (Context { caller, .. }, asked) = self.admit(call, Role::Write)?;
        purging::purge(&self.replica, &caller, asked).await.map(Response::new).map_err(to_status)
    }

    async fn count_purge(&self, call: Request<PurgeQuestion>) -> Answer<PurgeCount> {
        let (Context { caller, .. }, question) = self.admit(call, Role::Write)?;
        let count = purging::count(&self.replica, &self.tokens, &caller, question);
        count.await.map(Response::new).map_err(to_status)
    }

    async fn tell(&self, call: Request<Usage>) -> Answer<Empty> {
        let (Context { caller, .. }, claimed) = self.admit(call, Role::Read)?;
        let (activity, share) = (&self.replica.activity, self.replica.shares.of(&caller));
        let believed = share.credit.lock().spend(claimed);
        for (compiler, usage) in &believed.by_compiler {
            activity.record_usage(&caller.namespace, compiler, usage);
        }
        activity.record_changes(&caller.namespace, &believed.changed_files);
        Ok(Response::new(Empty {}))
    }

    async fn compile(
        &self,
        call: Request<Streaming<RemoteRequest>>,
    ) -> Answer<Self::CompileStream> {
        let (Context { caller, .. }, requests) = self.admit(call, Role::Compile)?;
        Ok(Response::new(hosting::start(self.replica.clone(), caller, requests)))
    }
}

fn welcome(replica: &Replica, grant: &Grant) -> Welcome {
    let listed = |(name, toolchain)| {
        FarmToolchain::new(name, &toolchain, digest_without_runtime(&toolchain))
    };
    let namespaces = grant.also_reads.iter().chain([&grant.namespace]);
    Welcome {
        role: shadercache_proto::Role::from(grant.role).into(),
        namespace: grant.namespace.clone(),
        name: grant.name.clone(),
        also_reads: grant.also_reads.clone(),
        purges: namespaces.flat_map(|namespace| replica.ledger.of_namespace(namespace)).collect(),
        now_micros: now_micros(),
        toolchains: replica.toolchains.describe().into_iter().map(listed).collect(),
        no_compiling: replica
            .toolchains
            .ready()
            .err()
            .map(|why| why.to_string())
            .unwrap_or_default(),
        ..Welcome::default()
    }
}

async fn holds(replica: &Replica, context: &Context, key: Digest, sent: &SharedEntry) -> bool {
    let own = replica.own_entry(context, key, Digest::of(&sent.trace)).await;
    let Some(own) = own.filter(|own| own.entry.result.as_ref() == sent.result) else {
        return false;
    };
    replica.renew(&own.entry);
    replica.engine().local().fetch(&own, replica.limits.result_bytes).await.is_some()
}

/// Returns when the entry is in the object store too, unless that is slow or down.
async fn accept(
    replica: &Replica,
    caller: &Caller,
    key: Digest,
    sent: SharedEntry,
    packed: Bytes,
) -> Result<(), Status> {
    let entry = sent.into_entry(key, "");
    let entry = entry.ok_or_else(|| Status::invalid_argument("the entry is malformed"))?;
    let share = replica.shares.of(caller);
    let turn = share.turns.acquire().await;
    let result = unpack_checked(entry.result, packed.clone(), replica.limits.result_bytes).await;
    let result = result.map_err(|error| Status::invalid_argument(error.to_string()))?;
    // With a full disk, the object store can still take it.
    let _ = replica.engine().local().put(&entry, &result).await;
    drop((result, turn));
    replica.claims.fulfil(key);
    replica.activity.totals.uploads.inc();
    if let Some(storage) = &replica.storage
        && timeout(WRITE_THROUGH_TIME, storage.upload(&entry, packed)).await != Ok(Ok(()))
    {
        storage.outbox.push((key, entry.id));
    }
    Ok(())
}

fn digest(bytes: &[u8]) -> Result<Digest, Status> {
    Digest::from_slice(bytes).ok_or_else(|| Status::invalid_argument("a digest has 32 bytes"))
}
