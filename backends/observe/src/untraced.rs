//! The tracer of a system that has none. It declines before anything has run.

use crate::environment::Environment;
use crate::hasher::FileHasher;
use crate::identity::Identity;
use crate::recording::Recording;
use crate::step::StepRunner;
use shadercache_engine::{RecordError, Recorder};
use shadercache_key::Job;
use shadercache_model::{Limits, Observation, Report, Run};
use shadercache_platform::streams::Layout;
use std::io;
use std::process::Command;
use std::sync::LazyLock;

pub struct SeccompRecorder<'a> {
    pub identity: &'a Identity,
    pub hasher: &'a FileHasher,
    pub layout: Layout,
    pub environment: &'a Environment,
    pub steps: Option<StepRunner<'a>>,
}

impl Recorder for SeccompRecorder<'_> {
    fn record(&self, _: &Job, _: Option<&[u8]>, _: Limits) -> Result<(Run, Report), RecordError> {
        Err(declined())
    }
}

pub(crate) fn record_command(
    _: Command,
    _: &[u8],
    _: &FileHasher,
    _: Limits,
) -> Result<Recording, RecordError> {
    Err(declined())
}

pub fn inputs_of(
    _: Command,
    _: &[u8],
    _: &FileHasher,
) -> Result<(Run, Vec<Observation>), RecordError> {
    Err(declined())
}

fn declined() -> RecordError {
    refusal().into()
}

fn refusal() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "seccomp needs Linux")
}

pub fn tracing_refusal() -> Option<&'static io::Error> {
    static REFUSAL: LazyLock<io::Error> = LazyLock::new(refusal);
    Some(&REFUSAL)
}
