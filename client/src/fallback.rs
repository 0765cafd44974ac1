//! Why a compile gets no result from the cache, and what is done about it.
//!
//! The launcher, occ's command line and batches all ask [`NoResult::fall_back`]. Unless it refuses,
//! they then compile without the cache: the bare compiler runs, or an ephemeral daemon builds. The
//! libraries return the reason with each result instead.

use crate::once;
use bstr::BString;
use shadercache_engine::RecordError;
use shadercache_model::{LimitExceeded, RequestError, Uncacheable};
use shadercache_observe::ToolchainError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum NoResult {
    #[error("the cache is disabled")]
    Disabled,
    /// No daemon can be reached or started. The user is told why, unless that was done before.
    #[error("{0}")]
    Unreachable(String),
    /// The daemon is stopped or wedged. That is for `stats` and `doctor` to say, as it may pass.
    #[error("the daemon does not answer")]
    Silent,
    /// The statistics count this reason.
    #[error("{0}")]
    Uncacheable(String),
    #[error("cannot read {0}")]
    UnreadableSource(BString),
    /// There is a result, but only the compiler itself can deliver it as it would.
    #[error("the result cannot be delivered")]
    Undeliverable,
    #[error("it was interrupted")]
    Interrupted,
    #[error(transparent)]
    Request(#[from] RequestError),
}

/// What goes with a compile that runs without the cache.
pub struct Fallback {
    /// A line for the user.
    pub notice: Option<String>,
    /// What the daemon is to count, if it can be reached.
    pub count: Option<Count>,
}

pub enum Count {
    Uncacheable {
        reason: String,
    },
    /// The call is a hit or a miss already.
    Repeat,
}

impl NoResult {
    pub fn unreachable(error: impl std::fmt::Display) -> Self {
        Self::Unreachable(format!("{error:#}"))
    }

    /// An error means that the compile is not to run at all.
    pub fn fall_back(self) -> Result<Fallback, Self> {
        use RequestError::{Invalid, Runaway, TooLarge, Unsupported};
        let uncacheable = |reason: String| Some(Count::Uncacheable { reason });
        let (notice, count) = match self {
            Self::Interrupted | Self::Request(Runaway(_)) => return Err(self),
            Self::Unreachable(cause) if once::is_news(&cause) => (Some(cause), None),
            Self::Request(TooLarge(limit)) => (Some(not_cached(&limit)), uncacheable(limit)),
            Self::Uncacheable(reason) | Self::Request(Unsupported(reason) | Invalid(reason)) => {
                (None, uncacheable(reason))
            }
            Self::UnreadableSource(_) => {
                (None, uncacheable("a source is missing or no plain file".into()))
            }
            Self::Undeliverable => (None, Some(Count::Repeat)),
            Self::Disabled | Self::Silent | Self::Unreachable(_) | Self::Request(_) => (None, None),
        };
        Ok(Fallback { notice, count })
    }

    /// Whether the request itself is at fault, so that no other daemon would serve it.
    pub fn is_mistake(&self) -> bool {
        use RequestError::{Invalid, MissingTool};
        matches!(self, Self::UnreadableSource(_) | Self::Request(Invalid(_) | MissingTool(_)))
    }

    /// Whether the daemon has gone, makes way or has dropped this client. Every front end then
    /// repeats its request once, on a new connection.
    pub fn is_worth_repeating(&self) -> bool {
        matches!(self, Self::Request(RequestError::Unavailable(_) | RequestError::Timeout(_)))
    }

    /// Whether the request is past a limit, as it would be with any other daemon.
    pub fn is_limit(&self) -> bool {
        matches!(self, Self::Request(RequestError::Runaway(_) | RequestError::TooLarge(_)))
    }
}

/// The line that names a limit of size.
pub fn not_cached(limit: &impl std::fmt::Display) -> String {
    format!("not cached: {limit}")
}

impl From<LimitExceeded> for NoResult {
    fn from(limit: LimitExceeded) -> Self {
        Self::Request(limit.into())
    }
}

impl From<Uncacheable> for NoResult {
    fn from(reason: Uncacheable) -> Self {
        Self::Uncacheable(reason.to_string())
    }
}

impl From<RecordError> for NoResult {
    fn from(error: RecordError) -> Self {
        match error {
            RecordError::Limit(limit) => limit.into(),
            RecordError::Interrupted => Self::Interrupted,
            RecordError::System(error) => {
                Self::Uncacheable(format!("the compiler cannot be traced: {error}"))
            }
        }
    }
}

impl From<ToolchainError> for NoResult {
    fn from(error: ToolchainError) -> Self {
        match error {
            ToolchainError::Untraceable(RecordError::Limit(limit)) => limit.into(),
            error => Self::Uncacheable(error.to_string()),
        }
    }
}
