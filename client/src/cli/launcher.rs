//! `shadercache COMPILER ARGS`. Whatever goes wrong on the way, the compiler itself still runs.

use super::messages::{complain, settings};
use crate::answerer::WithInput;
use crate::compile::{Call, Compiled};
use crate::daemons::Daemons;
use crate::deliver::{self, Delivery};
use crate::direct::{self, Direct};
use crate::fallback::{Fallback, NoResult};
use crate::own_compiler::{self, OwnCompiler};
use crate::program::{self, Program};
use crate::response_files;
use crate::runtime::block_on;
use crate::{steps, xcrun};
use anyhow::{Context, Result, ensure};
use shadercache_key::KeyBuilder;
use shadercache_model::{Compiler, Digest, Run, Writing};
use shadercache_observe::{Environment, FileHasher, Step};
use shadercache_platform::output::is_plain_or_absent;
use shadercache_platform::program::chain_variable;
use shadercache_platform::streams::{self, Layout, Stream};
use shadercache_platform::{as_bytes, as_path, launcher};
use shadercache_settings::{Settings, is_variable_name};
use std::ffi::{OsStr, OsString};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::Arc;

/// What programs read to choose their colours, width and characters on a terminal. `HOME` leads to
/// the user's own terminal descriptions.
#[rustfmt::skip]
const TERMINAL_VARIABLES: [&str; 14] = [
    "CLICOLOR", "CLICOLOR_FORCE", "COLORTERM", "COLUMNS", "FORCE_COLOR", "GCC_COLORS", "HOME", "LANG",
    "LC_ALL", "LC_CTYPE", "NO_COLOR", "TERM", "TERMINFO", "TERMINFO_DIRS",
];

#[derive(Debug, thiserror::Error)]
#[error("{0}: no such compiler or command")]
pub struct NotFound(String);

#[derive(clap::Args)]
pub struct ExecOptions {
    /// Let the tool see this variable too, and key its value
    #[arg(long, value_name = "NAME", value_parser = variable_name)]
    env: Vec<String>,
    /// The tool and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM [ARGS]")]
    command: Vec<OsString>,
}

fn variable_name(text: &str) -> Result<String> {
    ensure!(is_variable_name(text), "give a name without a value");
    Ok(text.into())
}

pub fn run(name: &OsStr, args: &[OsString]) -> Result<u8> {
    launch(name, args, |_, _| {})
}

/// `shadercache exec`, which stands for a table `[programs.NAME]` without `like`.
pub fn exec(options: ExecOptions) -> Result<u8> {
    launch(&options.command[0], &options.command[1..], |program, settings| {
        let table = settings.programs.entry(program.file_name().into()).or_default();
        table.like = None;
        table.variables.extend(options.env);
    })
}

fn launch(
    name: &OsStr,
    args: &[OsString],
    adjust: impl FnOnce(&Program, &mut Settings),
) -> Result<u8> {
    let program = program::find(name).ok_or_else(|| NotFound(name.to_string_lossy().into()))?;
    let mut command = Command::new(&program.path);
    if !Settings::is_disabled_by_variable() {
        let mut settings = settings()?;
        adjust(&program, &mut settings);
        if let Some(mut again) = xcrun::launcher_for_tool(&program, args) {
            // If it cannot be started, xcrun runs.
            launcher::exec(&mut again, "shadercache".as_ref());
        }
        // Not even a bug of ours is to fail the build.
        let attempt = AssertUnwindSafe(|| serve_or_fall_back(&program, args, &settings));
        if let Some(status) = catch_unwind(attempt).unwrap_or(Ok(None))? {
            return Ok(status);
        }
        // What a tool sees must not depend on whether the cache works.
        if let Some(tool) = OwnCompiler::unknown_tool(&program, &settings)
            && !settings.disable
        {
            command = Command::new(as_path(&tool.identity.toolchain.program));
            Environment::of(&tool.identity.toolchain).apply(&mut command);
        }
    }
    launcher::pass_arguments(&mut command, args).envs([chain_variable(&program.path)]);
    let error = launcher::exec(&mut command, program.first_word.as_os_str());
    Err(error).with_context(|| format!("cannot run {}", program.path.display()))
}

/// Returns the exit status, or `None` if the bare compiler is to run.
fn serve_or_fall_back(
    program: &Program,
    args: &[OsString],
    settings: &Settings,
) -> Result<Option<u8>> {
    match serve(program, args, settings) {
        Ok(status) => Ok(Some(status)),
        Err(why) => report(why, program, args, settings).map(|()| None),
    }
}

/// Inlined, its future would cost every hit the page faults of a deeper stack.
#[inline(never)]
fn report(why: NoResult, program: &Program, args: &[OsString], settings: &Settings) -> Result<()> {
    let Fallback { notice, count } = why.fall_back()?;
    if let Some(notice) = notice {
        complain(format_args!("{notice}"));
    }
    if count.is_some() {
        let args = Vec::from_iter(args.iter().map(as_bytes));
        let _ = block_on(Daemons::new(settings).count(count, &program.path, &args));
    }
    Ok(())
}

fn serve(program: &Program, args: &[OsString], settings: &Settings) -> Result<u8, NoResult> {
    let daemon = Direct::open(settings)?;
    let compiler = own_compiler::kind_of(program, settings)?;
    let given = args;
    // Reading a pipe would leave the compiler nothing.
    let read = |file: &[u8]| as_path(file).is_file().then(|| std::fs::read(as_path(file)).ok())?;
    let args = &response_files::expand(compiler, args.iter().map(as_bytes), read)?;
    let invocation = &Arc::new((compiler.parse)(args)?);
    let hasher = &FileHasher::new(&settings.places().private);
    let mut own = OwnCompiler::of(compiler, program, settings, hasher)?;
    // A second run of an unknown tool could do harm, so the first one has our streams' order.
    let are_merged = invocation.is_observed() && streams::are_merged();
    if are_merged {
        let digest = &mut own.identity.toolchain.digest;
        *digest = KeyBuilder::new("merged streams").field(*digest).finish();
    }
    if let Some(line) = invocation.is_observed().then(|| launcher::typed_arguments(given)).flatten()
    {
        let digest = &mut own.identity.toolchain.digest;
        *digest = KeyBuilder::new("typed line").field(*digest).field(as_bytes(&line)).finish();
    }
    let own = &own;
    let files = &WithInput { hasher, limits: settings.limits() };
    let call = Call { own, args, invocation, settings, list_inputs: false, streams: None };
    let run_step = |step: &Step| {
        let prefix = compiler.steps.as_ref()?.temporary_prefix;
        steps::run(step, prefix, invocation, settings, hasher).ok()
    };
    let compile = |call: Call, layout: Layout| {
        direct::block_on(call.compile(&daemon, files, async |job, fork_server| {
            let limits = settings.limits();
            own.record(&job, fork_server.as_deref(), layout, limits, hasher, Some(&run_step))
        }))
    };
    let mut compiled = compile(call, Layout { are_merged, ..Layout::default() })?;
    if shows_streams(compiler, &compiled.run) {
        // A failure is never stored, so recording it again would gain nothing.
        if compiled.run.status != 0 {
            return Err(NoResult::Undeliverable);
        }
        let layout = Layout::own();
        let shown = compile(Call { streams: Some(streams_key(layout)), ..call }, layout);
        let mut shown = shown.map_err(|why| match why {
            NoResult::Interrupted => why,
            _ => NoResult::Undeliverable,
        })?;
        if shown.notice.is_empty() {
            shown.notice = compiled.notice;
        }
        // Only the text is taken from a stored run, as evictions and purges name the ordinary entry.
        if !shown.is_written {
            shown.run.files = compiled.run.files;
            shown.is_written = compiled.is_written;
        }
        compiled = shown;
    }
    let claims = (!compiled.is_written).then(|| own.claim_outputs(invocation, hasher));
    let delivered = deliver(&call, &compiled);
    drop(claims);
    if !compiled.notice.is_empty() {
        complain(format_args!("{}", compiled.notice));
    }
    delivered.map_err(|_| NoResult::Undeliverable)?;
    if let Some(signal) = compiled.signal {
        if let Some(source) = invocation.sources().next() {
            complain(format_args!("{} crashed (signal {signal}) on {source}", compiler.name()));
        }
        launcher::end_by(signal);
    }
    Ok(launcher::exit_status(compiled.run.status))
}

/// Whether the text would look otherwise on this process's streams. Only the compiler knows its
/// colours, and the order of its two streams.
fn shows_streams(compiler: &Compiler, run: &Run) -> bool {
    let is_coloured = |text: &[u8], stream: Stream| {
        compiler.adapts_to_terminal && !text.is_empty() && stream.is_terminal()
    };
    let uses_both = !run.stdout.is_empty() && !run.stderr.is_empty();
    is_coloured(&run.stdout, Stream::Output)
        || is_coloured(&run.stderr, Stream::Error)
        || (uses_both && streams::are_merged())
}

fn streams_key(layout: Layout) -> Digest {
    let mut key = KeyBuilder::new("streams");
    key.number(layout.are_merged.into());
    for columns in layout.columns {
        key.number(columns.map_or(u64::MAX, u64::from));
    }
    if layout.columns != [None; 2] {
        for name in TERMINAL_VARIABLES {
            key.list(std::env::var_os(name).as_ref().map(as_bytes).as_slice());
        }
    }
    key.finish()
}

/// After an error the compiler itself has to run, and finds the old outputs. What it does when a
/// write fails is its own affair: one ignores it, one says so, and one dies of SIGPIPE.
fn deliver(call: &Call, compiled: &Compiled) -> io::Result<()> {
    let OwnCompiler { compiler, identity } = call.own;
    let run = &compiled.run;
    let mut delivery = Delivery::default();
    for file in run.files.iter().filter(|_| !compiled.is_written) {
        let (output, path) = deliver::destination(call.invocation, file)?;
        let writing = (compiler.writing)(call.invocation, output, &file.content);
        // A script may move the compiler's output into its place, or copy it.
        let is_known = writing != Writing::Unknown && !identity.toolchain.scripted;
        if !is_known && !is_plain_or_absent(&path) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        delivery.add(path, &file.content, writing)?;
    }
    Stream::Output.write_all(&run.stdout)?;
    let delivered = Stream::Error.write_all(&run.stderr).and_then(|()| delivery.commit());
    if delivered.is_err() && !run.stdout.is_empty() {
        // The reader has it already.
        streams::discard_output()?;
    }
    delivered
}
