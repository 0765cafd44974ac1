//! Runs a compile on the daemon's own workers, on files that the caller supplies.

use crate::compile::{Compile, Compiled, Plan};
use crate::files::RecordedFiles;
use crate::optimiser::Cutoffs;
use crate::pipelines::PipelineRun;
use crate::tools::{ToolResolver, ToolSet};
use crate::workers::{Workers, request_error};
use bstr::ByteSlice;
use shadercache_compilers::occ;
use shadercache_engine::{
    CancellationToken, Context, Engine, Executed, Executor, Reuse, async_trait,
};
use shadercache_key::reach::Tidy;
use shadercache_key::{CLOCK_MACROS, Job};
use shadercache_model::{NotStored, OutputFile, Report, RequestError, Run};
use shadercache_platform::as_path;
use shadercache_run::{NotWarm, Ran, RunError, Runner, Task, Tool};
use std::fmt::Display;
use std::sync::{Arc, OnceLock};

pub(crate) struct LocalExecutor<'a> {
    pub engine: &'a Arc<Engine>,
    pub workers: &'a Arc<Workers>,
    pub resolver: &'a Arc<ToolResolver>,
}

#[async_trait]
impl Executor<Compile> for LocalExecutor<'_> {
    async fn execute(
        &self,
        context: &Context,
        compile: &Arc<Compile>,
        reuse: Reuse,
    ) -> Result<Executed<Compiled>, RequestError> {
        let has_worker = reuse == Reuse::All && compile.job.compiler.persistent.is_some();
        if matches!(compile.plan, Plan::Own) && !has_worker && !compile.is_in_memory {
            return Ok(Executed::Declined);
        }
        let engine = self.engine.clone();
        let resolver = self.resolver.clone();
        let action = compile.clone();
        let context = Context { reuse, ..context.clone() };
        let report = self.workers.run(context.priority.clone(), move |runner, withdrawn| {
            let failure = OnceLock::new();
            let cutoffs = &Cutoffs::new(&engine, runner, &context, withdrawn);
            let context = &context;
            let execution =
                Execution { compile: &action, context, runner, withdrawn, cutoffs, failure };
            let report = match &action.plan {
                Plan::Own if action.is_in_memory => execution.on_memory().map(Some),
                Plan::Own => execution.on_persistent_worker(),
                Plan::Listed(tool) => execution.in_sandbox(tool).map(Some),
                Plan::Pipeline(request, tools) => {
                    execution.pipeline(&engine, &resolver, request, tools)
                }
                Plan::MissingTool(missing) => Err(missing.clone()),
            };
            let report = execution.failure.into_inner().map_or(report, Err)?;
            Ok::<_, RequestError>(
                report.map(|report| Report { cutoffs: cutoffs.take_reused(), ..report }),
            )
        });
        Ok(match report.await?? {
            Some(report) => {
                Executed::Ran { warm: report.warm, output: compile.output(report, false) }
            }
            None => Executed::Declined,
        })
    }
}

/// One compile, on the thread that has a core for it.
struct Execution<'a> {
    compile: &'a Compile,
    context: &'a Context,
    runner: &'a Runner,
    withdrawn: &'a CancellationToken,
    cutoffs: &'a Cutoffs<'a>,
    failure: OnceLock<RequestError>,
}

impl Execution<'_> {
    /// `None` if the client had better run it.
    fn on_persistent_worker(&self) -> Result<Option<Report>, RequestError> {
        let job = &self.compile.job;
        let run = |tool: &Tool| {
            let mut files = self.files();
            let run = |task: Task| self.runner.run_persistent(task, &mut files);
            let ran = self.cutoffs.run(self.task(tool), run)?;
            Ok(files.into_report(by_output(job, ran)?, true))
        };
        match self.runner.with_tool(Runner::tool_of_client, job.compiler, &job.toolchain, run) {
            Ok(report) => Ok(Some(report)),
            Err(RunError::Limit(limit)) => Err(limit.into()),
            Err(error) => {
                tracing::debug!(%error, "leasing the compile to the client");
                Ok(None)
            }
        }
    }

    /// The client has no files to run it on, so whatever cannot run warm runs in the sandbox.
    fn on_memory(&self) -> Result<Report, RequestError> {
        let Job { compiler, toolchain, .. } = &self.compile.job;
        let unsupported = |why: &dyn Display| {
            RequestError::Unsupported(format!("{} cannot run on memory: {why}", compiler.name()))
        };
        if toolchain.scripted {
            return Err(unsupported(&NotWarm::Wrapper));
        }
        if !compiler.runs_on_memory() {
            return Err(unsupported(&"it may start other programs"));
        }
        let run = |tool: &Tool| self.run_on_supplied_files(tool);
        self.runner.with_tool(Runner::same_tool, compiler, toolchain, run).map_err(|error| {
            match error {
                RunError::Limit(limit) => limit.into(),
                error => unsupported(&error),
            }
        })
    }

    fn run_on_supplied_files(&self, tool: &Tool) -> Result<Report, RunError> {
        let mut files = self.files();
        let ran = self.cutoffs.run(self.task(tool), |task| match self.context.reuse {
            Reuse::All => self.runner.run(task, &mut files),
            Reuse::Results | Reuse::Nothing => self.runner.run_sandboxed(task, &mut files),
        })?;
        let warm = ran.warm;
        Ok(files.into_report(by_output(&self.compile.job, ran)?, warm))
    }

    /// A network peer's miss runs here or not at all: the daemon would have only the peer's word
    /// for what a leased compile gave.
    fn in_sandbox(&self, tool: &Tool) -> Result<Report, RequestError> {
        // The self-check is no part of the compile's time, and its verdict is asked for again.
        if self.context.reuse == Reuse::All {
            drop(self.runner.check_warm(tool));
        }
        self.run_on_supplied_files(tool).map_err(|error| match error {
            RunError::Limit(limit) => limit.into(),
            error => request_error("the farm's sandbox cannot run this", error),
        })
    }

    /// `None` if the client is to have it built.
    fn pipeline(
        &self,
        engine: &Engine,
        resolver: &ToolResolver,
        request: &occ::Request,
        tools: &ToolSet,
    ) -> Result<Option<Report>, RequestError> {
        let Self { compile, context, runner, withdrawn, .. } = *self;
        let working_folder = Some(as_path(&compile.job.working_folder));
        let cutoffs = Some(self.cutoffs);
        let run = PipelineRun {
            engine,
            runner,
            resolver,
            context,
            tools,
            working_folder,
            withdrawn,
            cutoffs,
        };
        let mut files = self.files();
        let finished =
            run.run(&mut files, |stages| shadercache_pipeline::build(request, stages))?;
        let Some(finished) = finished else { return Ok(None) };
        let mut report = files.into_report(finished.output, finished.warm);
        if finished.not_stored.is_some() {
            // The subprocesses may have read more.
            report.observations.clear();
            report.not_stored = finished.not_stored;
        } else if compile.job.args.iter().any(|arg| reads_clock(arg)) {
            report.not_stored = Some(NotStored::Clock);
        }
        Ok(Some(report))
    }

    fn task<'a>(&'a self, tool: &'a Tool) -> Task<'a> {
        let job = &self.compile.job;
        Task {
            tool,
            args: &job.args,
            invocation: &job.invocation,
            tenant: self.context.caller.namespace.as_bytes(),
            working_folder: Some(&job.working_folder),
            limits: self.context.limits,
            optimiser: None,
        }
    }

    fn files(&self) -> RecordedFiles<'_> {
        let Compile { job, files, .. } = self.compile;
        RecordedFiles::new(job, &**files, self.context.limits, self.withdrawn, &self.failure)
    }
}

pub(crate) fn reads_clock(option: &[u8]) -> bool {
    CLOCK_MACROS.iter().any(|name| option.contains_str(name))
}

/// The client writes nothing but the outputs of its command line.
fn by_output(job: &Job, ran: Ran) -> Result<Run, RunError> {
    let tidy = |path: &[u8]| Tidy::new(&job.working_folder, path);
    let files = ran.files.into_iter().map(|(path, content)| {
        let mut outputs = job.invocation.outputs.iter();
        let output = outputs.position(|output| tidy(&output.path) == tidy(&path));
        let output = output.ok_or(NotWarm::UnknownOutput(path))?;
        Ok(OutputFile { output: output as u32, content, ..OutputFile::default() })
    });
    let files = files.collect::<Result<_, RunError>>()?;
    Ok(Run { status: ran.status, stdout: ran.stdout, stderr: ran.stderr, files })
}
