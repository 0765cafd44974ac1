//! Why a farm cannot be used. `stats` and `doctor` show these texts.

use crate::transport::{TlsError, root_cause};
use shadercache_model::printable;
use std::time::Duration;
use tonic::{Code, Status};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error("SHADERCACHE_SERVER must be https://HOST:PORT, or http:// on loopback")]
    Address,
    #[error("SHADERCACHE_TOKEN is not set")]
    NoToken,
    #[error("SHADERCACHE_TOKEN must be printable ASCII")]
    TokenText,
    /// The client could not read a file that the settings name.
    #[error("{0}")]
    Settings(String),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("no answer yet")]
    Connecting,
    #[error("the farm does not answer")]
    Silent,
    #[error("too slow for SHADERCACHE_SERVER_TIMEOUT, which is {0:?}")]
    TooSlow(Duration),
    #[error("the farm refuses the token")]
    Token,
    /// The farm does not have the entry.
    #[error("{0}")]
    Absent(String),
    /// A working farm has turned down this one call.
    #[error("{0}")]
    Refused(String),
    /// The connection or the replica has failed.
    #[error("{0}")]
    Broken(String),
    #[error("the farm ended the compile without a result")]
    NoResult,
}

impl LinkError {
    /// Whether the farm works, and asking again would give the same.
    pub(super) fn is_final(&self) -> bool {
        matches!(self, Self::Absent(_) | Self::Refused(_))
    }
}

impl From<Status> for LinkError {
    fn from(status: Status) -> Self {
        let cause = std::error::Error::source(&status).map(root_cause);
        let text = printable(cause.as_deref().unwrap_or(status.message()));
        match status.code() {
            Code::Unauthenticated => Self::Token,
            Code::NotFound => Self::Absent(text),
            Code::InvalidArgument
            | Code::OutOfRange
            | Code::FailedPrecondition
            | Code::PermissionDenied
            | Code::ResourceExhausted
            | Code::Aborted => Self::Refused(text),
            _ => Self::Broken(text),
        }
    }
}
