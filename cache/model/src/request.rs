//! Who may ask for what, and why a request may end without a result.

use crate::limits::LimitExceeded;

/// What a caller may do. Each role includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It gets hits.
    Read,
    /// It may also have misses compiled.
    Compile,
    /// It may also store results of its own, and purge.
    Write,
}

impl Role {
    /// The word for it in a token file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Compile => "compile",
            Self::Write => "write",
        }
    }
}

/// Why a request has no result. A compile that fails is a result, and no error.
///
/// The texts cross from the daemon to its client, so most variants hold them as they are shown.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    /// Nobody waits for the result any more.
    #[error("the client has left")]
    Withdrawn,
    /// The other side did not answer in time.
    #[error("{0}")]
    Timeout(String),
    /// An input or the result is past a limit of size. The compiler itself may well finish.
    #[error("{0}")]
    TooLarge(String),
    /// The compile ran past a limit of time, memory or nesting, as it would anywhere else.
    #[error("{0}")]
    Runaway(String),
    /// The daemon is full, ending or out of reach.
    #[error("{0}")]
    Unavailable(String),
    /// The caller's role does not allow it.
    #[error("{0}")]
    Denied(String),
    /// The request is malformed.
    #[error("{0}")]
    Invalid(String),
    /// A tool that the request needs is not installed.
    #[error("{0}")]
    MissingTool(String),
    /// This daemon cannot serve the request, though another might.
    #[error("{0}")]
    Unsupported(String),
    /// Something went wrong on our side.
    #[error("{0}")]
    Aborted(String),
    /// Nothing is stored, and nothing can compute it.
    #[error("nothing is stored under this key")]
    Absent,
}

impl From<LimitExceeded> for RequestError {
    fn from(limit: LimitExceeded) -> Self {
        if limit.is_size() {
            Self::TooLarge(limit.to_string())
        } else {
            Self::Runaway(limit.to_string())
        }
    }
}
