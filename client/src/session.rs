//! The client's end of a `Compile` session, whichever [`Transport`] carries it.

use crate::answerer::{Answerer, Files};
use crate::fallback::NoResult;
use crate::foresight::{Foresight, source_of};
use bstr::BString;
use bytes::Bytes;
use shadercache_model::{
    AccessKind, Addressee, Advantages, Begin, ClientMessage, CompileRequest, DaemonMessage,
    FileKind, Foreseen, InputBudget, Invocation, Outcome, Report, Request, RequestError,
};
use shadercache_platform::as_path;
use shadercache_settings::Settings;
use std::sync::Arc;

/// Carries the messages of one session.
pub trait Transport: Sized {
    /// Sends a message, and waits for the daemon's next one.
    async fn exchange(&mut self, message: ClientMessage) -> Result<DaemonMessage, RequestError>;

    /// Compares this process with the daemon's conditions. Only a transport that asks for them is
    /// sent them.
    fn compare(&mut self, _conditions: &[u8]) -> Advantages {
        Advantages::default()
    }

    /// What earlier sessions were asked, if this process has many.
    fn foresight(&self) -> Option<Arc<Foresight>> {
        None
    }

    /// The session has ended in order, so another one may follow on this transport.
    fn release(self) {}
}

/// A way to have sessions with a daemon.
pub trait Daemon {
    type Transport: Transport;

    /// `begin` is called again if the request has to be repeated.
    async fn request(
        &self,
        begin: impl Fn() -> Result<Begin, NoResult>,
        files: &impl Files,
    ) -> Result<Reply<Self::Transport>, NoResult>;
}

pub enum Reply<T> {
    Outcome(Outcome),
    Lease(Lease<T>),
}

/// The client is to run the compiler. Equal requests wait until it reports or drops this.
pub struct Lease<T> {
    pub fork_server: Option<Bytes>,
    pub is_first_part: bool,
    transport: T,
}

/// `invocation` is what `args` mean.
pub fn request(
    addressee: Addressee,
    args: Vec<BString>,
    invocation: &Invocation,
    settings: &Settings,
    files: &impl Files,
) -> Result<CompileRequest, NoResult> {
    let limits = settings.limits();
    let sources = invocation.sources().map(|path| {
        let state = files.look(AccessKind::Content, path, limits.file_bytes);
        if state.kind != FileKind::File {
            let size = std::fs::metadata(as_path(path)).map_or(0, |file| file.len());
            InputBudget::new(limits).admit(path, size)?;
            return Err(NoResult::UnreadableSource(path[..].into()));
        }
        Ok(state)
    });
    let sources = sources.collect::<Result<_, _>>()?;
    Ok(CompileRequest { sources, ..CompileRequest::new(addressee, args, files.working_folder()?) })
}

/// The first message of a session.
pub fn begin(request: CompileRequest, settings: &Settings) -> Begin {
    Begin::new(Request::Compile(request), settings.preferences.clone())
}

/// Answers the daemon's queries until it gives a result or a lease.
pub async fn run<T: Transport>(
    mut transport: T,
    mut begin: Begin,
    files: &impl Files,
) -> Result<Reply<T>, NoResult> {
    let mut answerer = Answerer::new(begin.preferences.limits, files);
    let mut lesson = transport.foresight().zip(source_of(&begin.request));
    let expected = lesson.as_ref().and_then(|(foresight, source)| foresight.expected(source));
    begin.foreseen =
        expected.map(|queries| Foreseen { states: answerer.states(&queries), queries });
    let mut message = ClientMessage::Begin(begin.into());
    loop {
        let reply = transport.exchange(message).await?;
        match (lesson.take(), &reply) {
            (Some((foresight, source)), DaemonMessage::Ask(asked)) => foresight.note(source, asked),
            (None, _) | (_, DaemonMessage::Outcome(_)) => {}
            (Some((foresight, source)), _) => foresight.forget(&source),
        }
        message = match reply {
            DaemonMessage::Ask(queries) => ClientMessage::Answers(answerer.states(&queries)),
            DaemonMessage::Need { queries, search_folders } => {
                ClientMessage::Supply(answerer.needed(queries, &search_folders)?)
            }
            DaemonMessage::Wish(queries) => ClientMessage::Supply(answerer.wished(queries)),
            DaemonMessage::Conditions(conditions) => {
                ClientMessage::Advantages(transport.compare(&conditions))
            }
            DaemonMessage::Lease { fork_server, is_first_part } => {
                return Ok(Reply::Lease(Lease { fork_server, is_first_part, transport }));
            }
            DaemonMessage::Outcome(outcome) => {
                transport.release();
                return Ok(Reply::Outcome(outcome));
            }
        };
    }
}

impl<T: Transport> Lease<T> {
    /// The daemon answers with the result, or with a lease for the whole compile.
    pub async fn report_first_part(mut self, report: Report) -> Result<Reply<T>, RequestError> {
        match self.transport.exchange(ClientMessage::Report(report.into())).await? {
            DaemonMessage::Lease { fork_server, is_first_part: false } => {
                Ok(Reply::Lease(Self { fork_server, is_first_part: false, ..self }))
            }
            DaemonMessage::Outcome(outcome) => {
                self.transport.release();
                Ok(Reply::Outcome(outcome))
            }
            _ => Err(broken_off()),
        }
    }

    /// Returns the daemon's notice once it has stored the result. A compile stands, stored or not.
    pub async fn report(mut self, report: Report) -> String {
        match self.transport.exchange(ClientMessage::Report(report.into())).await {
            Ok(DaemonMessage::Outcome(outcome)) => outcome.notice,
            _ => String::new(),
        }
    }
}

pub fn broken_off() -> RequestError {
    RequestError::Unavailable("the daemon broke off".into())
}
