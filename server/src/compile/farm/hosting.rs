//! The farm's end of a remote compile. It plays the client of an ordinary `Compile` dialogue, and
//! answers from what the workstation has offered, so that few questions cross the network.

use crate::caller::Caller;
use crate::compile::dialogue::{Dialogue, Turns};
use crate::farm::{Namespace, shared_entry};
use bytes::Bytes;
use shadercache_command::reach::Tidy;
use shadercache_farm::packing::{pack, ticket, unpack};
use shadercache_key::{Digest, KeyBuilder};
use shadercache_proto::remote_reply::Turn as Ours;
use shadercache_proto::remote_request::Turn as Theirs;
use shadercache_proto::{
    Answers, ClientTurn, Empty, Finished, InputBudget, Kind, Lack, Look, Need, Offer, OfferedFile,
    Outcome, Parcel, Question, Reassembly, RemoteJob, RemoteReply, RemoteRequest, State,
    SuppliedFile, Supply, client_turn, daemon_turn,
};
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::{ReceiverStream, UnboundedReceiverStream};
use tonic::{Status, Streaming};

/// A workstation that stalls must not keep those who wait for its compile. Once that runs, and
/// holds a core, the dialogue has a shorter limit of its own.
const ANSWER_TIME: Duration = Duration::from_secs(60);
const INLINE_RESULT_BYTES: u64 = 256 << 10;

type Replies = mpsc::Sender<Result<RemoteReply, Status>>;

pub fn start(
    namespace: Namespace,
    caller: Caller,
    requests: Streaming<RemoteRequest>,
) -> ReceiverStream<Result<RemoteReply, Status>> {
    let (replies, stream) = mpsc::channel(4);
    let mut host = Host {
        budget: InputBudget::new(namespace.replica.limits),
        namespace,
        requests,
        replies: replies.clone(),
        working_folder: Bytes::new(),
        offered: HashMap::new(),
        contents: HashMap::new(),
    };
    tokio::spawn(async move {
        tokio::select! {
            finished = host.serve(caller) => {
                drop(replies.send(finished.map(|it| reply(Ours::Finished(it)))).await);
            }
            () = replies.closed() => {}
        }
    });
    stream.into()
}

struct Host {
    namespace: Namespace,
    requests: Streaming<RemoteRequest>,
    replies: Replies,
    working_folder: Bytes,
    offered: HashMap<(i32, Tidy), OfferedFile>,
    /// By ticket. Held here too, so that they cannot be evicted during the compile.
    contents: HashMap<Bytes, Bytes>,
    budget: InputBudget,
}

impl Host {
    async fn serve(&mut self, caller: Caller) -> Result<Finished, Status> {
        let Theirs::Job(mut job) = self.hear().await? else { return Err(out_of_turn()) };
        let interval = Duration::from_millis(job.patience_millis.clamp(80, 40_000).into()) / 4;
        let begin = job.begin.take().unwrap_or_default();
        self.working_folder = begin.working_folder.clone();
        self.note(job.offer.take().unwrap_or_default())?;

        let (ours, incoming) = mpsc::unbounded_channel();
        drop(ours.send(Ok(client_turn::Turn::Begin(begin).into())));
        let (dialogue, turns) = Dialogue::new(UnboundedReceiverStream::new(incoming));
        let daemon = self.namespace.replica.daemon.clone();
        crate::compile::spawn(daemon, caller.on_host(&job.host), dialogue)?;
        let signs_of_life = show_life(self.replies.clone(), interval);
        let outcome = tokio::select! {
            outcome = self.play_client(turns, ours) => outcome?,
            never = signs_of_life => match never {},
        };
        Ok(self.finish(&caller, &job, outcome))
    }

    async fn play_client(
        &mut self,
        mut turns: Turns,
        ours: mpsc::UnboundedSender<Result<ClientTurn, Status>>,
    ) -> Result<Outcome, Status> {
        let mut reassembly = Reassembly::default();
        loop {
            let message = turns.next().await.ok_or_else(|| Status::internal("no outcome"))??;
            let Some(whole) = reassembly.add(message)? else { continue };
            let answer = match whole.turn {
                Some(daemon_turn::Turn::Ask(ask)) => {
                    let files = self.look(ask.questions).await?.into_iter();
                    let states = files.map(|file| file.state.unwrap_or_default()).collect();
                    client_turn::Turn::Answers(Answers { states })
                }
                Some(daemon_turn::Turn::Need(need)) => {
                    client_turn::Turn::Supply(self.supply(need.questions).await?)
                }
                Some(daemon_turn::Turn::Outcome(outcome)) => return Ok(outcome),
                _ => return Err(out_of_turn()),
            };
            drop(ours.send(Ok(answer.into())));
        }
    }

    /// A workstation that arrives at the same key gets the entry, which it can keep.
    fn finish(&self, caller: &Caller, job: &RemoteJob, mut outcome: Outcome) -> Finished {
        let replica = &self.namespace.replica;
        let parcel = Digest::from_slice(&job.key).and_then(|plain_key| {
            let mut entries = self.namespace.entries(caller.scoped(plain_key)).into_iter();
            let entry = entries.find(|entry| entry.id.as_ref() == outcome.entry_id)?;
            let result = replica.daemon.cache.result(&entry, INLINE_RESULT_BYTES);
            let packed = result.and_then(|result| pack(&result).ok()).unwrap_or_default();
            let mut entry = shared_entry(&entry);
            entry.key = job.key.clone();
            replica.activity.record_entry(&caller.namespace, plain_key, &entry);
            Some(Parcel { entry: Some(entry), packed })
        });
        outcome.run.take_if(|_| parcel.is_some());
        Finished { outcome: Some(outcome), parcel }
    }

    /// One file for each question. The workstation is asked once, for all that it did not foresee.
    async fn look(&mut self, questions: Vec<Question>) -> Result<Vec<OfferedFile>, Status> {
        let unforeseen: Vec<_> =
            questions.iter().filter(|question| self.find(question).is_none()).cloned().collect();
        if !unforeseen.is_empty() {
            self.namespace.replica.activity.totals.unforeseen.inc();
            match self
                .exchange(Ours::Need(Need { search_folders: Vec::new(), questions: unforeseen }))
                .await?
            {
                Theirs::Offer(offer) => self.note(offer)?,
                _ => return Err(out_of_turn()),
            }
        }
        let found = |question: Question| {
            let file = self.find(&question).ok_or_else(out_of_turn)?;
            Ok(OfferedFile { question: Some(question), ..file })
        };
        questions.into_iter().map(found).collect()
    }

    async fn supply(&mut self, questions: Vec<Question>) -> Result<Supply, Status> {
        let offered = self.look(questions).await?;
        if offered.iter().any(|it| !it.ticket.is_empty() && !self.contents.contains_key(&it.ticket))
        {
            self.gather_contents().await?;
        }
        let supplied = |OfferedFile { question, state, ticket }| {
            let content = self.contents.get(&ticket).cloned().unwrap_or_default();
            SuppliedFile { question, state, content }
        };
        Ok(Supply { files: offered.into_iter().map(supplied).collect() })
    }

    /// Gets the content of every offered file: from memory, and the rest in one exchange.
    async fn gather_contents(&mut self) -> Result<(), Status> {
        let replica = self.namespace.replica.clone();
        let tickets = self.offered.values().map(|file| file.ticket.clone());
        let wanted: BTreeSet<_> =
            tickets.filter(|it| !it.is_empty() && !self.contents.contains_key(it)).collect();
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
        let sent = match self.exchange(Ours::Lack(Lack { tickets: lacking.clone() })).await? {
            Theirs::Contents(sent) if sent.packed.len() == lacking.len() => sent.packed,
            _ => return Err(out_of_turn()),
        };
        for (claimed, packed) in lacking.into_iter().zip(sent) {
            let content = unpack(&packed, replica.limits.file_bytes);
            let content =
                content.map_err(|error| refuse(format!("a source is unusable: {error}")))?;
            if ticket(&content).as_ref() != claimed {
                return Err(refuse("a source does not match its ticket".into()));
            }
            replica.activity.totals.source_bytes.inc_by(content.len() as u64);
            replica.sources.insert(self.source_key(&claimed), content.clone());
            self.hold(claimed, content)?;
        }
        Ok(())
    }

    fn hold(&mut self, ticket: Bytes, content: Bytes) -> Result<(), Status> {
        let admitted = self.budget.admit(b"a source", content.len() as u64);
        admitted.map_err(|limit| Status::resource_exhausted(limit.to_string()))?;
        self.contents.insert(ticket, content);
        Ok(())
    }

    fn source_key(&self, ticket: &[u8]) -> Digest {
        KeyBuilder::new("source").field(&self.namespace.name).field(ticket).finish()
    }

    fn note(&mut self, offer: Offer) -> Result<(), Status> {
        for file in offer.files {
            let question = file.question.as_ref().ok_or_else(out_of_turn)?;
            self.offered.entry((question.look, self.tidy(question))).or_insert(file);
        }
        match self.offered.len() as u64 > self.namespace.replica.limits.files * 16 {
            true => Err(Status::resource_exhausted("too many files (SHADERCACHE_MAX_FILES)")),
            false => Ok(()),
        }
    }

    fn find(&self, question: &Question) -> Option<OfferedFile> {
        let offered = |look: Look| self.offered.get(&(look.into(), self.tidy(question)));
        let from_content = || {
            let state = offered(Look::Content)?.state.clone();
            let state =
                state.filter(|it| question.look() == Look::Kind && it.kind() != Kind::Other)?;
            let state = Some(State { digest: Bytes::new(), ..state });
            Some(OfferedFile { state, ..OfferedFile::default() })
        };
        offered(question.look()).cloned().or_else(from_content)
    }

    fn tidy(&self, question: &Question) -> Tidy {
        Tidy::new(&self.working_folder, &question.path)
    }

    async fn exchange(&mut self, turn: Ours) -> Result<Theirs, Status> {
        self.replies.send(Ok(reply(turn))).await.map_err(|_| left())?;
        self.hear().await
    }

    async fn hear(&mut self) -> Result<Theirs, Status> {
        let message = tokio::time::timeout(ANSWER_TIME, self.requests.message()).await;
        let message = message.map_err(|_| Status::aborted("the workstation does not answer"))?;
        message?.and_then(|message| message.turn).ok_or_else(left)
    }
}

/// Lets the workstation tell a long compile from a farm that hangs.
async fn show_life(replies: Replies, interval: Duration) -> std::convert::Infallible {
    loop {
        tokio::time::sleep(interval).await;
        drop(replies.try_send(Ok(reply(Ours::Working(Empty {})))));
    }
}

fn reply(turn: Ours) -> RemoteReply {
    RemoteReply { turn: Some(turn) }
}

fn refuse(why: String) -> Status {
    Status::invalid_argument(why)
}

fn left() -> Status {
    Status::cancelled("the workstation has left")
}

fn out_of_turn() -> Status {
    refuse("that message is out of turn".into())
}
