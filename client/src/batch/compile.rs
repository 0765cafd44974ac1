//! One job, from its arguments to its output on disk.

use super::files::{JobFiles, Memory};
use super::job::Job;
use super::output::{Before, make_folder_of, update};
use crate::builder::tool_search;
use crate::dialogue::{self, CompileError, Dialogue, Verdict, with_notice};
use crate::link::Link;
use crate::own_compiler::{self, OwnCompiler};
use crate::{deliver, program};
use anyhow::{Context, Result, bail, ensure};
use bstr::BString;
use bytes::Bytes;
use shadercache_compilers::occ::{Args, Product};
use shadercache_engine::Recorder;
use shadercache_model::Invocation;
use shadercache_model::Run;
use shadercache_observe::intercept::Stopped;
use shadercache_observe::{SeccompRecorder, inputs_of};
use shadercache_platform::process::shell_status;
use shadercache_platform::{as_bytes, as_path};
use shadercache_proto::session::Outcome;
use shadercache_proto::{Begin, Build, begin};
use shadercache_settings::Settings;
use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use tokio::sync::Semaphore;

pub struct Finished {
    pub run: Run,
    pub hit: bool,
    /// Whether the output has new content.
    pub written: bool,
}

/// What the jobs of one round share.
pub struct Compilers<'a> {
    settings: &'a Settings,
    link: &'a Link<'a>,
    memory: &'a Memory,
    search: Build,
    programs: RefCell<HashMap<String, Option<Arc<Program>>>>,
    /// For the compilers that this process runs.
    cores: Semaphore,
}

struct Program {
    path: PathBuf,
    /// The error says why its calls are not cached.
    known: Result<Arc<OwnCompiler>, String>,
}

impl<'a> Compilers<'a> {
    pub fn new(settings: &'a Settings, link: &'a Link, memory: &'a Memory, cores: usize) -> Self {
        let (search, cores) = (tool_search(settings), Semaphore::new(cores));
        Self { settings, link, memory, search, programs: RefCell::default(), cores }
    }

    pub async fn compile(&self, job: &Job, files: &JobFiles<'_>) -> Result<Finished> {
        let Some(name) = &job.compiler else { return self.build(job, files).await };
        let program = self.program(name).with_context(|| format!("{name}: no such compiler"))?;
        let args = job.arguments();
        let understood = program
            .known
            .clone()
            .and_then(|own| Ok(((own.compiler.parse)(&args).map_err(|why| why.to_string())?, own)));
        let reason = match understood {
            Ok((invocation, own)) => {
                let launch = begin::Job::Launch(own.launch());
                match self.ask(job, launch, &args, &invocation, files).await {
                    Ok(Verdict::Done(outcome)) => return deliver(outcome, &invocation, files),
                    Ok(Verdict::Lease(lease, line)) => {
                        let here = std::env::current_dir()?;
                        let understood = own.job(args, invocation, as_bytes(&here))?;
                        return self.run_leased(job, own, understood, (lease, *line), files).await;
                    }
                    Err(CompileError::Daemon(status)) => status.message().into(),
                    Err(error @ CompileError::NoWorkingFolder(_)) => error.to_string(),
                    Err(error) => return Err(error.into()),
                }
            }
            Err(reason) => reason,
        };
        let call = own_compiler::uncached(&program.path, args.iter().map(|arg| &arg[..]), reason);
        self.link.count_uncacheable(call).await;
        self.run_uncached(job, program, files).await
    }

    async fn ask(
        &self,
        job: &Job,
        kind: begin::Job,
        args: &[BString],
        invocation: &Invocation,
        files: &JobFiles<'_>,
    ) -> Result<Verdict, CompileError> {
        let begin = || {
            let begin = dialogue::begin(kind.clone(), args, invocation, self.settings, files)?;
            let outputs = vec![Bytes::copy_from_slice(as_bytes(&job.output))];
            Ok(Begin { list_inputs: true, outputs, ..begin })
        };
        self.link.compile(begin, files).await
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
        let mut invocation = request.invocation();
        let verdict = self
            .ask(job, begin::Job::Build(self.search.clone()), &request.args(), &invocation, files)
            .await?;
        let Verdict::Done(mut outcome) = verdict else { bail!("the daemon would not build it") };
        invocation.outputs[Product::Binary as usize].path = as_bytes(&job.output).into();
        if let Some(run) = &mut outcome.run {
            run.files.retain(|file| file.output == Product::Binary as u32);
        }
        deliver(outcome, &invocation, files)
    }

    fn program(&self, name: &str) -> Option<Arc<Program>> {
        let mut programs = self.programs.borrow_mut();
        let find = || {
            let path = program::find(name.as_ref())?.path;
            let compiler = own_compiler::kind_of(&path).filter(|_| !self.settings.disable);
            let known = compiler.ok_or(own_compiler::UNKNOWN.into()).and_then(|compiler| {
                let own =
                    OwnCompiler::identify(compiler, &path, self.settings, &self.memory.hasher);
                own.map(Arc::new).map_err(|error| error.to_string())
            });
            Some(Arc::new(Program { path, known }))
        };
        programs.entry(name.into()).or_insert_with(find).clone()
    }

    async fn run_leased(
        &self,
        job: &Job,
        own: Arc<OwnCompiler>,
        understood: shadercache_key::Job,
        (lease, line): (Option<Bytes>, Dialogue),
        files: &JobFiles<'_>,
    ) -> Result<Finished> {
        let (hasher, limits) = (self.memory.hasher.clone(), self.settings.limits());
        let run = move || {
            SeccompRecorder { identity: &own.identity, hasher: &hasher }.record(
                &understood,
                lease.as_deref(),
                limits,
            )
        };
        let ((run, report), written) = self.run_here(job, run).await?;
        files.note_observed(&report.observations);
        Ok(Finished { run: with_notice(run, &line.report(report).await), hit: false, written })
    }

    /// It is traced all the same, for the depfile and for `--watch`.
    async fn run_uncached(
        &self,
        job: &Job,
        program: Arc<Program>,
        files: &JobFiles<'_>,
    ) -> Result<Finished> {
        let (args, hasher, output) =
            (job.arguments(), self.memory.hasher.clone(), job.output.clone());
        let run = move || {
            let command = || {
                let mut command = Command::new(&program.path);
                command.args(args.iter().map(|arg| as_path(arg))).stdin(File::open("/dev/null")?);
                std::io::Result::Ok(command)
            };
            match inputs_of(command()?, as_bytes(&output), &hasher) {
                Err(Stopped::System(_)) => {
                    let output = command()?.output()?;
                    let (stdout, stderr) = (output.stdout.into(), output.stderr.into());
                    let status = shell_status(output.status);
                    Ok((Run { status, stdout, stderr, files: Vec::new() }, Vec::new()))
                }
                traced => traced,
            }
        };
        let ((run, observations), written) = self.run_here(job, run).await?;
        files.note_observed(&observations);
        Ok(Finished { run, hit: false, written })
    }

    /// The compiler writes the output itself. Also returns whether that has new content.
    async fn run_here<T: Send + 'static>(
        &self,
        job: &Job,
        run: impl FnOnce() -> Result<T, Stopped> + Send + 'static,
    ) -> Result<(T, bool)> {
        let _core = self.cores.acquire().await?;
        make_folder_of(&job.output)?;
        let before = Before::of(&job.output);
        let result = tokio::task::spawn_blocking(run).await??;
        Ok((result, before.compare(&job.output)))
    }
}

fn deliver(outcome: Outcome, invocation: &Invocation, files: &JobFiles) -> Result<Finished> {
    files.note_used(&outcome.inputs);
    let run = outcome.run.context("the daemon sent no result")?;
    let mut written = false;
    for file in run.files.iter().filter(|_| run.status == 0) {
        let path = deliver::destination(&invocation.outputs, file)
            .context("the result does not fit the job")?;
        written |= update(&path, &file.content)?;
    }
    Ok(Finished { run: with_notice(run, &outcome.notice), hit: outcome.hit, written })
}
