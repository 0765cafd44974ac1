//! Why a task did not run, or did not run warm.

use bstr::BString;
use shadercache_model::LimitExceeded;
use shadercache_observe::RecordError;
use std::io;
use std::sync::Arc;

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
    /// Nobody waits for the result any more.
    #[error("the request was withdrawn")]
    Withdrawn,
    /// A new process may well work.
    #[error(transparent)]
    NotWarm(#[from] NotWarm),
    #[error("the compiler resolves {0}, which is a link")]
    Link(BString),
    #[error("{0} is machine code, which the compiler might load")]
    MachineCode(BString),
    #[error("the compiler was replaced while it ran")]
    ToolChanged,
    #[error(transparent)]
    System(#[from] io::Error),
}

impl From<RecordError> for RunError {
    fn from(error: RecordError) -> Self {
        match error {
            RecordError::Limit(limit) => limit.into(),
            RecordError::Interrupted => Self::Withdrawn,
            RecordError::System(error) => error.into(),
        }
    }
}

/// Why a toolchain, or one task, needs a new process. `doctor` prints these.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NotWarm {
    #[error("it has no warm mode")]
    NoWarmMode,
    #[error("persistent workers and fork servers need Linux")]
    NotLinux,
    #[error("it is started through a wrapper")]
    Wrapper,
    #[error("LD_PRELOAD or LD_AUDIT is set")]
    LoaderVariables,
    #[error("it is a static program")]
    Static,
    #[error("the daemon finds another program at its path")]
    OtherProgram,
    #[error("it does not take the preloaded library")]
    NotReady,
    #[error("it loaded {0}, which is no part of its toolchain")]
    UnknownLibrary(BString),
    #[error("its persistent worker ended unexpectedly")]
    WorkerLost,
    #[error("{0} is not a plain file")]
    NotAPlainFile(BString),
    #[error("it wrote {0}, which is no output of its command line")]
    UnknownOutput(BString),
    #[error("it may have read memory that it never wrote")]
    UninitialisedMemory,
    #[error("the result holds the working folder")]
    WorkingFolder,
    #[error("its warm results differ from those of new processes")]
    ResultsDiffer,
    #[error("it fails every shader of its self-check")]
    FailsSamples,
    #[error("it cannot be kept alive: {0}")]
    Failed(Arc<RunError>),
}

impl From<RunError> for NotWarm {
    fn from(error: RunError) -> Self {
        match error {
            RunError::NotWarm(reason) => reason,
            error => Self::Failed(Arc::new(error)),
        }
    }
}

impl From<io::Error> for NotWarm {
    fn from(error: io::Error) -> Self {
        RunError::System(error).into()
    }
}
