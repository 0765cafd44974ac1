//! The messages of a `Compile` session, in the model's types. `compile.proto` gives their order.

use crate::convert::{all, digest_from_wire, digest_to_wire};
use crate::generated::{self as wire, client_turn, daemon_turn};
use bytes::Bytes;
use shadercache_model::{
    Addressee, CompileRequest, FilePath, FileQuery, FileState, Outcome, Priority, RELEASE, Report,
    RequestError, SuppliedFile,
};

pub enum ClientMessage {
    Begin(Box<wire::Begin>),
    /// One state for each query, in order.
    Answers(Vec<FileState>),
    /// What was needed, and what the client expects to be needed next.
    Supply(Vec<SuppliedFile>),
    Report(Box<Report>),
    Comparison(wire::Comparison),
}

pub enum DaemonMessage {
    Ask(Vec<FileQuery>),
    /// The content of files is wanted too. Includes are looked for in `search_folders`.
    Need {
        queries: Vec<FileQuery>,
        search_folders: Vec<FilePath>,
    },
    /// As `Need`, for files that the compile may not use, so that no limit ends it.
    Wish(Vec<FileQuery>),
    /// The client is to run the compiler: a fork from this fork server, or else a new process.
    Lease {
        fork_server: Option<Bytes>,
        /// Whether only the first part of a compile with a cutoff is to run.
        is_first_part: bool,
    },
    /// The client is to compare these with its own.
    Conditions(Bytes),
    Outcome(Outcome),
}

/// What else a `Begin` holds is about its session, or its caller's context.
impl TryFrom<wire::Begin> for CompileRequest {
    type Error = RequestError;

    fn try_from(begin: wire::Begin) -> Result<Self, RequestError> {
        if begin.release != RELEASE {
            return Err(RequestError::Unsupported(format!("the daemon is of release {RELEASE}")));
        }
        let addressee = match begin.job {
            Some(wire::begin::Job::Launch(launch)) => Addressee::Compiler {
                name: launch.compiler,
                toolchain: launch.toolchain.unwrap_or_default().into(),
            },
            Some(wire::begin::Job::Build(build)) => {
                Addressee::Occ { parsed: build.request.clone(), search: build.into() }
            }
            Some(wire::begin::Job::Hooked(_)) | None => {
                return Err(RequestError::Invalid("the request names no job".into()));
            }
        };
        Ok(Self {
            addressee,
            args: begin.args.iter().map(|arg| arg[..].into()).collect(),
            working_folder: begin.working_folder[..].into(),
            sources: all(begin.sources),
            lists_inputs: begin.list_inputs,
            outputs: begin.outputs,
            streams: begin.streams,
            is_in_memory: begin.in_memory,
        })
    }
}

impl wire::Foreseen {
    pub fn new(queries: &[FileQuery], states: Vec<FileState>) -> Self {
        Self { questions: all(queries.to_vec()), states: all(states) }
    }

    /// `None` unless these are just the queries that were foreseen.
    pub fn answers_to(self, queries: &[FileQuery]) -> Option<Vec<FileState>> {
        let foreseen = self.questions.into_iter().map(FileQuery::from);
        let is_whole = self.states.len() == queries.len();
        (is_whole && foreseen.eq(queries.iter().cloned())).then(|| all(self.states))
    }
}

crate::convert::same_variants!(Priority, wire::Priority: Background, Normal, Interactive);

impl From<ClientMessage> for wire::ClientTurn {
    fn from(message: ClientMessage) -> Self {
        use client_turn::Turn;
        Self::from(match message {
            ClientMessage::Begin(begin) => Turn::Begin(*begin),
            ClientMessage::Answers(states) => Turn::Answers(wire::Answers { states: all(states) }),
            ClientMessage::Supply(files) => Turn::Supply(wire::Supply { files: all(files) }),
            ClientMessage::Report(report) => Turn::Report((*report).into()),
            ClientMessage::Comparison(comparison) => Turn::Comparison(comparison),
        })
    }
}

impl wire::ClientTurn {
    /// `None` for a fragment, or a message that is empty or unknown.
    pub fn into_message(self) -> Option<ClientMessage> {
        use client_turn::Turn;
        Some(match self.turn? {
            Turn::Begin(begin) => ClientMessage::Begin(begin.into()),
            Turn::Answers(answers) => ClientMessage::Answers(all(answers.states)),
            Turn::Supply(supply) => ClientMessage::Supply(all(supply.files)),
            Turn::Report(report) => ClientMessage::Report(Box::new(report.into())),
            Turn::Comparison(comparison) => ClientMessage::Comparison(comparison),
            Turn::Fragment(_) => return None,
        })
    }
}

impl From<DaemonMessage> for wire::DaemonTurn {
    fn from(message: DaemonMessage) -> Self {
        use daemon_turn::Turn;
        Self::from(match message {
            DaemonMessage::Ask(queries) => Turn::Ask(wire::Ask { questions: all(queries) }),
            DaemonMessage::Need { queries, search_folders } => Turn::Need(wire::Need {
                questions: all(queries),
                search_folders: search_folders.into_iter().map(FilePath::into_bytes).collect(),
            }),
            DaemonMessage::Wish(queries) => {
                Turn::Wish(wire::Need { questions: all(queries), search_folders: Vec::new() })
            }
            DaemonMessage::Lease { fork_server, is_first_part } => Turn::Lease(wire::Lease {
                parked: fork_server.unwrap_or_default(),
                first_part: is_first_part,
            }),
            DaemonMessage::Conditions(encoded) => Turn::Conditions(wire::Conditions { encoded }),
            DaemonMessage::Outcome(outcome) => Turn::Outcome(outcome.into()),
        })
    }
}

impl wire::DaemonTurn {
    /// `None` for a fragment, or a message that is empty or unknown.
    pub fn into_message(self) -> Option<DaemonMessage> {
        use daemon_turn::Turn;
        Some(match self.turn? {
            Turn::Ask(ask) => DaemonMessage::Ask(all(ask.questions)),
            Turn::Need(need) => DaemonMessage::Need {
                queries: all(need.questions),
                search_folders: all(need.search_folders),
            },
            Turn::Wish(wish) => DaemonMessage::Wish(all(wish.questions)),
            Turn::Lease(lease) => DaemonMessage::Lease {
                fork_server: Some(lease.parked).filter(|address| !address.is_empty()),
                is_first_part: lease.first_part,
            },
            Turn::Conditions(conditions) => DaemonMessage::Conditions(conditions.encoded),
            Turn::Outcome(outcome) => DaemonMessage::Outcome(outcome.into()),
            Turn::Fragment(_) => return None,
        })
    }
}

impl From<Outcome> for wire::Outcome {
    fn from(outcome: Outcome) -> Self {
        Self {
            run: outcome.run.map(Into::into),
            hit: outcome.hit,
            notice: outcome.notice,
            entry_id: digest_to_wire(outcome.entry_id),
            report: outcome.report.map(|report| Box::new((*report).into())),
            inputs: all(outcome.inputs),
        }
    }
}

impl From<wire::Outcome> for Outcome {
    fn from(outcome: wire::Outcome) -> Self {
        Self {
            run: outcome.run.map(Into::into),
            hit: outcome.hit,
            notice: outcome.notice,
            entry_id: digest_from_wire(&outcome.entry_id),
            report: outcome.report.map(|report| Box::new((*report).into())),
            inputs: all(outcome.inputs),
        }
    }
}
