//! Makes the launcher's request out of one call of the `Library` service, as a client would.

use super::files::{CallFiles, QueryChannel};
use crate::services::contexts::Contexts;
use crate::services::verdict::verdict_of;
use bstr::BString;
use shadercache_actions::{Compile, Compilers};
use shadercache_engine::{Caller, Executor, Shutdown, blocking};
use shadercache_model::{
    AccessKind, Addressee, CompileRequest, FileQuery, FileState, FileTable, InputBudget,
    Invocation, Limits, MemoryNode, MemoryView, Outcome, RequestError, Uncacheable, split_command,
};
use shadercache_proto::{CompileCall, CompileReply, Verdict};
use std::sync::Arc;
use std::time::Duration;

const DEFAULT_WORKING_FOLDER: &str = "/memory";

#[derive(Clone)]
pub struct Calls {
    pub compilers: Arc<Compilers>,
    pub contexts: Contexts,
    pub shutdown: Shutdown,
}

impl Calls {
    /// `common` has the files that earlier calls of the stream have left.
    pub async fn reply(
        &self,
        caller: Caller,
        call: CompileCall,
        common: Arc<FileTable>,
        channel: Option<QueryChannel>,
    ) -> CompileReply {
        let id = call.id;
        let limit = match call.timeout_millis {
            0 => Duration::MAX,
            millis => Duration::from_millis(millis),
        };
        let compile = Box::pin(self.compile(caller, call, common, channel));
        match tokio::time::timeout(limit, compile).await {
            Ok(Ok(reply)) => CompileReply { id, ..reply },
            Ok(Err(limit @ (RequestError::TooLarge(_) | RequestError::Runaway(_)))) => {
                refusal(id, Verdict::Invalid, limit)
            }
            Ok(Err(error)) => refusal(id, verdict_of(&error), error),
            Err(_) => refusal(id, Verdict::TimedOut, "the deadline has passed"),
        }
    }

    async fn compile(
        &self,
        caller: Caller,
        call: CompileCall,
        common: Arc<FileTable>,
        channel: Option<QueryChannel>,
    ) -> Result<CompileReply, RequestError> {
        let _busy = self.shutdown.admit()?;
        let Contexts { farm, own, .. } = &self.contexts;
        let priority = call.priority().into();
        let (name, args) = split_command(&call.command).map_err(invalid)?;
        let working_folder = match &call.working_folder[..] {
            "" => DEFAULT_WORKING_FOLDER,
            folder if folder.starts_with('/') => folder,
            _ => return Err(invalid("the working folder is not absolute")),
        };
        let preferences = call.preferences.map_or_else(|| own.preferences.clone(), Into::into);
        let context = self.contexts.of(caller, &preferences).await?.with_priority(priority);
        let programs = farm.programs(&context.caller);
        let (compiler, toolchain) = {
            let (programs, name) = (programs.clone(), name.clone());
            let (workers, ignores_runtime) = (self.compilers.workers.clone(), own.ignores_runtime);
            blocking(move || programs.find(&name, &workers.runner, ignores_runtime)).await??
        };
        let words: Vec<BString> = args.iter().map(|arg| arg[..].into()).collect();
        let invocation = Arc::new((compiler.parse)(&words).map_err(unsupported)?);
        let tables = vec![common, Arc::new(FileTable::from_iter(call.files))];
        let mut view = MemoryView::new(working_folder.as_bytes(), tables);
        view.learn(&invocation).map_err(invalid)?;
        let files = Arc::new(CallFiles::new(view, context.limits, channel));
        let program = toolchain.program.to_string();
        let toolchain_digest = toolchain.digest.to_string();
        let name = compiler.name().into();
        let addressee =
            Addressee::Compiler { name, toolchain, invocation: Some(invocation.clone()) };
        let request = CompileRequest {
            sources: sources(&invocation, &files, context.limits).await?,
            lists_inputs: true,
            is_in_memory: true,
            ..CompileRequest::new(addressee, words, files.view.working_folder.clone())
        };
        let compile = self.compilers.prepare(&context, &programs, request, files.clone()).await?;
        let remote = farm.remote_executors(&context.caller, &preferences, &compile.plan);
        let remote: Vec<&dyn Executor<Compile>> = remote.iter().map(Box::as_ref).collect();
        let outcome = self.compilers.answer(&context, &compile, &remote, None).await?;
        Ok(CompileReply { program, toolchain_digest, ..reply(outcome, &invocation, &files).await? })
    }
}

async fn sources(
    invocation: &Invocation,
    files: &CallFiles,
    limits: Limits,
) -> Result<Vec<FileState>, RequestError> {
    let queries = invocation.sources().map(|path| FileQuery::new(AccessKind::Content, path));
    let queries: Vec<_> = queries.collect();
    let nodes = files.find(&queries).await?;
    let budget = &mut InputBudget::new(limits);
    let state = |(query, node): (FileQuery, MemoryNode)| match node {
        MemoryNode::File(..) => Ok(node.supply(query, budget)?.state),
        _ => Err(invalid(format!("{} is not among the files", query.path))),
    };
    queries.into_iter().zip(nodes).map(state).collect()
}

async fn reply(
    outcome: Outcome,
    invocation: &Invocation,
    files: &CallFiles,
) -> Result<CompileReply, RequestError> {
    let misfit = || RequestError::Aborted("the result does not fit the command line".into());
    let run = outcome.run.ok_or_else(misfit)?;
    let mut reply = CompileReply {
        verdict: if run.status == 0 { Verdict::Ok } else { Verdict::Rejected }.into(),
        message: outcome.notice,
        status: run.status,
        stdout: run.stdout,
        stderr: run.stderr,
        hit: outcome.hit,
        ..CompileReply::default()
    };
    let outputs = invocation.with_paths(run.files).ok_or_else(misfit)?;
    reply.outputs.extend(outputs.into_iter().map(|(path, content)| (path.to_string(), content)));
    let mut read = outcome.inputs;
    read.retain(|query| query.access == AccessKind::Content);
    let mut listed = std::collections::HashSet::new();
    for (query, node) in read.iter().zip(files.find(&read).await?) {
        if matches!(node, MemoryNode::File(_, identity) if listed.insert(identity)) {
            let name = files.view.name(&query.path, &files.view.place(&query.path));
            reply.inputs.push(name.to_string());
        }
    }
    Ok(reply)
}

pub fn refusal(id: u64, verdict: Verdict, cause: impl ToString) -> CompileReply {
    CompileReply { id, verdict: verdict.into(), message: cause.to_string(), ..Default::default() }
}

fn invalid(cause: impl ToString) -> RequestError {
    RequestError::Invalid(cause.to_string())
}

fn unsupported(reason: Uncacheable) -> RequestError {
    RequestError::Unsupported(format!("the daemon runs only what it can cache: {reason}"))
}
