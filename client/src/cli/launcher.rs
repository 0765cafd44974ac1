//! `shadercache COMPILER ARGS`. Whatever goes wrong on the way, the compiler itself still runs.

use super::{block_on, complain, settings};
use crate::dialogue::{self, CompileError, Verdict, with_notice};
use crate::direct::Line;
use crate::link::Link;
use crate::own_compiler::{self, OwnCompiler};
use crate::{deliver, program};
use anyhow::{Context, Result, anyhow};
use bstr::BString;
use shadercache_engine::Recorder;
use shadercache_model::{Compiler, Uncacheable};
use shadercache_observe::intercept::Stopped;
use shadercache_observe::{FileHasher, SeccompRecorder, ToolchainError};
use shadercache_platform::process::signal_of;
use shadercache_platform::{as_bytes, as_path};
use shadercache_proto::begin;
use shadercache_settings::Settings;
use std::ffi::{OsStr, OsString};
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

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

impl From<Stopped> for Detour {
    fn from(stopped: Stopped) -> Self {
        match stopped {
            Stopped::System(_) => Self::Bare,
            stopped => Self::Refused(stopped.to_string()),
        }
    }
}

impl From<ToolchainError> for Detour {
    fn from(error: ToolchainError) -> Self {
        match error {
            ToolchainError::Untraceable(limit @ Stopped::Limit(_)) => limit.into(),
            error => Self::Uncacheable(error.to_string()),
        }
    }
}

pub fn run(name: &OsStr, args: &[OsString]) -> Result<u8> {
    let program = program::find(name).ok_or_else(|| NotFound(name.to_string_lossy().into()))?;
    let settings = (!Settings::is_disabled_by_variable()).then(settings).transpose()?;
    if let Some(settings) = settings.filter(|settings| !settings.disable)
        && let Ok(line) = Line::open(&settings)
    {
        match serve(&program.path, args, &settings, line) {
            Ok(status) => return Ok(status as u8),
            Err(Detour::Refused(message)) => return Err(anyhow!(message)),
            Err(Detour::Uncacheable(reason)) => {
                let call = own_compiler::uncached(&program.path, args.iter().map(as_bytes), reason);
                let _ = block_on(async {
                    Link::new(&settings).count_uncacheable(call).await;
                    Ok(())
                });
            }
            Err(Detour::Bare) => {}
        }
    }
    let first_word = if program.is_behind_link { program.path.as_os_str() } else { name };
    let error = Command::new(&program.path).arg0(first_word).args(args).exec();
    Err(error).with_context(|| format!("cannot run {}", program.path.display()))
}

/// Returns the exit status.
fn serve(
    program: &Path,
    args: &[OsString],
    settings: &Settings,
    line: Line,
) -> Result<i32, Detour> {
    let unknown = || Detour::Uncacheable(own_compiler::UNKNOWN.into());
    let compiler = own_compiler::kind_of(program).ok_or_else(unknown)?;
    let args = expand_response_files(compiler, args)?;
    let invocation = (compiler.parse)(&args)?;
    let hasher = FileHasher::new(&settings.places().private);
    let own = OwnCompiler::identify(compiler, program, settings, &hasher)?;
    let launch = begin::Job::Launch(own.launch());
    let begin = dialogue::begin(launch, &args, &invocation, settings, &hasher)?;
    let job = own.job(args, invocation, &begin.working_folder)?;
    let (run, notice) = match line.compile(begin, &hasher)? {
        Verdict::Lease(lease, line) => {
            let (run, report) = SeccompRecorder { identity: &own.identity, hasher: &hasher }
                .record(&job, lease.as_deref(), settings.limits())?;
            (run, line.report(report))
        }
        Verdict::Done(outcome) => {
            let run = outcome.run.ok_or(Detour::Bare)?;
            deliver::write_files(&job.invocation.outputs, &run.files).map_err(|_| Detour::Bare)?;
            (run, outcome.notice)
        }
    };
    // Only the compiler knows its colours and line widths.
    if compiler.adapts_to_terminal && !run.stderr.is_empty() && std::io::stderr().is_terminal() {
        if !notice.is_empty() {
            complain(format_args!("{notice}"));
        }
        return Err(Detour::Bare);
    }
    let run = with_notice(run, &notice);
    deliver::print(&run)
        .map_err(|error| Detour::Refused(format!("cannot write to standard output: {error}")))?;
    if let Some(signal) = signal_of(run.status) {
        complain(format_args!("{} crashed (signal {signal}) on {}", compiler.name(), job.label()));
    }
    Ok(run.status)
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
        let unreadable = Uncacheable::TooHard("a response file that cannot be read");
        expanded.extend(read(&content.ok_or(unreadable)?)?);
    }
    Ok(expanded)
}
