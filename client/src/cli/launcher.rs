//! `shadercache COMPILER ARGS`. Whatever goes wrong on the way, the compiler itself still runs.

use super::{block_on, complain, explain, settings};
use crate::dialogue::{self, CompileError, Verdict};
use crate::direct::Line;
use crate::{Connection, deliver, program};
use anyhow::{Context, Result, anyhow};
use bstr::BString;
use shadercache_command::{Compiler, Job, Uncacheable};
use shadercache_observe::intercept::Stopped;
use shadercache_observe::{
    Environment, Identity, Looker, Probe, ToolchainError, as_bytes, as_path, identify, trace,
};
use shadercache_proto::{Launch, Limits, Report, Run, UncacheableCall, begin};
use shadercache_settings::Settings;
use std::ffi::{OsStr, OsString};
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

#[derive(Debug, thiserror::Error)]
#[error("{0}: no such compiler or command")]
pub struct NotFound(String);

/// Why a call ends without a result from the cache.
enum Detour {
    /// Counted with this reason; then the compiler runs.
    Uncacheable(String),
    /// The compiler runs, and says what is wrong if anything is.
    Bare,
    /// The call fails with this message.
    Refused(String),
}

impl From<Uncacheable> for Detour {
    fn from(reason: Uncacheable) -> Self {
        Self::Uncacheable(reason.to_string())
    }
}

impl From<CompileError> for Detour {
    fn from(error: CompileError) -> Self {
        match error {
            CompileError::Limit(limit) => Self::Refused(limit),
            CompileError::UnreadableSource(_) => {
                Self::Uncacheable("a source is missing or no plain file".into())
            }
            CompileError::Daemon(status) if status.code() == tonic::Code::FailedPrecondition => {
                Self::Uncacheable(status.message().into())
            }
            CompileError::NoWorkingFolder(_) | CompileError::Daemon(_) => Self::Bare,
        }
    }
}

pub fn run(name: &OsStr, args: &[OsString]) -> Result<ExitCode> {
    let program = program::find(name).ok_or_else(|| NotFound(name.to_string_lossy().into()))?;
    let settings = settings()?;
    if !settings.disable
        && let Ok(line) = Line::open(&settings)
    {
        match (Call { settings: &settings, program: &program.path }).serve(line, args) {
            Ok(status) => return Ok(ExitCode::from(status as u8)),
            Err(Detour::Refused(message)) => return Err(anyhow!(message)),
            Err(Detour::Uncacheable(reason)) => {
                let call = Some(explain::uncached(&program.path, args, &reason));
                // The compile goes ahead, counted or not.
                let _ = block_on(count(&settings, UncacheableCall { reason, call }));
            }
            Err(Detour::Bare) => {}
        }
    }
    let first_word = if program.is_behind_link { program.path.as_os_str() } else { name };
    let error = Command::new(&program.path).arg0(first_word).args(args).exec();
    Err(error).with_context(|| format!("cannot run {}", program.path.display()))
}

async fn count(settings: &Settings, call: UncacheableCall) -> Result<()> {
    Connection::open(settings).await?.admin().count_uncacheable(call).await?;
    Ok(())
}

pub fn identify_own(
    compiler: &'static Compiler,
    program: &Path,
    settings: &Settings,
    looker: &Looker,
) -> Result<Identity, ToolchainError> {
    let (environment, limits) = (&Environment::Own, settings.limits());
    let probe =
        Probe { compiler, program: as_bytes(program), extra_parts: &[], environment, limits };
    identify(&probe, &settings.places().private, looker)
}

struct Call<'a> {
    settings: &'a Settings,
    program: &'a Path,
}

impl Call<'_> {
    /// Returns the exit status.
    fn serve(&self, line: Line, args: &[OsString]) -> Result<i32, Detour> {
        let compiler = self.program.file_name().and_then(OsStr::to_str).and_then(Compiler::named);
        let compiler =
            compiler.ok_or_else(|| Detour::Uncacheable("not a known compiler".into()))?;
        let args = expand_response_files(compiler, args)?;
        let invocation = (compiler.parse)(&args)?;
        let looker = Looker::new(&self.settings.places().private);
        let identity =
            identify_own(compiler, self.program, self.settings, &looker).map_err(|error| {
                match error {
                    ToolchainError::Untraceable(Stopped::Limit(limit)) => {
                        Detour::Refused(limit.to_string())
                    }
                    error => Detour::Uncacheable(error.to_string()),
                }
            })?;
        let launch = Launch {
            compiler: compiler.name().into(),
            toolchain: Some(identity.toolchain.clone()),
        };
        let begin = dialogue::begin(
            begin::Job::Launch(launch),
            &args,
            &invocation,
            self.settings,
            &looker,
        )?;
        let job = Job::new(
            compiler,
            args,
            invocation,
            begin.working_folder[..].into(),
            identity.toolchain.clone(),
        )?;
        let run = match line.compile(begin, &looker)? {
            Verdict::Lease(lease) => self.run_cold(&job, &identity, &looker, lease)?,
            Verdict::Done(outcome) => {
                let run = outcome.run.ok_or(Detour::Bare)?;
                deliver::write_files(&job.invocation.outputs, &run.files)
                    .map_err(|_| Detour::Bare)?;
                run
            }
        };
        // Only the compiler knows its colours and line widths.
        if compiler.adapts_to_terminal && !run.stderr.is_empty() && std::io::stderr().is_terminal()
        {
            return Err(Detour::Bare);
        }
        deliver::print(&run).map_err(|error| {
            Detour::Refused(format!("cannot write to standard output: {error}"))
        })?;
        if run.status > 128 && run.status < 128 + 32 {
            complain(format_args!(
                "{} crashed (signal {}) on {}",
                compiler.name(),
                run.status - 128,
                job.label()
            ));
        }
        Ok(run.status)
    }

    fn run_cold(
        &self,
        job: &Job,
        identity: &Identity,
        looker: &Looker,
        lease: Line,
    ) -> Result<Run, Detour> {
        let traced = trace_compile(self.program, job, identity, looker, self.settings.limits());
        let (run, report) = traced.map_err(|stopped| match stopped {
            Stopped::Limit(limit) => Detour::Refused(limit.to_string()),
            Stopped::System(_) => Detour::Bare,
        })?;
        // The compile stands, whether or not it is stored.
        if let Ok(Some(notice)) = lease.report(report) {
            complain(format_args!("{notice}"));
        }
        Ok(run)
    }
}

/// Runs a leased compile in this process's own environment.
pub fn trace_compile(
    program: &Path,
    job: &Job,
    identity: &Identity,
    looker: &Looker,
    limits: Limits,
) -> Result<(Run, Report), Stopped> {
    let mut command = Command::new(program);
    command.args(job.args.iter().map(|arg| as_path(arg)));
    let started = Instant::now();
    let traced = trace(command, job, identity, looker, limits)?;
    let succeeded = traced.run.status == 0;
    let report = Report {
        run: (succeeded && traced.problem.is_none()).then(|| traced.run.clone()),
        observations: traced.observations,
        mentions_paths: traced.mentions_paths,
        compile_micros: started.elapsed().as_micros() as u64,
        not_stored: traced
            .problem
            .filter(|_| succeeded)
            .map(|why| why.to_string())
            .unwrap_or_default(),
    };
    Ok((traced.run, report))
}

/// The compiler is given the expanded words too, so that an edit of the file cannot come between.
fn expand_response_files(
    compiler: &Compiler,
    args: &[OsString],
) -> Result<Vec<BString>, Uncacheable> {
    let mut expanded = Vec::with_capacity(args.len());
    for arg in args.iter().map(as_bytes) {
        let Some((read, file)) = compiler.response_file.zip(arg.strip_prefix(b"@")) else {
            expanded.push(arg.into());
            continue;
        };
        // Reading a pipe would leave the compiler nothing.
        let content = Some(as_path(file))
            .filter(|file| file.is_file())
            .and_then(|file| std::fs::read(file).ok());
        let words =
            read(&content.ok_or(Uncacheable::TooHard("a response file that cannot be read"))?)?;
        if words.iter().any(|word| word.starts_with(b"@")) {
            return Err(Uncacheable::TooHard("a nested response file"));
        }
        expanded.extend(words);
    }
    Ok(expanded)
}
