//! Chooses where a pipeline runs: in this daemon's sandbox, at the client, or as plain subprocesses.

use crate::optimiser::Cutoffs;
use crate::plain_stages::PlainStages;
use crate::stage_runner::{Stages, Stopped};
use crate::tools::{ToolResolver, ToolSet, Unusable};
use shadercache_engine::{CancellationToken, Context, Engine};
use shadercache_model::{NotStored, RequestError};
use shadercache_observe::tracing_refusal;
use shadercache_pipeline::StageRunner;
use shadercache_run::{RunError, Runner, Sources};
use std::path::Path;

/// One run of a pipeline, on a blocking thread that has a core.
pub(crate) struct PipelineRun<'a> {
    pub engine: &'a Engine,
    pub runner: &'a Runner,
    pub resolver: &'a ToolResolver,
    pub context: &'a Context,
    pub tools: &'a ToolSet,
    /// The caller's, if the front end reads its files.
    pub working_folder: Option<&'a Path>,
    pub withdrawn: &'a CancellationToken,
    /// Set if its front end may be cut off.
    pub cutoffs: Option<&'a Cutoffs<'a>>,
}

/// What a pipeline gave, and how it ran.
pub(crate) struct Finished<T> {
    pub output: T,
    /// Whether the front ends ran warm.
    pub warm: bool,
    pub not_stored: Option<NotStored>,
}

impl PipelineRun<'_> {
    /// `None` if the client is to have it built.
    pub fn run<T>(
        &self,
        user_files: &mut (dyn Sources + Send),
        pipeline: impl Fn(&dyn StageRunner) -> T,
    ) -> Result<Option<Finished<T>>, RequestError> {
        let mut attempt = self.in_sandbox(user_files, &pipeline);
        // A file such as the loader's cache may be rewritten, and the tool still be the same.
        if let Err(Stopped::Unusable(Unusable::NotRun(_, RunError::ToolChanged))) = attempt {
            self.tools.forget_installed();
            attempt = self.in_sandbox(user_files, &pipeline);
        }
        let why = match attempt {
            Ok(finished) => return Ok(Some(finished)),
            Err(Stopped::Request(error)) => return Err(error),
            Err(Stopped::Unusable(why)) => why,
        };
        tracing::debug!(%why, "cannot run a pipeline in the sandbox");
        self.tools.forget_installed();
        if self.tools.can_be_leased() {
            return Ok(None);
        }
        if !self.may_use_subprocesses() {
            return Err(RequestError::Aborted(why.to_string()));
        }
        self.as_subprocesses(user_files, &pipeline).map(Some)
    }

    /// A plain subprocess would read the daemon's files in place of the caller's.
    fn may_use_subprocesses(&self) -> bool {
        let has_callers_files = self.working_folder.is_none() || self.tools.is_ephemeral();
        self.context.caller.is_local() && has_callers_files
    }

    fn in_sandbox<T>(
        &self,
        user_files: &mut (dyn Sources + Send),
        pipeline: impl Fn(&dyn StageRunner) -> T,
    ) -> Result<Finished<T>, Stopped> {
        let installed = self.resolver.installed(self.tools).map_err(Stopped::Unusable)?;
        // It would end before a worker has paid for its self-check.
        if let Some(refusal) = self.tools.is_ephemeral().then(tracing_refusal).flatten() {
            return Err(Stopped::Unusable(Unusable::NoSandbox(refusal)));
        }
        let stages = Stages::new(
            self.engine,
            self.runner,
            self.context,
            self.cutoffs,
            &installed,
            user_files,
            self.tools.can_be_leased() || self.may_use_subprocesses(),
        );
        let output = pipeline(&stages);
        Ok(Finished { output, warm: stages.finish()?, not_stored: None })
    }

    fn as_subprocesses<T>(
        &self,
        user_files: &mut (dyn Sources + Send),
        pipeline: impl Fn(&dyn StageRunner) -> T,
    ) -> Result<Finished<T>, RequestError> {
        let limits = self.context.limits;
        let stages = PlainStages::new(
            &self.resolver.private_folder,
            self.tools,
            self.working_folder,
            limits,
            self.withdrawn,
            user_files,
        );
        let stages = stages.map_err(|error| {
            RequestError::Aborted(format!("cannot make a temporary folder: {error}"))
        })?;
        let before = self.resolver.installed(self.tools);
        let output = pipeline(&stages);
        let problem = stages.finish()?;
        let not_stored = match before {
            Ok(tools) if !self.resolver.still_has(&tools) => Some(NotStored::Changed.to_string()),
            // Nothing has recorded what the script itself read or ran.
            Ok(_) if self.tools.toolchain.scripted => {
                Some(NotStored::Unsure("a wrapper script").to_string())
            }
            Ok(_) => problem.map(|problem| problem.to_string()),
            Err(unusable) => Some(unusable.to_string()),
        };
        let not_stored = not_stored.map(NotStored::NoSandbox);
        Ok(Finished { output, warm: false, not_stored })
    }
}
