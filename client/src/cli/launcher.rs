//! `shadercache COMPILER ARGS`. Whatever goes wrong on the way, the compiler itself still runs.

use super::messages::{complain, settings};
use crate::compile::{Call, Compiled};
use crate::daemons::Daemons;
use crate::deliver::{self, Delivery};
use crate::direct::{self, Direct};
use crate::fallback::{Fallback, NoResult};
use crate::own_compiler::{self, OwnCompiler};
use crate::program::{self, Program};
use crate::runtime::block_on;
use anyhow::{Context, Result};
use bstr::BString;
use shadercache_model::{Compiler, Uncacheable};
use shadercache_observe::FileHasher;
use shadercache_platform::process::signal_of;
use shadercache_platform::program::chain_variable;
use shadercache_platform::streams::{self, Stream};
use shadercache_platform::{as_bytes, as_path, launcher};
use shadercache_settings::Settings;
use std::ffi::{OsStr, OsString};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

#[derive(Debug, thiserror::Error)]
#[error("{0}: no such compiler or command")]
pub struct NotFound(String);

pub fn run(name: &OsStr, args: &[OsString]) -> Result<u8> {
    let program = program::find(name).ok_or_else(|| NotFound(name.to_string_lossy().into()))?;
    if !Settings::is_disabled_by_variable() {
        let settings = settings()?;
        // Not even a bug of ours is to fail the build.
        let attempt = AssertUnwindSafe(|| serve_or_fall_back(&program, args, &settings));
        if let Some(status) = catch_unwind(attempt).unwrap_or(Ok(None))? {
            return Ok(status);
        }
    }
    let first_word = if program.is_behind_link { program.path.as_os_str() } else { name };
    let mut command = Command::new(&program.path);
    let error =
        launcher::exec(command.args(args).envs([chain_variable(&program.path)]), first_word);
    Err(error).with_context(|| format!("cannot run {}", program.path.display()))
}

/// Returns the exit status, or `None` if the bare compiler is to run.
fn serve_or_fall_back(
    program: &Program,
    args: &[OsString],
    settings: &Settings,
) -> Result<Option<u8>> {
    let Fallback { notice, reason } = match serve(program, args, settings) {
        Ok(status) => return Ok(Some(status)),
        Err(why) => why.fall_back()?,
    };
    if let Some(notice) = notice {
        complain(format_args!("{notice}"));
    }
    if let Some(reason) = reason {
        let call = own_compiler::uncached(&program.path, args.iter().map(as_bytes), reason);
        let _ = block_on(Daemons::new(settings).count_uncacheable(call));
    }
    Ok(None)
}

fn serve(program: &Program, args: &[OsString], settings: &Settings) -> Result<u8, NoResult> {
    let daemon = Direct::open(settings)?;
    let compiler = own_compiler::kind_of(program)?;
    let args = &expand_response_files(compiler, args)?;
    let invocation = &(compiler.parse)(args)?;
    let hasher = &FileHasher::new(&settings.places().private);
    let own = &OwnCompiler::identify(compiler, &program.path, settings, hasher)?;
    let call = Call { own, args, invocation, settings, list_inputs: false };
    let compiled = direct::block_on(call.compile(&daemon, hasher, async |job, fork_server| {
        own.record(&job, fork_server.as_deref(), settings.limits(), hasher)
    }))?;
    let delivered = deliver(&call, &compiled);
    if !compiled.notice.is_empty() {
        complain(format_args!("{}", compiled.notice));
    }
    delivered?;
    let run = &compiled.run;
    if let Some(signal) = signal_of(run.status).filter(|_| !own.identity.toolchain.scripted) {
        let source = invocation.sources().next().cloned().unwrap_or_default();
        complain(format_args!("{} crashed (signal {signal}) on {source}", compiler.name()));
        launcher::end_by(signal);
    }
    Ok(run.status as u8)
}

/// What a compiler does when a write fails is its own affair: one ignores it, one says so, and one
/// dies of SIGPIPE. So after any failure the compiler itself runs, and finds the old outputs.
fn deliver(call: &Call, compiled: &Compiled) -> Result<(), NoResult> {
    let failed = |what: &str| NoResult::Uncacheable(format!("{what} cannot be written from here"));
    let run = &compiled.run;
    if call.own.compiler.adapts_to_terminal && !run.stderr.is_empty() && Stream::Error.is_terminal()
    {
        return Err(Uncacheable::TooHard("a diagnostic on a terminal").into());
    }
    if call.own.compiler.adapts_to_terminal
        && !run.stdout.is_empty()
        && Stream::Output.is_terminal()
    {
        return Err(Uncacheable::TooHard("a listing on a terminal").into());
    }
    if !run.stdout.is_empty() && !run.stderr.is_empty() && streams::are_merged() {
        return Err(Uncacheable::TooHard("the order of standard output and error").into());
    }
    let mut delivery = Delivery::default();
    for file in run.files.iter().filter(|_| !compiled.is_written) {
        let added = deliver::destination(call.invocation, file).and_then(|(output, path)| {
            let writing = call.own.writing(call.invocation, output, &file.content);
            delivery.add(path, &file.content, writing)
        });
        added.map_err(|_| failed("an output"))?;
    }
    Stream::Output.write_all(&run.stdout).map_err(|_| failed("standard output"))?;
    let printed = Stream::Error.write_all(&run.stderr).map_err(|_| failed("standard error"));
    let delivered = printed.and_then(|()| delivery.commit().map_err(|_| failed("an output")));
    if delivered.is_err() && !run.stdout.is_empty() {
        // The reader has it already.
        let _ = streams::discard_output();
    }
    delivered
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
