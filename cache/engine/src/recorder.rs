//! What sees the files that a compiler reads. It runs in the client, with the caller's rights.

use shadercache_key::Job;
use shadercache_model::{LimitExceeded, Limits, Report, Run};
use std::io;

/// Runs the caller's own compiler on the caller's real files, and records all that it finds there.
pub trait Recorder {
    /// Afterwards the outputs are in their places, and the diagnostics are not printed yet. A
    /// recorder that is not sure that it saw everything says so in [`Report::not_stored`].
    ///
    /// `fork_server` is the address of one that holds this compiler. A recorder may ignore it.
    fn record(
        &self,
        job: &Job,
        fork_server: Option<&[u8]>,
        limits: Limits,
    ) -> Result<(Run, Report), RecordError>;
}

/// Why a recorded run did not come to its end.
#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    /// The compile went past a limit.
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
    /// The caller got a signal such as Ctrl-C's.
    #[error("it was interrupted")]
    Interrupted,
    /// The system refused something that recording needs. The compiler may still run unrecorded.
    #[error(transparent)]
    System(#[from] io::Error),
}
