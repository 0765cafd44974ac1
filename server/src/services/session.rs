//! The daemon's end of a `Compile` stream.

use super::deadline::{Deadline, HOLDING_A_CORE, ORDINARY};
use bytes::Bytes;
use shadercache_actions::CallerFiles;
use shadercache_engine::{Caller, async_trait};
use shadercache_model::{
    Advantages, Begin, ClientMessage, DaemonMessage, FilePath, FileQuery, FileState, Foreseen,
    Outcome, Report, RequestError, SuppliedFile,
};
use shadercache_proto::{ClientTurn, DaemonTurn, Reassembly, Turn, from_status, to_status};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, MutexGuard, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::Status;

pub type Messages = ReceiverStream<Result<DaemonTurn, Status>>;

struct Incoming {
    pieces: Pin<Box<dyn Stream<Item = Result<ClientTurn, Status>> + Send>>,
    reassembly: Reassembly,
    /// A compile that has lost to a late hit may leave its last question behind.
    is_reply_due: bool,
}

/// The first message of a request.
pub enum Opening {
    Begin(Box<Begin>),
    OtherRelease(String),
}

/// It talks to its client one exchange at a time.
pub struct Session {
    outgoing: mpsc::Sender<Result<DaemonTurn, Status>>,
    incoming: Mutex<Incoming>,
    deadline: Deadline,
    /// Whether the client is the daemon's own user.
    is_local: bool,
    /// What the client has answered with its `Begin`.
    foreseen: parking_lot::Mutex<Option<Foreseen>>,
}

impl Session {
    /// Also returns what is to be sent to the client.
    pub fn new(
        incoming: impl Stream<Item = Result<ClientTurn, Status>> + Send + 'static,
        deadline: Deadline,
        caller: &Caller,
    ) -> (Arc<Self>, Messages) {
        let (outgoing, messages) = mpsc::channel(2);
        let (pieces, reassembly) = (Box::pin(incoming), Reassembly::default());
        let incoming = Mutex::new(Incoming { pieces, reassembly, is_reply_due: false });
        let (is_local, foreseen) = (caller.is_local(), None.into());
        (Arc::new(Self { outgoing, incoming, deadline, is_local, foreseen }), messages.into())
    }

    pub async fn begin(&self) -> Result<Opening, RequestError> {
        self.begin_within(ORDINARY).await
    }

    /// Between requests a client holds nothing that others need, so it may take its time.
    pub async fn begin_again(&self) -> Result<Opening, RequestError> {
        self.begin_within(Duration::MAX).await
    }

    async fn begin_within(&self, limit: Duration) -> Result<Opening, RequestError> {
        match self.exchange(None, limit).await? {
            ClientMessage::Begin(mut begin) => {
                *self.foreseen.lock() = begin.foreseen.take();
                Ok(Opening::Begin(begin))
            }
            ClientMessage::OtherRelease(release) => Ok(Opening::OtherRelease(release)),
            _ => Err(out_of_order()),
        }
    }

    /// The client keeps the time limit, as a batch may first wait for a core. Equal requests have a
    /// limit of their own.
    pub async fn lease(
        &self,
        fork_server: Option<Bytes>,
        is_first_part: bool,
    ) -> Result<Report, RequestError> {
        let lease = DaemonMessage::Lease { fork_server, is_first_part };
        match self.exchange(Some(lease), Duration::MAX).await? {
            ClientMessage::Report(report) => Ok(*report),
            _ => Err(out_of_order()),
        }
    }

    pub async fn compare(&self, conditions: Bytes) -> Result<Advantages, RequestError> {
        match self.exchange(Some(DaemonMessage::Conditions(conditions)), ORDINARY).await? {
            ClientMessage::Advantages(advantages) => Ok(advantages),
            _ => Err(out_of_order()),
        }
    }

    pub async fn conclude(&self, outcome: Outcome) -> Result<(), RequestError> {
        let _turn = self.take_turn().await?;
        self.send(DaemonMessage::Outcome(outcome)).await
    }

    pub async fn fail(&self, error: RequestError) {
        // The client may have left.
        drop(self.deadline.wait(ORDINARY, self.outgoing.send(Err(to_status(error)))).await);
    }

    /// Completes when the client has left.
    pub async fn withdrawn(&self) {
        self.outgoing.closed().await;
    }

    async fn supply(
        &self,
        message: DaemonMessage,
        limit: Duration,
    ) -> Result<Vec<SuppliedFile>, RequestError> {
        match self.exchange(Some(message), limit).await? {
            ClientMessage::Supply(files) => Ok(files),
            _ => Err(out_of_order()),
        }
    }

    async fn send(&self, message: DaemonMessage) -> Result<(), RequestError> {
        for piece in DaemonTurn::from(message).into_messages() {
            let sent = self.deadline.wait(ORDINARY, self.outgoing.send(Ok(piece))).await?;
            sent.map_err(|_| RequestError::Withdrawn)?;
        }
        Ok(())
    }

    async fn exchange(
        &self,
        message: Option<DaemonMessage>,
        limit: Duration,
    ) -> Result<ClientMessage, RequestError> {
        let mut incoming = self.take_turn().await?;
        if let Some(message) = message {
            self.send(message).await?;
            incoming.is_reply_due = true;
        }
        self.receive(&mut incoming, limit).await
    }

    /// Waits until no exchange is under way.
    async fn take_turn(&self) -> Result<MutexGuard<'_, Incoming>, RequestError> {
        let mut incoming = self.incoming.lock().await;
        if incoming.is_reply_due {
            self.receive(&mut incoming, ORDINARY).await?;
        }
        Ok(incoming)
    }

    async fn receive(
        &self,
        incoming: &mut Incoming,
        limit: Duration,
    ) -> Result<ClientMessage, RequestError> {
        loop {
            let piece = self.deadline.wait(limit, incoming.pieces.next()).await?;
            let piece = piece.ok_or(RequestError::Withdrawn)?;
            if let Some(whole) =
                piece.and_then(|piece| incoming.reassembly.add(piece)).map_err(from_status)?
            {
                incoming.is_reply_due = false;
                return whole.into_message(self.is_local);
            }
        }
    }
}

#[async_trait]
impl CallerFiles for Session {
    async fn ask(&self, queries: Vec<FileQuery>) -> Result<Vec<FileState>, RequestError> {
        let foreseen = self.foreseen.lock().take();
        if let Some(states) = foreseen.and_then(|foreseen| foreseen.answers_to(&queries)) {
            return Ok(states);
        }
        match self.exchange(Some(DaemonMessage::Ask(queries)), ORDINARY).await? {
            ClientMessage::Answers(states) => Ok(states),
            _ => Err(out_of_order()),
        }
    }

    async fn need(
        &self,
        queries: Vec<FileQuery>,
        search_folders: Vec<FilePath>,
    ) -> Result<Vec<SuppliedFile>, RequestError> {
        self.supply(DaemonMessage::Need { queries, search_folders }, HOLDING_A_CORE).await
    }

    async fn wish(&self, queries: Vec<FileQuery>) -> Result<Vec<SuppliedFile>, RequestError> {
        self.supply(DaemonMessage::Wish(queries), ORDINARY).await
    }
}

fn out_of_order() -> RequestError {
    RequestError::Invalid("that message is out of order".into())
}
