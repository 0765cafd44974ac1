//! Takes a `Begin` message to its outcome, whether it came from a client or from a farm's peer.

use crate::compile::{Compile, Compiled, Plan};
use crate::executors::{LocalExecutor, reads_clock};
use crate::files::CallerFiles;
use crate::journal::Journal;
use crate::listed::Programs;
use crate::streams::{OnClient, OnStreams};
use crate::tools::ToolResolver;
use crate::workers::Workers;
use bstr::BString;
use shadercache_compilers::occ;
use shadercache_engine::{Context, Engine, Executor};
use shadercache_key::Job;
use shadercache_model::{Compiler, Invocation, RELEASE, RequestError, ToolSearch, Toolchain, Word};
use shadercache_model::{FileState, Uncacheable};
use shadercache_proto::session::Outcome;
use shadercache_proto::{Begin, Launch, begin, convert};
use std::sync::Arc;

pub struct Compilers {
    pub engine: Arc<Engine>,
    pub workers: Arc<Workers>,
    pub tools: Arc<ToolResolver>,
    pub journal: Arc<Journal>,
}

/// What a command line means, and what would run it.
type Parsed = (&'static Compiler, Invocation, Toolchain, Plan);

impl Compilers {
    /// Parses and keys a request.
    pub async fn prepare(
        &self,
        context: &Context,
        programs: &Programs,
        begin: Begin,
        files: Arc<dyn CallerFiles>,
    ) -> Result<Arc<Compile>, RequestError> {
        if begin.release != RELEASE {
            return Err(RequestError::Unsupported(format!("the daemon is of release {RELEASE}")));
        }
        let args: Vec<BString> = begin.args.iter().map(|arg| arg[..].into()).collect();
        let (compiler, invocation, toolchain, plan) = match begin.job {
            Some(begin::Job::Launch(launch)) => parse_launch(programs, launch, &args)?,
            Some(begin::Job::Build(search)) => {
                let request = read_request(context, &search.request, &args)?;
                Box::pin(self.plan_build(programs.search(search.into())?, request)).await?
            }
            None => return Err(invalid("the request names no job")),
        };
        if invocation.sources().count() != begin.sources.len() {
            return Err(invalid("each source needs its state"));
        }
        let compile = |job: Result<Job, Uncacheable>, sources: Vec<FileState>, plan, earlier| {
            let job = job.map_err(invalid)?;
            Ok::<_, RequestError>(Arc::new(Compile {
                key: job.manifest_key(&sources),
                earlier,
                job,
                sources,
                plan,
                files: files.clone(),
                streams: begin.streams.clone(),
                limits: context.limits,
                lists_inputs: begin.list_inputs,
                outputs: begin.outputs.clone(),
                journal: context.caller.is_local().then(|| self.journal.clone()),
            }))
        };
        let job = |args, invocation, toolchain| {
            Job::new(compiler, args, invocation, begin.working_folder[..].into(), toolchain)
        };
        let sources: Vec<FileState> = convert::all(begin.sources);
        let mut earlier = None;
        if let Some(binding) = invocation.earlier_binding {
            let bound = Invocation { binding, ..invocation.clone() };
            let bound = job(args.clone(), bound, toolchain.clone());
            earlier = Some(compile(bound, sources.clone(), Plan::Own, None)?);
        }
        compile(job(args, invocation, toolchain), sources, plan, earlier)
    }

    async fn plan_build(
        &self,
        search: ToolSearch,
        request: occ::Request,
    ) -> Result<Parsed, RequestError> {
        let mut invocation = request.invocation();
        // An option that reads the clock is no reason to refuse a build. It gets a key under which
        // nothing is ever stored.
        for word in &mut invocation.words {
            if matches!(word, Word::Text(text) if reads_clock(text)) {
                *word = Word::Text("the clock".into());
            }
        }
        let (toolchain, plan) =
            match self.tools.resolve(shadercache_pipeline::tools(&request), search).await {
                Ok(tools) => (tools.toolchain.clone(), Plan::Pipeline(request.into(), tools)),
                Err(missing @ RequestError::MissingTool(_)) => {
                    (Toolchain::default(), Plan::MissingTool(missing))
                }
                Err(error) => return Err(error),
            };
        Ok((&occ::PIPELINES, invocation, toolchain, plan))
    }

    /// On a miss, `remote` is tried first, then this daemon's own workers, and `client` last.
    pub async fn answer(
        &self,
        context: &Context,
        compile: &Arc<Compile>,
        remote: Option<&dyn Executor<Compile>>,
        client: Option<&dyn Executor<Compile>>,
    ) -> Result<Outcome, RequestError> {
        let local =
            LocalExecutor { engine: &self.engine, workers: &self.workers, resolver: &self.tools };
        let mut executors = Vec::from_iter(remote);
        let without_tiers;
        let mut context = context;
        match &compile.plan {
            Plan::MissingTool(missing) if remote.is_none() => return Err(missing.clone()),
            // Without the tools there is no key that a tier could know.
            Plan::MissingTool(_) => {
                without_tiers = Context { shared: Vec::new(), ..context.clone() };
                context = &without_tiers;
            }
            _ if compile.job.invocation.needs_client() => {
                executors = Vec::from_iter(client);
                // Only the result says which words are outputs, and no other machine may choose.
                if compile.job.invocation.is_observed() {
                    without_tiers = Context { shared: Vec::new(), ..context.clone() };
                    context = &without_tiers;
                }
            }
            _ => executors.extend([&local as &dyn Executor<_>].into_iter().chain(client)),
        }
        let answer = if compile.streams.is_empty() {
            self.engine.get_or_compute(context, compile, &executors).await?
        } else {
            let client = client.ok_or(RequestError::Absent)?;
            let client = OnClient { client, counters: &self.engine.counters };
            let action = Arc::new(OnStreams { compile: compile.clone() });
            Box::pin(self.engine.get_or_compute(context, &action, &[&client])).await?
        };
        let Compiled { mut report, is_delivered, inputs } = answer.output;
        let mut outcome = Outcome {
            run: report.run.take().filter(|_| !is_delivered),
            hit: answer.hit,
            notice: answer.notice.unwrap_or_default(),
            entry_id: answer.entry_id,
            inputs,
            report: None,
        };
        if let Plan::Pipeline(_, tools) = &compile.plan
            && !answer.hit
        {
            outcome.notice.extend(self.tools.notice(tools, report.not_stored.as_ref()));
            outcome.report = tools.is_ephemeral().then(|| report.into());
        }
        Ok(outcome)
    }
}

/// Our own client sends the request as it has parsed it. Any other caller's words are checked here.
fn read_request(
    context: &Context,
    encoded: &[u8],
    args: &[BString],
) -> Result<occ::Request, RequestError> {
    let sent = context.caller.is_local().then(|| occ::Request::decode(encoded, args)).flatten();
    sent.map_or_else(|| occ::Request::from_args(args).map_err(invalid), Ok)
}

/// Of a network peer's description of its toolchain, only the digest and the variables count.
fn parse_launch(
    programs: &Programs,
    launch: Launch,
    args: &[BString],
) -> Result<Parsed, RequestError> {
    let compiler = shadercache_compilers::requested(&launch.compiler)
        .ok_or_else(|| invalid("unknown compiler"))?;
    let invocation = (compiler.parse)(args).map_err(invalid)?;
    let described = Toolchain::from(launch.toolchain.unwrap_or_default());
    let Programs::Listed(listed) = programs else {
        return Ok((compiler, invocation, described, Plan::Own));
    };
    let tool = listed.matching(compiler, &described)?;
    Ok((compiler, invocation, tool.toolchain().clone(), Plan::Listed(tool.into())))
}

fn invalid(why: impl ToString) -> RequestError {
    RequestError::Invalid(why.to_string())
}
