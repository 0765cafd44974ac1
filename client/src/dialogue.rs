//! The client's end of a `Compile` stream.

use crate::Connection;
use crate::answerer::{Answerer, Files};
use bstr::BString;
use bytes::Bytes;
use shadercache_model::Invocation;
use shadercache_model::{AccessKind, FileKind, InputBudget, LimitExceeded, RELEASE, Report, Run};
use shadercache_platform::{as_bytes, as_path};
use shadercache_proto::compiler_client::CompilerClient;
use shadercache_proto::session::Outcome;
use shadercache_proto::session::{ClientMessage, DaemonMessage};
use shadercache_proto::{Begin, ClientTurn, DaemonTurn, Reassembly, Turn, begin};
use shadercache_settings::Settings;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Status, Streaming};

#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    /// Compiling it another way would be refused too.
    #[error("{0}")]
    Limit(String),
    #[error("cannot read {0}")]
    UnreadableSource(BString),
    #[error("the working folder cannot be named: {0}")]
    NoWorkingFolder(std::io::Error),
    #[error("{}", .0.message())]
    Daemon(Status),
}

impl From<LimitExceeded> for CompileError {
    fn from(limit: LimitExceeded) -> Self {
        Self::Limit(limit.to_string())
    }
}

impl From<Status> for CompileError {
    fn from(status: Status) -> Self {
        match status.code() {
            Code::ResourceExhausted | Code::OutOfRange => Self::Limit(status.message().into()),
            _ => Self::Daemon(status),
        }
    }
}

impl CompileError {
    /// Whether another daemon might do better.
    pub fn is_daemons_fault(&self) -> bool {
        let is_ours = |code| matches!(code, Code::NotFound | Code::InvalidArgument);
        matches!(self, Self::Daemon(status) if !is_ours(status.code()))
    }
}

pub enum Verdict<Line = Box<Dialogue>> {
    Done(Outcome),
    /// The client is to run the compiler, and then report on this line.
    Lease(Option<Bytes>, Line),
}

/// The opening of a dialogue. `invocation` is what `args` mean.
pub fn begin(
    job: begin::Job,
    args: &[BString],
    invocation: &Invocation,
    settings: &Settings,
    hasher: &impl Files,
) -> Result<Begin, CompileError> {
    let limits = settings.limits();
    let sources = invocation.sources().map(|path| {
        let state = hasher.look(AccessKind::Content, path, limits.file_bytes);
        if state.kind != FileKind::File {
            let size = std::fs::metadata(as_path(path)).map_or(0, |file| file.len());
            InputBudget::new(limits).admit(path, size)?;
            return Err(CompileError::UnreadableSource(path.into()));
        }
        Ok(state.into())
    });
    let working_folder = std::env::current_dir().map_err(CompileError::NoWorkingFolder)?;
    Ok(Begin {
        release: RELEASE.into(),
        preferences: Some(settings.preferences.clone()),
        args: args.iter().map(|arg| Bytes::copy_from_slice(arg)).collect(),
        working_folder: Bytes::copy_from_slice(as_bytes(&working_folder)),
        sources: sources.collect::<Result<_, _>>()?,
        job: Some(job),
        ..Begin::default()
    })
}

/// Any number of these may run at once on one connection.
pub async fn compile(
    connection: &Connection,
    begin: Begin,
    hasher: &impl Files,
) -> Result<Verdict, CompileError> {
    let mut answerer = Answerer::new(&begin, hasher);
    let begin = Begin { keep_open: true, ..begin };
    let mut dialogue = match connection.take_open_stream() {
        Some(dialogue) => {
            send(&dialogue.outgoing, ClientMessage::Begin(begin.into()));
            dialogue
        }
        None => Dialogue::open(connection, begin).await?,
    };
    loop {
        match dialogue.receive().await? {
            DaemonMessage::Lease { fork_server: lease } => {
                return Ok(Verdict::Lease(lease, Box::new(dialogue)));
            }
            DaemonMessage::Outcome(outcome) => {
                connection.keep_open_stream(dialogue);
                return Ok(Verdict::Done(outcome));
            }
            query => send(&dialogue.outgoing, answerer.answer(query)?),
        }
    }
}

pub struct Dialogue {
    outgoing: mpsc::UnboundedSender<ClientTurn>,
    incoming: Streaming<DaemonTurn>,
}

impl Dialogue {
    async fn open(connection: &Connection, begin: Begin) -> Result<Self, Status> {
        let (outgoing, turns) = mpsc::unbounded_channel();
        send(&outgoing, ClientMessage::Begin(begin.into()));
        let mut client = CompilerClient::new(connection.channel.clone());
        let incoming = client.compile(UnboundedReceiverStream::new(turns)).await?.into_inner();
        Ok(Self { outgoing, incoming })
    }

    /// Returns the daemon's notice once it has stored the result. A compile stands, stored or not.
    pub async fn report(mut self, report: Report) -> String {
        send(&self.outgoing, ClientMessage::Report(report.into()));
        notice_of(self.receive().await)
    }

    async fn receive(&mut self) -> Result<DaemonMessage, Status> {
        let mut reassembly = Reassembly::default();
        loop {
            if let Some(whole) =
                reassembly.add(self.incoming.message().await?.ok_or_else(broken_off)?)?
            {
                return whole.into_message().ok_or_else(broken_off);
            }
        }
    }
}

fn send(outgoing: &mpsc::UnboundedSender<ClientTurn>, turn: ClientMessage) {
    for message in ClientTurn::from(turn).into_messages() {
        // If the daemon has gone, the next receive says so.
        let _ = outgoing.send(message);
    }
}

pub(crate) fn notice_of(last: Result<DaemonMessage, Status>) -> String {
    match last {
        Ok(DaemonMessage::Outcome(outcome)) => outcome.notice,
        _ => String::new(),
    }
}

/// The daemon's line for the user follows the compiler's own.
pub fn with_notice(mut run: Run, notice: &str) -> Run {
    if !notice.is_empty() {
        run.stderr = [&run.stderr[..], b"shadercache: ", notice.as_bytes(), b"\n"].concat().into();
    }
    run
}

pub(crate) fn broken_off() -> Status {
    Status::unavailable("the daemon broke off")
}
