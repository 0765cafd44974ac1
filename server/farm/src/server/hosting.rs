//! The farm's end of a remote compile. The workstation's offer stands for its files, so that few
//! queries cross the network.

use super::replica::Replica;
use super::shares::{Held, Resource};
use crate::offer::{OfferedPaths, Ticketed};
use crate::packing::{pack, ticket, unpack};
use bytes::Bytes;
use shadercache_actions::{CallerFiles, Programs};
use shadercache_engine::{Action, Caller, Context, async_trait, request_id};
use shadercache_key::KeyBuilder;
use shadercache_model::{
    Digest, FilePath, FileQuery, FileState, InputBudget, RequestError, SuppliedFile,
};
use shadercache_proto::remote_reply::Turn as Reply;
use shadercache_proto::remote_request::Turn as Request;
use shadercache_proto::{
    Empty, Finished, Lack, Need, Offer, Parcel, RemoteJob, RemoteReply, RemoteRequest, SharedEntry,
    convert, from_status, to_status,
};
use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, mpsc};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

/// A workstation that stalls must not keep those who wait for its compile.
const ANSWER_TIME: Duration = Duration::from_secs(30);
/// Nor may it keep a core.
const ANSWER_TIME_ON_A_CORE: Duration = Duration::from_secs(10);
const INLINE_RESULT_BYTES: u64 = 256 << 10;
/// Most of an offer is paths at which nothing is.
const PATHS_PER_FILE: u64 = 16;

type Replies = mpsc::Sender<Result<RemoteReply, Status>>;

pub fn start(
    replica: Arc<Replica>,
    caller: Caller,
    requests: Streaming<RemoteRequest>,
) -> ReceiverStream<Result<RemoteReply, Status>> {
    let (replies, stream) = mpsc::channel(4);
    let workstation = Workstation { requests, replies: replies.clone() };
    tokio::spawn(request_id::scope(request_id::current(), async move {
        tokio::select! {
            finished = serve(replica, caller, workstation) => {
                let last = finished.map(|finished| reply(Reply::Finished(finished)));
                drop(replies.send(last.map_err(to_status)).await);
            }
            () = replies.closed() => {}
        }
    }));
    stream.into()
}

async fn serve(
    replica: Arc<Replica>,
    caller: Caller,
    mut workstation: Workstation,
) -> Result<Finished, RequestError> {
    let Request::Job(job) = within(ANSWER_TIME, workstation.receive()).await? else {
        return Err(out_of_order());
    };
    let RemoteJob { begin, offer, host, patience_millis, key } = job;
    let _busy = replica.shutdown.admit()?;
    let begin = begin.unwrap_or_default();
    let context = replica.context(caller.on_host(&host));
    let heartbeat = heartbeat(workstation.replies.clone(), heartbeat_interval(patience_millis));
    let mut offered = Offered {
        memory: replica.shares.of(&caller).start(Resource::Memory),
        workstation,
        replica: replica.clone(),
        namespace: caller.namespace,
        files: OfferedPaths::new(begin.working_folder.clone()),
        contents: HashMap::new(),
        budget: InputBudget::new(replica.limits),
    };
    offered.add(offer.unwrap_or_default())?;
    let answer = async {
        let (compilers, programs) =
            (&replica.compilers, Programs::Listed(replica.toolchains.clone()));
        let files = Arc::new(OfferedFiles(Mutex::new(offered)));
        let compile = compilers.prepare(&context, &programs, begin.try_into()?, files).await?;
        let mut outcome = compilers.answer(&context, &compile, &[], None).await?;
        if outcome.entry_id.is_some() {
            replica.claims.fulfil(context.caller.scoped(compile.key()));
        }
        let (source, peer) = (compile.label(), &context.caller.name);
        tracing::info!(source, peer, hit = outcome.hit, "answered a remote compile");
        if let Some(id) = outcome.entry_id.filter(|_| !outcome.hit) {
            replica.forward(&context.caller, compile.key(), id);
        }
        // A workstation that arrives at the same key gets the entry, which it can keep.
        let id = outcome.entry_id.filter(|_| key == compile.key().as_ref());
        let parcel = entry_to_send(&replica, &context, compile.key(), id).await;
        outcome.run.take_if(|_| parcel.is_some());
        Ok(Finished { outcome: Some(outcome.into()), parcel })
    };
    tokio::select! {
        finished = answer => finished,
        never = heartbeat => match never {},
    }
}

async fn entry_to_send(
    replica: &Replica,
    context: &Context,
    key: Digest,
    id: Option<Digest>,
) -> Option<Parcel> {
    let candidate = replica.own_entry(context, context.caller.scoped(key), id?).await?;
    let result = replica.engine().local().fetch(&candidate, INLINE_RESULT_BYTES).await;
    let packed = result.and_then(|result| pack(&result).ok()).unwrap_or_default();
    let entry = SharedEntry { key: Bytes::from_owner(key), ..SharedEntry::from(&candidate.entry) };
    replica.activity.record_entry(&context.caller.namespace, key, &entry);
    Some(Parcel { entry: Some(entry), packed })
}

struct Workstation {
    requests: Streaming<RemoteRequest>,
    replies: Replies,
}

impl Workstation {
    async fn exchange(&mut self, message: Reply) -> Result<Request, RequestError> {
        self.replies.send(Ok(reply(message))).await.map_err(|_| RequestError::Withdrawn)?;
        self.receive().await
    }

    async fn receive(&mut self) -> Result<Request, RequestError> {
        let message = self.requests.message().await.map_err(from_status)?;
        message.and_then(|message| message.turn).ok_or(RequestError::Withdrawn)
    }
}

struct OfferedFiles(Mutex<Offered>);

#[async_trait]
impl CallerFiles for OfferedFiles {
    async fn ask(&self, queries: Vec<FileQuery>) -> Result<Vec<FileState>, RequestError> {
        let found = within(ANSWER_TIME, self.0.lock().await.look_up(&queries)).await?;
        Ok(found.into_iter().map(|(state, _)| state).collect())
    }

    async fn need(
        &self,
        queries: Vec<FileQuery>,
        _: Vec<FilePath>,
    ) -> Result<Vec<SuppliedFile>, RequestError> {
        within(ANSWER_TIME_ON_A_CORE, self.0.lock().await.supply(queries)).await
    }

    async fn wish(&self, queries: Vec<FileQuery>) -> Result<Vec<SuppliedFile>, RequestError> {
        within(ANSWER_TIME, self.0.lock().await.supply(queries)).await
    }
}

struct Offered {
    /// For the sources that this job brought.
    memory: Held,
    workstation: Workstation,
    replica: Arc<Replica>,
    namespace: String,
    files: OfferedPaths,
    /// By ticket. They are held here too, so that they cannot be evicted during the compile.
    contents: HashMap<Bytes, Bytes>,
    budget: InputBudget,
}

impl Offered {
    /// The workstation is asked once, for all that it did not foresee.
    async fn look_up(&mut self, queries: &[FileQuery]) -> Result<Vec<Ticketed>, RequestError> {
        let unforeseen =
            Vec::from_iter(queries.iter().filter(|it| self.files.find(it).is_none()).cloned());
        if !unforeseen.is_empty() {
            self.replica.activity.totals.unforeseen.inc();
            let need = Need { questions: convert::all(unforeseen), search_folders: Vec::new() };
            let Request::Offer(offer) = self.workstation.exchange(Reply::Need(need)).await? else {
                return Err(out_of_order());
            };
            self.add(offer)?;
        }
        queries.iter().map(|query| self.files.find(query).ok_or_else(out_of_order)).collect()
    }

    async fn supply(&mut self, queries: Vec<FileQuery>) -> Result<Vec<SuppliedFile>, RequestError> {
        let found = self.look_up(&queries).await?;
        if found.iter().any(|(_, ticket)| self.lacks(ticket)) {
            self.gather_contents().await?;
        }
        let supplied = |(query, (state, ticket))| SuppliedFile {
            query,
            state,
            content: self.contents.get(&ticket).cloned().unwrap_or_default(),
        };
        Ok(queries.into_iter().zip::<Vec<Ticketed>>(found).map(supplied).collect())
    }

    fn lacks(&self, ticket: &Bytes) -> bool {
        !ticket.is_empty() && !self.contents.contains_key(ticket)
    }

    /// Gets the content of every offered file: from memory, and the rest in one exchange.
    async fn gather_contents(&mut self) -> Result<(), RequestError> {
        let replica = self.replica.clone();
        let tickets = self.files.tickets().cloned();
        let wanted: BTreeSet<_> = tickets.filter(|ticket| self.lacks(ticket)).collect();
        let mut lacking = Vec::new();
        for ticket in wanted {
            match replica.sources.get(&self.source_key(&ticket)) {
                Some(content) => self.hold(ticket, content)?,
                None => lacking.push(ticket),
            }
        }
        if lacking.is_empty() {
            return Ok(());
        }
        let sent = match self
            .workstation
            .exchange(Reply::Lack(Lack { tickets: lacking.clone() }))
            .await?
        {
            Request::Contents(sent) if sent.packed.len() == lacking.len() => sent.packed,
            _ => return Err(out_of_order()),
        };
        for (claimed, packed) in lacking.into_iter().zip(sent) {
            let unusable = |error| RequestError::Invalid(format!("a source is unusable: {error}"));
            let content = unpack(&packed, replica.limits.file_bytes).map_err(unusable)?;
            if ticket(&content).as_ref() != claimed {
                return Err(RequestError::Invalid("a source does not match its ticket".into()));
            }
            let held = self.memory.grow(content.len() as u64);
            held.map_err(|full| RequestError::Runaway(full.to_string()))?;
            replica.activity.totals.source_bytes.inc_by(content.len() as u64);
            replica.sources.insert(self.source_key(&claimed), content.clone());
            self.hold(claimed, content)?;
        }
        Ok(())
    }

    fn hold(&mut self, ticket: Bytes, content: Bytes) -> Result<(), RequestError> {
        self.budget.admit(b"a source", content.len() as u64)?;
        self.contents.insert(ticket, content);
        Ok(())
    }

    fn source_key(&self, ticket: &[u8]) -> Digest {
        KeyBuilder::new("source").field(&self.namespace).field(ticket).finish()
    }

    fn add(&mut self, offer: Offer) -> Result<(), RequestError> {
        self.files.add(offer);
        if self.files.tickets().len() as u64 > self.replica.limits.files * PATHS_PER_FILE {
            return Err(RequestError::TooLarge("too many files (SHADERCACHE_MAX_FILES)".into()));
        }
        Ok(())
    }
}

async fn within<T>(
    time: Duration,
    answer: impl Future<Output = Result<T, RequestError>>,
) -> Result<T, RequestError> {
    let silent = |_| RequestError::Aborted("the workstation does not answer".into());
    timeout(time, answer).await.map_err(silent)?
}

/// For a workstation that gives up after this much silence.
pub fn heartbeat_interval(patience_millis: u32) -> Duration {
    Duration::from_millis(patience_millis.clamp(80, 40_000).into()) / 4
}

/// Lets the workstation tell a long compile from a farm that hangs.
async fn heartbeat(replies: Replies, interval: Duration) -> Infallible {
    loop {
        tokio::time::sleep(interval).await;
        drop(replies.try_send(Ok(reply(Reply::Working(Empty {})))));
    }
}

fn reply(message: Reply) -> RemoteReply {
    RemoteReply { turn: Some(message) }
}

fn out_of_order() -> RequestError {
    RequestError::Invalid("that message is out of order".into())
}
