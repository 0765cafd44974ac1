//! Has the client run its own compiler: a fork from a fork server, or else a new process. It also
//! gets the pipelines whose tools this daemon cannot run.
//!
//! A compile with a cutoff takes two leases. The second one is given only if the remainder is new.

use super::payoff::Payoffs;
use super::session::Session;
use bytes::Bytes;
use parking_lot::Mutex;
use shadercache_actions::{Compile, Compiled, Finished, Plan, Remainder, Workers};
use shadercache_engine::{Context, Engine, Executed, Executor, Reuse, async_trait, blocking};
use shadercache_key::Job;
use shadercache_model::{Cutoff, FirstPart, NotStored, OutputKind, Report, RequestError, Run};
use std::collections::HashMap;
use std::sync::Arc;

pub struct ClientExecutor<'a> {
    pub session: &'a Arc<Session>,
    pub workers: &'a Arc<Workers>,
    pub engine: &'a Engine,
    pub payoffs: &'a Payoffs,
    /// Whether the client knows a lease for a first part.
    pub runs_first_part: bool,
}

#[async_trait]
impl Executor<Compile> for ClientExecutor<'_> {
    fn can_be_withdrawn(&self) -> bool {
        false
    }

    async fn execute(
        &self,
        context: &Context,
        compile: &Arc<Compile>,
        reuse: Reuse,
    ) -> Result<Executed<Compiled>, RequestError> {
        // The daemon has only the client's word for what a leased compile gave.
        if !context.caller.is_local() || !compile.plan.can_be_leased() {
            return Ok(Executed::Declined);
        }
        let toolchain = compile.job.toolchain.digest;
        let cutoff = self.cutoff(compile, reuse);
        let (report, is_delivered) = match &cutoff {
            Some(cutoff) if self.payoffs.wants_first_part(toolchain) => {
                self.in_two_parts(context, compile, reuse, cutoff).await?
            }
            _ => (self.lease(compile, reuse, false).await?, true),
        };
        if cutoff.is_some() {
            self.payoffs.note_compile(toolchain, is_delivered.then_some(report.compile_micros));
        }
        Ok(Executed::Ran { warm: report.warm, output: compile.output(report, is_delivered) })
    }
}

impl ClientExecutor<'_> {
    /// A script may do anything with other arguments.
    fn cutoff(&self, compile: &Compile, reuse: Reuse) -> Option<Cutoff> {
        let Job { compiler, args, invocation, toolchain, .. } = &compile.job;
        let is_own =
            matches!(compile.plan, Plan::Own) && !toolchain.scripted && !invocation.needs_client();
        let plan = compiler.cutoff.filter(|_| is_own && self.runs_first_part)?;
        plan(args, toolchain)
            .filter(|it| reuse != Reuse::Nothing && it.first_part.command().is_some())
    }

    async fn lease(
        &self,
        compile: &Arc<Compile>,
        reuse: Reuse,
        is_first_part: bool,
    ) -> Result<Report, RequestError> {
        // It stays alive for as long as this holds it.
        let mut fork_server = None;
        let may_fork = reuse == Reuse::All && !compile.job.invocation.needs_client();
        if may_fork && compile.job.compiler.fork_server.is_some() {
            let (workers, compile) = (self.workers.clone(), compile.clone());
            let started = blocking(move || {
                let (runner, job) = (&workers.runner, &compile.job);
                runner.fork_server(&runner.tool_of_client(job.compiler, &job.toolchain)?)
            });
            fork_server = started
                .await?
                .inspect_err(|error| tracing::debug!(%error, "leasing a cold run"))
                .ok();
        }
        let address = fork_server.as_ref().map(|server| server.address.clone().into());
        self.session.lease(address, is_first_part).await
    }

    /// Also returns whether the client has run the whole compile.
    async fn in_two_parts(
        &self,
        context: &Context,
        compile: &Arc<Compile>,
        reuse: Reuse,
        cutoff: &Cutoff,
    ) -> Result<(Report, bool), RequestError> {
        let job = &compile.job;
        let mut first = self.lease(compile, reuse, true).await?;
        self.payoffs.note_first_part(job.toolchain.digest, first.compile_micros);
        let Some((intermediate, mut run)) = split(job, &cutoff.first_part, &mut first) else {
            return Ok((self.lease(compile, reuse, false).await?, true));
        };
        let label = job.label().to_string();
        let remainder =
            Remainder::new(job.compiler, &job.toolchain, &cutoff.options, &intermediate, label);
        let whole = WholeCompile {
            client: self,
            compile,
            first_part: &cutoff.first_part,
            first: (&first, &run),
            report: Mutex::default(),
        };
        let stored = self.engine.get_or_compute(context, &remainder, &[&whole]).await?.output.run;
        if let Some(report) = whole.report.into_inner() {
            return Ok((report, true));
        }
        run.stderr = [run.stderr, stored.stderr].concat().into();
        run.files.splice(..0, stored.files);
        first.cutoffs.extend(remainder.reused());
        Ok((Report { run: Some(run), ..first }, false))
    }
}

/// Takes the digest of a first part's output, and the rest of its run, out of its report.
fn split(job: &Job, first_part: &FirstPart, report: &mut Report) -> Option<(Bytes, Run)> {
    let mut run = report.run.take().filter(|run| run.status == 0 && run.stdout.is_empty())?;
    // The whole compile would print a preprocessor's diagnostics between others.
    if matches!(first_part, FirstPart::Preprocessor(_)) && !run.stderr.is_empty() {
        return None;
    }
    let extra = job.invocation.outputs.len() as u32;
    let position = run.files.iter().position(|file| file.output == extra)?;
    Some((run.files.remove(position).content, run))
}

/// No compiler starts in the middle, so a remainder is computed by running all of the compile.
struct WholeCompile<'a> {
    client: &'a ClientExecutor<'a>,
    compile: &'a Arc<Compile>,
    first_part: &'a FirstPart,
    first: (&'a Report, &'a Run),
    report: Mutex<Option<Report>>,
}

#[async_trait]
impl Executor<Remainder> for WholeCompile<'_> {
    async fn execute(
        &self,
        _: &Context,
        _: &Arc<Remainder>,
        reuse: Reuse,
    ) -> Result<Executed<Finished>, RequestError> {
        let whole = self.client.lease(self.compile, reuse, false).await?;
        let micros = whole.compile_micros.saturating_sub(self.first.0.compile_micros);
        let depfiles = self.compile.job.invocation.positions_of(OutputKind::Depfile);
        let output = match self.remainder_of(&whole) {
            Some(run) => Finished { run, depfiles, micros, not_stored: None },
            None => Finished { not_stored: Some(NotStored::Changed), ..Finished::default() },
        };
        let warm = whole.warm;
        *self.report.lock() = Some(whole);
        Ok(Executed::Ran { output, warm })
    }
}

impl WholeCompile<'_> {
    /// What the whole compile did beyond its first part, if that would hold for other sources too.
    fn remainder_of(&self, whole: &Report) -> Option<Run> {
        let (first_report, first) = self.first;
        let mut run = whole.run.clone().filter(|run| run.stdout.is_empty())?;
        // Otherwise a file was saved in between, or the remainder has inputs that are not keyed.
        let known: HashMap<_, _> =
            first_report.observations.iter().map(|seen| (&seen.query, seen.state)).collect();
        if !whole.observations.iter().all(|seen| known.get(&seen.query) == Some(&seen.state)) {
            return None;
        }
        let indexes = self.compile.job.invocation.positions_of(OutputKind::Depfile);
        let depfiles = run.files.extract_if(.., |file| indexes.contains(&file.output));
        let depfiles: Vec<_> = depfiles.collect();
        if depfiles != first.files || !run.stderr.starts_with(&first.stderr) {
            return None;
        }
        run.stderr = run.stderr.slice(first.stderr.len()..);
        // A diagnostic about the source has a line number. dxc also warns that it cannot sign.
        let may_print = matches!(self.first_part, FirstPart::Preprocessor(_));
        let has_place = run.stderr.iter().any(u8::is_ascii_digit);
        let is_general = run.stderr.is_empty() || (may_print && !has_place);
        is_general.then_some(run)
    }
}
