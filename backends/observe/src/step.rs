//! The programs of a driver that a recorder can have done as compiles of their own.

use crate::environment::Environment;
use crate::identity::Identity;
use bstr::BString;
use shadercache_model::{FilePath, NotStored, Observation, Output, Run, StepKind};

/// A program that a driver is about to start, in this process's working folder.
pub struct Step {
    pub kind: StepKind,
    pub program: FilePath,
    pub args: Vec<BString>,
    pub environment: Environment,
}

/// A step whose outputs are in their places.
pub struct FinishedStep {
    pub identity: Identity,
    pub outputs: Vec<Output>,
    pub run: Run,
    pub observations: Vec<Observation>,
    /// Why the observations may not be all.
    pub problem: Option<NotStored>,
}

/// With `None` the driver runs the step itself.
pub type StepRunner<'a> = &'a dyn Fn(&Step) -> Option<FinishedStep>;
