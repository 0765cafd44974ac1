//! Why a service did not compile. `stats` and `doctor` show these texts.

use crate::remote_api::{describe, is_refusal};
use bazel_remote_apis::google::rpc;
use shadercache_model::RequestError;
use tonic::{Code, Status};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExecutorError {
    #[error(transparent)]
    Caller(#[from] RequestError),
    #[error("SHADERCACHE_EXECUTOR must be grpc://HOST:PORT/INSTANCE or grpcs://HOST:PORT/INSTANCE")]
    Address,
    #[error("SHADERCACHE_EXECUTOR_HEADERS has a name or a value that no header can have")]
    Header,
    #[error("SHADERCACHE_EXECUTOR_HEADERS needs grpcs://, except on loopback")]
    HeadersInTheClear,
    #[error("{0}")]
    Settings(String),
    #[error("the service does not offer {0}")]
    Incapable(&'static str),
    #[error("the service takes no file of {0} bytes")]
    TooLarge(i64),
    #[error("the service does not answer")]
    Silent,
    /// Another try may well succeed.
    #[error("{0}")]
    Passing(String),
    /// The service no longer has a blob or an operation.
    #[error("{0}")]
    Lost(String),
    #[error("{0}")]
    Refused(String),
    #[error("the service's answer is malformed")]
    Malformed,
    #[error("the compiler cannot be sent: {0}")]
    Toolchain(String),
    #[error("the service's worker ended with status {0}: {1}")]
    Worker(i32, String),
    #[error("the service ran past the time limit (SHADERCACHE_MAX_COMPILE_TIME)")]
    Timeout,
    /// What the worker says of one job.
    #[error("{0}")]
    Job(String),
    #[error("the compile needs a file that was not sent, or one has changed")]
    Misfit,
}

impl From<Status> for ExecutorError {
    fn from(status: Status) -> Self {
        let text = describe(&status);
        match status.code() {
            Code::NotFound | Code::FailedPrecondition => Self::Lost(text),
            _ if is_refusal(&status) => Self::Refused(text),
            _ => Self::Passing(text),
        }
    }
}

/// A status inside a message.
pub fn check(status: Option<rpc::Status>) -> Result<(), ExecutorError> {
    match status.filter(|status| status.code != 0) {
        Some(status) => Err(Status::new(status.code.into(), status.message).into()),
        None => Ok(()),
    }
}
