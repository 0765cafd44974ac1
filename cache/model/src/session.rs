//! The messages between a client and its daemon. `compile.proto` gives their order.

use crate::file::{FileQuery, FileState, SuppliedFile};
use crate::path::FilePath;
use crate::preferences::Preferences;
use crate::request::{Outcome, Priority, Request};
use crate::run::Report;
use bytes::Bytes;

/// The size past which no message is read. The configurable limits apply below it.
pub const MAX_MESSAGE_BYTES: usize = 2 << 30;

/// What a client says.
pub enum ClientMessage {
    /// It starts a session.
    Begin(Box<Begin>),
    /// A `Begin` that is not read, because it is of this other release.
    OtherRelease(String),
    /// One state for each query, in order.
    Answers(Vec<FileState>),
    /// What was needed, and what the client expects to be needed next.
    Supply(Vec<SuppliedFile>),
    /// The end of a lease.
    Report(Box<Report>),
    /// The answer to [`DaemonMessage::Conditions`].
    Advantages(Advantages),
}

/// What a daemon says.
pub enum DaemonMessage {
    /// The client is to say what is at these paths.
    Ask(Vec<FileQuery>),
    /// The content of files is wanted too.
    Need {
        /// The paths, and what is wanted of each.
        queries: Vec<FileQuery>,
        /// Where includes are looked for.
        search_folders: Vec<FilePath>,
    },
    /// As `Need`, for files that the compile may not use, so that no limit ends it.
    Wish(Vec<FileQuery>),
    /// The client is to run the compiler.
    Lease {
        /// The fork server to take a fork from. With none, a new process is started.
        fork_server: Option<Bytes>,
        /// Whether only the first part of a compile with a cutoff is to run.
        is_first_part: bool,
    },
    /// The daemon's sandbox, priority and limits, which the client is to compare with its own.
    Conditions(Bytes),
    /// It ends the session.
    Outcome(Outcome),
}

/// The first message of a session.
pub struct Begin {
    /// What is wanted.
    pub request: Request,
    /// The caller's settings.
    pub preferences: Preferences,
    /// Its place in the queue for a core.
    pub priority: Priority,
    /// Whether another session may follow on the same stream.
    pub keep_open: bool,
    /// Whether the client wants the daemon's conditions, unless the request is a hit.
    pub compares_conditions: bool,
    /// Whether the client can take a lease for the first part of a compile.
    pub runs_first_part: bool,
    /// The first `Ask` that the client expects, with its answers.
    pub foreseen: Option<Foreseen>,
}

impl Begin {
    /// For a session that carries this one request, and nothing special.
    pub fn new(request: Request, preferences: Preferences) -> Self {
        Self {
            request,
            preferences,
            priority: Priority::Normal,
            keep_open: false,
            compares_conditions: false,
            runs_first_part: false,
            foreseen: None,
        }
    }
}

/// Answers to queries that the daemon has yet to make.
pub struct Foreseen {
    /// What the client expects to be asked.
    pub queries: Vec<FileQuery>,
    /// One for each query, in order.
    pub states: Vec<FileState>,
}

impl Foreseen {
    /// `None` unless these are just the queries that were foreseen.
    pub fn answers_to(self, queries: &[FileQuery]) -> Option<Vec<FileState>> {
        (self.queries == queries && self.states.len() == queries.len()).then_some(self.states)
    }
}

/// What a client has over its daemon.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Advantages {
    /// A daemon that this client started would be worse in nothing and better in something. Two
    /// clients are never both freer than the other's daemon, so daemons do not take turns.
    pub is_freer: bool,
    /// A compiler would have a higher priority, a higher limit or more CPUs as this client's child.
    pub has_more_resources: bool,
}
