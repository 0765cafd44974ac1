//! One job, from its arguments to its output on disk.

use super::files::{JobFiles, Memory};
use super::job::Job;
use super::link::Link;
use crate::builder::tool_search;
use crate::cli::launcher::{identify_own, trace_compile};
use crate::dialogue::{self, CompileError, Dialogue, Verdict};
use crate::{deliver, program};
use anyhow::{Context, Result, bail, ensure};
use bstr::BString;
use shadercache_command::occ::{Args, Product};
use shadercache_command::{Compiler, Invocation};
use shadercache_observe::{Identity, as_path};
use shadercache_proto::{Build, Launch, Outcome, Run, begin};
use shadercache_settings::Settings;
use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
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
    known: Result<(&'static Compiler, Identity), String>,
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
        let understood =
            program.known.as_ref().map_err(String::clone).and_then(|(compiler, identity)| {
                let invocation = (compiler.parse)(&args).map_err(|why| why.to_string())?;
                Ok((
                    Launch {
                        compiler: compiler.name().into(),
                        toolchain: Some(identity.toolchain.clone()),
                    },
                    invocation,
                ))
            });
        match understood {
            Ok((launch, invocation)) => {
                match self.ask(begin::Job::Launch(launch), &args, &invocation, files).await {
                    Ok(Verdict::Done(outcome)) => return deliver(outcome, &invocation, files),
                    Ok(Verdict::Lease(lease)) => {
                        return self.run_leased(job, program, invocation, *lease, files).await;
                    }
                    Err(CompileError::Daemon(_) | CompileError::NoWorkingFolder(_)) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            Err(reason) if !self.settings.disable => self.link.count_uncacheable(reason).await,
            Err(_) => {}
        }
        self.run_bare(job, program).await
    }

    async fn ask(
        &self,
        job: begin::Job,
        args: &[BString],
        invocation: &Invocation,
        files: &JobFiles<'_>,
    ) -> Result<Verdict, CompileError> {
        self.link
            .compile(|| dialogue::begin(job.clone(), args, invocation, self.settings, files), files)
            .await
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
            .ask(begin::Job::Build(self.search.clone()), &request.args(), &invocation, files)
            .await?;
        let Verdict::Done(mut outcome) = verdict else { bail!("the daemon would not build it") };
        invocation.outputs[Product::Binary as usize].path = super::job::bytes(&job.output).into();
        if let Some(run) = &mut outcome.run {
            run.files.retain(|file| file.output == Product::Binary as u32);
        }
        deliver(outcome, &invocation, files)
    }

    fn program(&self, name: &str) -> Option<Arc<Program>> {
        let mut programs = self.programs.borrow_mut();
        let find = || {
            let path = program::find(name.as_ref())?.path;
            let compiler = path
                .file_name()?
                .to_str()
                .and_then(Compiler::named)
                .filter(|_| !self.settings.disable);
            let known = compiler.ok_or("not a known compiler".into()).and_then(|compiler| {
                let identity = identify_own(compiler, &path, self.settings, &self.memory.looker);
                Ok((compiler, identity.map_err(|error| error.to_string())?))
            });
            Some(Arc::new(Program { path, known }))
        };
        programs.entry(name.into()).or_insert_with(find).clone()
    }

    async fn run_leased(
        &self,
        job: &Job,
        program: Arc<Program>,
        invocation: Invocation,
        lease: Dialogue,
        files: &JobFiles<'_>,
    ) -> Result<Finished> {
        let (args, looker, limits) =
            (job.arguments(), self.memory.looker.clone(), self.settings.limits());
        let trace = move || {
            let (compiler, identity) =
                program.known.as_ref().map_err(|why| anyhow::anyhow!("{why}"))?;
            let folder = std::env::current_dir()?.into_os_string().into_encoded_bytes().into();
            let job = shadercache_command::Job::new(
                compiler,
                args,
                invocation,
                folder,
                identity.toolchain.clone(),
            )?;
            Ok(trace_compile(&program.path, &job, identity, &looker, limits)?)
        };
        let ((run, report), written) = self.run_here(&job.output, trace).await?;
        files.note_observed(&report.observations);
        // The compile stands, whether or not it is stored.
        let _ = lease.report(report).await;
        Ok(Finished { run, hit: false, written })
    }

    async fn run_bare(&self, job: &Job, program: Arc<Program>) -> Result<Finished> {
        let mut command = Command::new(&program.path);
        command.args(job.arguments().iter().map(|arg| as_path(arg))).stdin(Stdio::null());
        let run = move || {
            command.output().with_context(|| format!("cannot run {}", program.path.display()))
        };
        let (output, written) = self.run_here(&job.output, run).await?;
        let (stdout, stderr) = (output.stdout.into(), output.stderr.into());
        let run =
            Run { status: output.status.code().unwrap_or(128), stdout, stderr, files: Vec::new() };
        Ok(Finished { run, hit: false, written })
    }

    /// The compiler writes `output` itself. If the content stays the same, so does the file's time.
    async fn run_here<T: Send + 'static>(
        &self,
        output: &Path,
        run: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<(T, bool)> {
        let _core = self.cores.acquire().await?;
        make_folder_of(output)?;
        let old = fs::metadata(output).ok().filter(fs::Metadata::is_file);
        let old = old.and_then(|old| old.modified().ok().zip(fs::read(output).ok()));
        let result = tokio::task::spawn_blocking(run).await??;
        let unchanged = old.filter(|(_, content)| holds(output, content));
        if let Some((time, _)) = unchanged {
            // Only a file's owner may set its time, and the content is right either way.
            let _ = File::open(output).and_then(|file| file.set_modified(time));
        }
        Ok((result, unchanged.is_none()))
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
    Ok(Finished { run, hit: outcome.hit, written })
}

/// Returns whether the file had to be written.
pub fn update(path: &Path, content: &[u8]) -> Result<bool> {
    if holds(path, content) {
        return Ok(false);
    }
    make_folder_of(path)?;
    deliver::write_file(path, content)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(true)
}

fn holds(path: &Path, content: &[u8]) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() == content.len() as u64)
        && fs::read(path).is_ok_and(|old| old == content)
}

pub fn make_folder_of(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))
}
