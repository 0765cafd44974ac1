//! Conversions for the messages of a `Compile` session.

use crate::convert::{all, digest_from_wire, digest_to_wire};
use crate::generated::{self as wire, client_turn, daemon_turn};
use shadercache_model::{ClientMessage, DaemonMessage, FilePath, Outcome, RELEASE, RequestError};

impl From<ClientMessage> for wire::ClientTurn {
    fn from(message: ClientMessage) -> Self {
        use client_turn::Turn;
        Self::from(match message {
            ClientMessage::Begin(begin) => Turn::Begin((*begin).into()),
            ClientMessage::OtherRelease(release) => {
                Turn::Begin(wire::Begin { release, ..wire::Begin::default() })
            }
            ClientMessage::Answers(states) => Turn::Answers(wire::Answers { states: all(states) }),
            ClientMessage::Supply(files) => Turn::Supply(wire::Supply { files: all(files) }),
            ClientMessage::Report(report) => Turn::Report((*report).into()),
            ClientMessage::Advantages(advantages) => Turn::Comparison(advantages.into()),
        })
    }
}

impl wire::ClientTurn {
    /// `is_local` says that the daemon's own user has sent it.
    pub fn into_message(self, is_local: bool) -> Result<ClientMessage, RequestError> {
        use client_turn::Turn;
        Ok(match self.turn {
            Some(Turn::Begin(begin)) if begin.release != RELEASE => {
                ClientMessage::OtherRelease(begin.release)
            }
            Some(Turn::Begin(begin)) => ClientMessage::Begin(begin.into_begin(is_local)?.into()),
            Some(Turn::Answers(answers)) => ClientMessage::Answers(all(answers.states)),
            Some(Turn::Supply(supply)) => ClientMessage::Supply(all(supply.files)),
            Some(Turn::Report(report)) => ClientMessage::Report(Box::new(report.into())),
            Some(Turn::Comparison(advantages)) => ClientMessage::Advantages(advantages.into()),
            Some(Turn::Fragment(_)) | None => {
                return Err(RequestError::Invalid("that message is empty or unknown".into()));
            }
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
