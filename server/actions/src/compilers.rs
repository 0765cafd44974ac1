//! Takes a request to its outcome, whether it came from a client or from a farm's peer.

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
use shadercache_model::{
    Addressee, CompileRequest, Compiler, Invocation, Outcome, RequestError, ToolSearch, Toolchain,
    Word,
};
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
    /// Keys a request. Its words are parsed only if they come without their meaning.
    pub async fn prepare(
        &self,
        context: &Context,
        programs: &Programs,
        request: CompileRequest,
        files: Arc<dyn CallerFiles>,
    ) -> Result<Arc<Compile>, RequestError> {
        let CompileRequest {
            addressee,
            args,
            working_folder,
            sources,
            lists_inputs,
            outputs,
            streams,
            is_in_memory,
        } = request;
        let (compiler, invocation, toolchain, plan) = match addressee {
            Addressee::Compiler { name, toolchain, invocation } => {
                plan_launch(programs, &name, toolchain, invocation, &args)?
            }
            Addressee::Occ { search, parsed } => {
                let request = read_request(&parsed, &args)?;
                Box::pin(self.plan_build(programs.search(search)?, request)).await?
            }
        };
        if invocation.sources().count() != sources.len() {
            return Err(invalid("each source needs its state"));
        }
        let job =
            Job::new(compiler, args, invocation, working_folder, toolchain).map_err(invalid)?;
        let compile = Compile {
            key: job.manifest_key(&sources),
            earlier: None,
            job,
            sources,
            plan,
            files,
            is_in_memory,
            streams,
            limits: context.limits,
            lists_inputs,
            outputs,
            journal: context.caller.is_local().then(|| self.journal.clone()),
        };
        Ok(Arc::new(Compile { earlier: compile.with_earlier_binding(), ..compile }))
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

    /// On a miss, this daemon's own workers come before `client`. The engine chooses between those
    /// and the `remote` executors.
    pub async fn answer(
        &self,
        context: &Context,
        compile: &Arc<Compile>,
        remote: &[&dyn Executor<Compile>],
        client: Option<&dyn Executor<Compile>>,
    ) -> Result<Outcome, RequestError> {
        let local =
            LocalExecutor { engine: &self.engine, workers: &self.workers, resolver: &self.tools };
        let invocation = &compile.job.invocation;
        let (executors, may_share) = match &compile.plan {
            Plan::MissingTool(missing) if remote.is_empty() => return Err(missing.clone()),
            // Without the tools there is no key that a tier could know.
            Plan::MissingTool(_) => (remote.to_vec(), false),
            // Only an observed result says which words are outputs, and no other machine may choose.
            _ if invocation.needs_client() => (Vec::from_iter(client), !invocation.is_observed()),
            _ => ([remote, &[&local], client.as_slice()].concat(), true),
        };
        let context =
            if may_share { context } else { &Context { shared: Vec::new(), ..context.clone() } };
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
fn read_request(encoded: &[u8], args: &[BString]) -> Result<occ::Request, RequestError> {
    occ::Request::decode(encoded, args)
        .map_or_else(|| occ::Request::from_args(args).map_err(invalid), Ok)
}

/// Of a peer's description of its toolchain, only the digest and the variables count.
fn plan_launch(
    programs: &Programs,
    name: &str,
    described: Toolchain,
    parsed: Option<Arc<Invocation>>,
    args: &[BString],
) -> Result<Parsed, RequestError> {
    let compiler =
        shadercache_compilers::requested(name).ok_or_else(|| invalid("unknown compiler"))?;
    let invocation = match parsed {
        Some(invocation) => Arc::unwrap_or_clone(invocation),
        None => (compiler.parse)(args).map_err(invalid)?,
    };
    let Programs::Listed(listed) = programs else {
        return Ok((compiler, invocation, described, Plan::Own));
    };
    let tool = listed.matching(compiler, &described)?;
    Ok((compiler, invocation, tool.toolchain().clone(), Plan::Listed(tool.into())))
}

fn invalid(why: impl ToString) -> RequestError {
    RequestError::Invalid(why.to_string())
}
