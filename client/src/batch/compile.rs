//! One job, from its arguments to its output on disk.

use super::files::{JobFiles, Memory};
use super::job::Job;
use super::output::{Before, make_folder_of, update};
use crate::builder::Build;
use crate::compile::{Call, Compiled};
use crate::daemons::Daemons;
use crate::fallback::{Fallback, NoResult};
use crate::own_compiler::{self, OwnCompiler};
use crate::tools::OwnTools;
use crate::{deliver, program};
use anyhow::{Context, Result, ensure};
use bstr::BString;
use bytes::Bytes;
use shadercache_compilers::occ::{Args, Product};
use shadercache_engine::RecordError;
use shadercache_model::{FilePath, Invocation, NotStored, Observation, Run, Writing};
use shadercache_observe::{FileHasher, inputs_of};
use shadercache_platform::inputs::NULL_DEVICE;
use shadercache_platform::process::{keep_status, shell_status};
use shadercache_platform::streams::Layout;
use shadercache_platform::{as_bytes, as_path};
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::sync::Arc;
use tokio::sync::{Semaphore, oneshot};

pub struct Finished {
    pub compiled: Compiled,
    /// Whether the output has new content.
    pub written: bool,
}

/// What the jobs of one round share.
pub struct JobRunner<'a> {
    daemons: &'a Daemons<'a>,
    memory: &'a Memory,
    tools: OwnTools,
    programs: RefCell<HashMap<String, Option<Rc<Program>>>>,
    /// For the compilers that this process runs.
    cores: Semaphore,
}

struct Program {
    found: program::Program,
    own: OnceCell<Result<Arc<OwnCompiler>, NoResult>>,
}

impl<'a> JobRunner<'a> {
    pub fn new(daemons: &'a Daemons, memory: &'a Memory, cores: usize) -> Self {
        let tools = OwnTools::new(daemons.settings);
        Self { daemons, memory, tools, programs: RefCell::default(), cores: Semaphore::new(cores) }
    }

    /// A chain is a hit if each of its steps is, and ends with the first that fails.
    pub async fn compile(&self, job: &Job, files: &JobFiles<'_>) -> Result<Finished> {
        let mut so_far: Option<Finished> = None;
        for step in job.steps() {
            let mut finished = self.run_step(step, files).await?;
            files.end_step();
            if let Some(Finished { compiled: earlier, .. }) = so_far {
                let run = &mut finished.compiled.run;
                run.stdout = [&earlier.run.stdout[..], &run.stdout].concat().into();
                run.stderr = [&earlier.diagnostics()[..], &run.stderr].concat().into();
                finished.compiled.hit &= earlier.hit;
            }
            if finished.compiled.run.status != 0 {
                return Ok(finished);
            }
            so_far = Some(finished);
        }
        so_far.context("the job has no step")
    }

    async fn run_step(&self, job: &Job, files: &JobFiles<'_>) -> Result<Finished> {
        let Some(name) = &job.compiler else { return self.build(job, files).await };
        let program = self.program(name).with_context(|| format!("{name}: no such compiler"))?;
        if let Some(folder) = &job.side_folder {
            let made = std::fs::create_dir_all(folder);
            made.with_context(|| format!("cannot make {}", folder.display()))?;
        }
        let args = job.arguments();
        let mut before = Before::new(&job.output);
        let compiled = match self.cached(&program, job, &args, &mut before, files).await {
            Ok((compiled, own, invocation)) if !compiled.is_written => {
                let _claims = own.claim_outputs(&invocation, &self.memory.hasher);
                return deliver(compiled, own, &invocation, files);
            }
            Ok((compiled, ..)) => Ok(compiled),
            Err(why) => Box::pin(self.uncached(why, &program, job, &mut before, files)).await,
        };
        let succeeded = compiled.as_ref().is_ok_and(|compiled| compiled.run.status == 0);
        let written = before.settle(succeeded);
        Ok(Finished { compiled: compiled?, written })
    }

    async fn cached<'p>(
        &self,
        program: &'p Program,
        Job { source, include, .. }: &Job,
        args: &[BString],
        before: &mut Before<'_>,
        files: &JobFiles<'_>,
    ) -> Result<(Compiled, &'p OwnCompiler, Arc<Invocation>), NoResult> {
        self.daemons.cache().await?;
        let settings = self.daemons.settings;
        let hasher = &self.memory.hasher;
        let identify = || {
            let compiler = own_compiler::kind_of(&program.found, settings)?;
            Ok(Arc::new(OwnCompiler::of(compiler, &program.found, settings, hasher)?))
        };
        let own = program.own.get_or_init(identify).as_ref().map_err(NoResult::clone)?;
        let invocation = Arc::new((own.compiler.parse)(args)?);
        let record = async |job, fork_server: Option<Bytes>| {
            let is_traced = own.identity.is_traced;
            let own = own.clone();
            let limits = settings.limits();
            let work = move |hasher: &_| {
                own.record(&job, fork_server.as_deref(), Layout::default(), limits, hasher, None)
            };
            let (run, report) = self.run_here(before, work).await?;
            files.note_observed(&report.observations);
            let is_unsure = matches!(report.not_stored, Some(NotStored::Unsure(_)));
            if is_unsure || (!is_traced && report.run.is_none()) {
                files.note_guessed(source, include);
            }
            Ok((run, report))
        };
        let call =
            Call { own, args, invocation: &invocation, settings, list_inputs: true, streams: None };
        let compiled = call.compile(self.daemons, files, record).await?;
        Ok((compiled, own, invocation))
    }

    async fn uncached(
        &self,
        why: NoResult,
        program: &Program,
        job: &Job,
        before: &mut Before<'_>,
        files: &JobFiles<'_>,
    ) -> Result<Compiled> {
        if matches!(why, NoResult::UnreadableSource(_)) {
            return Err(why.into());
        }
        let Fallback { notice, count } = why.fall_back()?;
        let args = job.arguments();
        self.daemons.count(count, &program.found.path, &args).await;
        let path = program.found.path.clone();
        let output = job.output.clone();
        let work = move |hasher: &_| run_bare(&path, &args, &output, hasher);
        let (run, observations) = self.run_here(before, work).await?;
        match observations {
            Some(observations) => files.note_observed(&observations),
            None => files.note_guessed(&job.source, &job.include),
        }
        Ok(Compiled::here(run, notice.unwrap_or_default()))
    }

    /// Through occ's command line.
    async fn build(&self, job: &Job, files: &JobFiles<'_>) -> Result<Finished> {
        let args = Args::read(&job.arguments())?;
        let makes_more = args.fubar.is_some()
            || args.spirv_text.is_some()
            || args.cuda_sass.is_some()
            || args.test;
        ensure!(!makes_more, "a batch has no --fubar, --spirv-text, --cuda-sass or --test");
        let request = args.resolve()?.request;
        let build = Build {
            request: &request,
            tools: &self.tools,
            daemons: self.daemons,
            files,
            outputs: &[FilePath::new(as_bytes(&job.output))],
            list_inputs: true,
        };
        let compiled = build.run().await?;
        files.note_used(&compiled.inputs);
        if compiled.inputs.is_empty() && !compiled.hit {
            files.note_guessed(&job.source, &job.include);
        }
        let written = match compiled.product(Product::Binary) {
            Some(binary) if compiled.run.status == 0 => {
                update(&job.output, binary, Writing::Rewrite)?
            }
            _ => false,
        };
        Ok(Finished { compiled, written })
    }

    fn program(&self, name: &str) -> Option<Rc<Program>> {
        let find = || {
            let found = program::find(name.as_ref())?;
            Some(Rc::new(Program { found, own: OnceCell::new() }))
        };
        self.programs.borrow_mut().entry(name.into()).or_insert_with(find).clone()
    }

    /// Runs a compiler that writes the output itself, on a thread of its own if one can be had.
    async fn run_here<T: Send + 'static>(
        &self,
        before: &mut Before<'_>,
        work: impl FnOnce(&FileHasher) -> Result<T, RecordError> + Send + 'static,
    ) -> Result<T, RecordError> {
        let _core = self.cores.acquire().await.map_err(io::Error::other)?;
        make_folder_of(before.path).map_err(|error| io::Error::other(format!("{error:#}")))?;
        before.remember();
        let hasher = self.memory.hasher.clone();
        let (give_result, result) = oneshot::channel();
        let (give_work, take_work) = std::sync::mpsc::sync_channel::<Box<dyn FnOnce() + Send>>(1);
        let _ = std::thread::Builder::new().spawn(move || take_work.recv().map(|work| work()));
        if let Err(no_thread) =
            give_work.send(Box::new(move || drop(give_result.send(work(&hasher)))))
        {
            no_thread.0();
        }
        result.await.map_err(io::Error::other)?
    }
}

/// The compiler is traced where that is possible, for the depfile and for `--watch`.
fn run_bare(
    program: &Path,
    args: &[BString],
    output: &Path,
    hasher: &FileHasher,
) -> Result<(Run, Option<Vec<Observation>>), RecordError> {
    let command = || {
        let mut command = Command::new(program);
        command.args(args.iter().map(|arg| as_path(arg))).stdin(File::open(NULL_DEVICE)?);
        io::Result::Ok(command)
    };
    match inputs_of(command()?, as_bytes(output), hasher) {
        Err(RecordError::System(_)) => {
            let mut command = command()?;
            keep_status(&mut command);
            let ran = command.output()?;
            let status = shell_status(ran.status);
            let stdout = ran.stdout.into();
            Ok((Run { status, stdout, stderr: ran.stderr.into(), ..Run::default() }, None))
        }
        traced => traced.map(|(run, observations)| (run, Some(observations))),
    }
}

fn deliver(
    compiled: Compiled,
    own: &OwnCompiler,
    invocation: &Invocation,
    files: &JobFiles,
) -> Result<Finished> {
    files.note_used(&compiled.inputs);
    let mut written = false;
    for file in compiled.run.files.iter().filter(|_| compiled.run.status == 0) {
        let (output, path) = deliver::destination(invocation, file)?;
        let writing = (own.compiler.writing)(invocation, output, &file.content);
        written |= update(&path, &file.content, writing)?;
    }
    Ok(Finished { compiled, written })
}
