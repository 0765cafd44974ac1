//! The daemon's end of a `Compile` stream.

use super::patience::{HOLDING_A_CORE, ORDINARY, Patience};
use shadercache_proto::client_turn::Turn as Theirs;
use shadercache_proto::daemon_turn::Turn as Ours;
use shadercache_proto::{
    Ask, Begin, ClientTurn, DaemonTurn, Lease, Need, Outcome, Question, Reassembly, Report, State,
    SuppliedFile, Turn,
};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::Status;

pub type Turns = ReceiverStream<Result<DaemonTurn, Status>>;
type Incoming = Pin<Box<dyn Stream<Item = Result<ClientTurn, Status>> + Send>>;

/// Clones talk to the same client, one exchange at a time.
#[derive(Clone)]
pub struct Dialogue {
    outgoing: mpsc::Sender<Result<DaemonTurn, Status>>,
    incoming: Arc<Mutex<Incoming>>,
    patience: Patience,
}

impl Dialogue {
    pub fn new(
        incoming: impl Stream<Item = Result<ClientTurn, Status>> + Send + 'static,
    ) -> (Self, Turns) {
        let (outgoing, turns) = mpsc::channel(2);
        let incoming: Arc<Mutex<Incoming>> = Arc::new(Mutex::new(Box::pin(incoming)));
        (Self { outgoing, incoming, patience: Patience::default() }, turns.into())
    }

    pub fn with_patience(self, patience: Patience) -> Self {
        Self { patience, ..self }
    }

    pub async fn begin(&self) -> Result<Begin, Status> {
        self.begin_within(ORDINARY).await
    }

    /// Between requests a client holds nothing that others need, so it may take its time.
    pub async fn begin_again(&self) -> Result<Begin, Status> {
        self.begin_within(Duration::MAX).await
    }

    async fn begin_within(&self, limit: Duration) -> Result<Begin, Status> {
        match self.exchange(None, limit).await? {
            Theirs::Begin(begin) => Ok(begin),
            _ => Err(out_of_turn()),
        }
    }

    pub async fn ask(&self, questions: Vec<Question>) -> Result<Vec<State>, Status> {
        match self.exchange(Some(Ours::Ask(Ask { questions })), ORDINARY).await? {
            Theirs::Answers(answers) => Ok(answers.states),
            _ => Err(out_of_turn()),
        }
    }

    pub async fn need(&self, need: Need) -> Result<Vec<SuppliedFile>, Status> {
        match self.exchange(Some(Ours::Need(need)), HOLDING_A_CORE).await? {
            Theirs::Supply(supply) => Ok(supply.files),
            _ => Err(out_of_turn()),
        }
    }

    /// As [`Self::need`], but a file past a limit fails nothing.
    pub async fn wish(&self, questions: Vec<Question>) -> Result<Vec<SuppliedFile>, Status> {
        match self
            .exchange(Some(Ours::Wish(Need { questions, ..Need::default() })), ORDINARY)
            .await?
        {
            Theirs::Supply(supply) => Ok(supply.files),
            _ => Err(out_of_turn()),
        }
    }

    /// The client keeps the time limit, as a batch may first wait for a core. Equal requests have a
    /// limit of their own.
    pub async fn lease(&self, lease: Lease) -> Result<Report, Status> {
        match self.exchange(Some(Ours::Lease(lease)), Duration::MAX).await? {
            Theirs::Report(report) => Ok(report),
            _ => Err(out_of_turn()),
        }
    }

    pub async fn conclude(&self, outcome: Outcome) -> Result<(), Status> {
        self.send(Ours::Outcome(outcome)).await
    }

    pub async fn fail(&self, status: Status) {
        // The client may have left.
        drop(self.patience.wait(ORDINARY, self.outgoing.send(Err(status))).await);
    }

    /// Completes when the client has left.
    pub async fn withdrawn(&self) {
        self.outgoing.closed().await;
    }

    pub fn is_withdrawn(&self) -> bool {
        self.outgoing.is_closed()
    }

    async fn send(&self, turn: Ours) -> Result<(), Status> {
        for message in DaemonTurn::from(turn).into_messages() {
            self.patience
                .wait(ORDINARY, self.outgoing.send(Ok(message)))
                .await?
                .map_err(|_| left())?;
        }
        Ok(())
    }

    async fn exchange(&self, ours: Option<Ours>, limit: Duration) -> Result<Theirs, Status> {
        let mut incoming = self.incoming.lock().await;
        if let Some(turn) = ours {
            self.send(turn).await?;
        }
        let mut reassembly = Reassembly::default();
        loop {
            let message = self.patience.wait(limit, incoming.next()).await?;
            if let Some(whole) = reassembly.add(message.ok_or_else(left)??)? {
                return whole.turn.ok_or_else(out_of_turn);
            }
        }
    }
}

fn left() -> Status {
    Status::cancelled("the client has left")
}

fn out_of_turn() -> Status {
    Status::invalid_argument("that message is out of turn")
}
