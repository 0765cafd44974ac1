//! One call of the user's own compiler through the cache, for the launcher and for batches.

use crate::answerer::{Files, working_folder};
use crate::base_dir::{self, Rewritten};
use crate::deliver::overwrites;
use crate::fallback::{NoResult, not_cached};
use crate::first_part;
use crate::own_compiler::OwnCompiler;
use crate::session::{self, Daemon, Reply, broken_off};
use bstr::BString;
use bytes::Bytes;
use shadercache_engine::RecordError;
use shadercache_key::Job;
use shadercache_model::{
    Begin, CompileRequest, Digest, FileQuery, Invocation, NotStored, Report, Run, Uncacheable,
};
use shadercache_settings::Settings;
use std::sync::Arc;

/// A command line that is understood.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub own: &'a OwnCompiler,
    pub args: &'a [BString],
    pub invocation: &'a Arc<Invocation>,
    pub settings: &'a Settings,
    /// Whether [`Compiled::inputs`] is wanted.
    pub list_inputs: bool,
    /// Stands for this process's streams, if the text is wanted as the compiler prints it there.
    pub streams: Option<Digest>,
}

/// A compile that has run, now or earlier, whether or not it succeeded.
pub struct Compiled {
    pub run: Run,
    pub hit: bool,
    /// Whether the compiler ran on the caller's own files, and so has written its outputs itself.
    pub is_written: bool,
    /// The signal of which the compiler died, if it did so here.
    pub signal: Option<i32>,
    /// A line for the user, or nothing.
    pub notice: String,
    /// What the daemon knows the result to depend on.
    pub inputs: Vec<FileQuery>,
}

impl Call<'_> {
    /// `record` runs the compiler if the daemon gives a lease. It gets the fork server's address.
    pub async fn compile(
        &self,
        daemon: &impl Daemon,
        files: &impl Files,
        record: impl AsyncFnMut(Job, Option<Bytes>) -> Result<(Run, Report), RecordError>,
    ) -> Result<Compiled, NoResult> {
        // A script may change folder before it starts the compiler.
        let base =
            self.settings.base_dir.as_ref().filter(|_| !self.own.identity.toolchain.scripted);
        let rewritten = base
            .and_then(|it| base_dir::rewrite(it, self.own.compiler, self.args, self.invocation));
        let call = match &rewritten {
            Some(Rewritten { args, invocation, .. }) => Call { args, invocation, ..*self },
            None => Call { ..*self },
        };
        let mut compiled = call.compile_as_spelled(daemon, files, record).await?;
        if let Some(rewritten) = &rewritten {
            let restored = rewritten.restore_depfiles(&mut compiled.run, compiled.is_written);
            restored.map_err(|_| NoResult::Undeliverable)?;
        }
        Ok(compiled)
    }

    /// As [`Self::compile`], but without regard to `base_dir`.
    pub async fn compile_as_spelled(
        &self,
        daemon: &impl Daemon,
        files: &impl Files,
        mut record: impl AsyncFnMut(Job, Option<Bytes>) -> Result<(Run, Report), RecordError>,
    ) -> Result<Compiled, NoResult> {
        let Self { own, args, invocation, settings, list_inputs, streams } = *self;
        let begin = || {
            let streams =
                streams.map(|key| Bytes::copy_from_slice(key.as_ref())).unwrap_or_default();
            let request = own.request(args, invocation, settings, files)?;
            let request = CompileRequest { lists_inputs: list_inputs, streams, ..request };
            Ok(Begin {
                runs_first_part: own.identity.is_traced,
                ..session::begin(request, settings)
            })
        };
        let mut lease = match daemon.request(begin, files).await? {
            Reply::Lease(lease) => lease,
            reply => return Compiled::of(reply),
        };
        // It is never stored, and a second run, should one be needed, would read the first one's output.
        let outputs = invocation.outputs.iter().map(|output| &output.path[..]);
        if overwrites(outputs, invocation.sources().map(|source| &source[..])) {
            return Err(Uncacheable::TooHard("an output that is also a source").into());
        }
        let job = own.job(args.to_vec(), Invocation::clone(invocation), &working_folder()?)?;
        if lease.is_first_part {
            let fork_server = lease.fork_server.clone();
            let report = first_part::run(&job, async |job| record(job, fork_server).await).await?;
            lease = match lease.report_first_part(report).await? {
                Reply::Lease(lease) => lease,
                reply => return Compiled::of(reply),
            };
        }
        let (run, report) = record(job, lease.fork_server.clone()).await?;
        let signal = report.signal;
        let past_limit = match &report.not_stored {
            Some(NotStored::TooLarge(limit)) => Some(not_cached(limit)),
            _ => None,
        };
        let notice = lease.report(report).await;
        Ok(Compiled { signal, ..Compiled::here(run, past_limit.unwrap_or(notice)) })
    }
}

impl Compiled {
    /// A run on the caller's own files.
    pub fn here(run: Run, notice: String) -> Self {
        Self { run, hit: false, is_written: true, signal: None, notice, inputs: Vec::new() }
    }

    /// The result that a daemon has sent.
    pub fn of<T>(reply: Reply<T>) -> Result<Self, NoResult> {
        let Reply::Outcome(outcome) = reply else { return Err(broken_off().into()) };
        Ok(Self {
            run: outcome.run.ok_or_else(broken_off)?,
            hit: outcome.hit,
            is_written: false,
            signal: None,
            notice: outcome.notice,
            inputs: outcome.inputs,
        })
    }

    /// What the compiler printed on standard error, and then our notice.
    pub fn diagnostics(&self) -> Vec<u8> {
        let mut text = self.run.stderr.to_vec();
        if !self.notice.is_empty() {
            text.extend(format!("shadercache: {}\n", self.notice).as_bytes());
        }
        text
    }
}
