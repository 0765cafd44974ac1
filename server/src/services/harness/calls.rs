//! The calls of one stream, taken in order. What is stored is answered at once.

use super::plan;
use crate::services::contexts::Contexts;
use crate::services::verdict::verdict_of;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{Either, ready};
use shadercache_actions::{
    Compilers, HarnessBuild, HarnessOutput, OwnValue, ToolSet, own_search_path,
};
use shadercache_engine::{Action, Caller, Context, Shutdown};
use shadercache_model::{
    InputBudget, LimitExceeded, NotStored, Preferences, RequestError, Role, ToolSearch,
};
use shadercache_pipeline::Tool;
use shadercache_pipeline::harness::Plan;
use shadercache_proto::harness_call::Work;
use shadercache_proto::{HarnessCall, HarnessContext, HarnessReply, KeyedValue, Verdict};
use shadercache_tools::TOOL_CHECK_INTERVAL;
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

/// The input that one stream may have waiting for a compiler.
const WAITING_BYTES: u32 = 64 << 20;

pub struct Calls {
    compilers: Arc<Compilers>,
    contexts: Contexts,
    shutdown: Shutdown,
    caller: Caller,
    preferences: Preferences,
    /// It follows the preferences, from the next call on.
    context: Option<Arc<Context>>,
    search: Option<ToolSearch>,
    checked: Vec<CheckedTools>,
    room: Arc<Semaphore>,
}

struct CheckedTools {
    wanted: Vec<Tool>,
    found: Arc<ToolSet>,
    /// When the daemon found them. A caller that finds them itself says when they change.
    at: Option<Instant>,
}

enum Taken {
    Answered(HarnessReply),
    /// It runs whether or not the caller reads its replies, since others may be waiting for the
    /// same compile.
    Running(AbortOnDropHandle<Result<HarnessReply, RequestError>>),
}

impl Calls {
    pub fn new(
        compilers: Arc<Compilers>,
        contexts: Contexts,
        shutdown: Shutdown,
        caller: Caller,
    ) -> Self {
        Self {
            preferences: contexts.own.preferences.clone(),
            compilers,
            contexts,
            shutdown,
            caller,
            context: None,
            search: None,
            checked: Vec::new(),
            room: Arc::new(Semaphore::new(WAITING_BYTES as usize)),
        }
    }

    /// Completes when the next call may be taken, and gives the future of this one's reply.
    pub async fn take(&mut self, call: HarnessCall) -> impl Future<Output = HarnessReply> + use<> {
        let _busy = self.shutdown.busy();
        if let Some(context) = call.context {
            self.apply(context);
        }
        let with_id = move |reply| HarnessReply { id: call.id, ..reply };
        let taken = match call.withheld_bytes {
            0 => self.start(call.work, call.report).await,
            _ => Err(RequestError::Invalid("the call is larger than any limit allows".into())),
        };
        match taken {
            Err(error) => Either::Left(ready(with_id(refusal(error)))),
            Ok(Taken::Answered(reply)) => Either::Left(ready(with_id(reply))),
            Ok(Taken::Running(task)) => Either::Right(async move {
                let lost = |_| Err(RequestError::Aborted("an internal error in the daemon".into()));
                with_id(task.await.unwrap_or_else(lost).unwrap_or_else(refusal))
            }),
        }
    }

    fn apply(&mut self, given: HarnessContext) {
        if let Some(preferences) = given.preferences {
            (self.preferences, self.context) = (preferences.into(), None);
        }
        if let Some(search) = given.tools {
            self.search = Some(search.into());
            self.checked.clear();
        }
    }

    async fn context(&mut self) -> Result<Arc<Context>, RequestError> {
        if let Some(context) = &self.context {
            return Ok(context.clone());
        }
        let context = Box::pin(self.contexts.of(self.caller.clone(), &self.preferences)).await?;
        Ok(self.context.insert(Arc::new(context)).clone())
    }

    async fn start(
        &mut self,
        work: Option<Work>,
        report: Option<Box<HarnessReply>>,
    ) -> Result<Taken, RequestError> {
        let Some(work) = work else { return Ok(Taken::Answered(ok())) };
        let plan = match work {
            Work::Get(key) => return Box::pin(self.get(key)).await.map(Taken::Answered),
            Work::Put(pair) => return Box::pin(self.put(pair)).await.map(Taken::Answered),
            Work::Build(ref shader) => plan::build(shader.clone()),
            Work::Validate(ref module) => plan::validate(module.clone()),
            Work::Disassemble(ref module) => plan::disassemble(module.clone()),
        };
        let plan = plan.map_err(invalid)?;
        match report {
            Some(report) => Box::pin(self.store(plan, *report)).await.map(Taken::Answered),
            None => self.build(plan, work).await,
        }
    }

    async fn build(&mut self, plan: Plan, work: Work) -> Result<Taken, RequestError> {
        let (context, size) = (self.context().await?, plan.input.len());
        InputBudget::new(context.limits).admit(b"the shader", size as u64).map_err(invalid)?;
        let build = Arc::new(HarnessBuild { tools: self.tools(plan.tools()).await?, plan });
        let compilers = self.compilers.clone();
        let mut answer = Box::pin(async move {
            let answer = compilers.engine.get_or_compute(&context, &build, &[&*compilers]).await;
            let answer = match answer {
                Err(RequestError::Unsupported(_)) if build.tools.can_be_leased() => {
                    return Ok(lease(work));
                }
                answer => answer?,
            };
            let HarnessOutput { result, not_stored } = answer.output;
            let mut reply = HarnessReply { hit: answer.hit, ..result.into() };
            reply.log.extend(answer.notice.map(line));
            if let Some(why) = &not_stored {
                reply.log.extend(compilers.tools.notice(&build.tools, Some(why)).map(line));
                reply.no_sandbox = why.to_string();
            }
            Ok(reply)
        });
        // A task of its own would cost more than a hit does.
        if let Some(hit) = answer.as_mut().now_or_never() {
            return hit.map(Taken::Answered);
        }
        let busy = self.shutdown.admit()?;
        let (admitted, room) = tokio::sync::oneshot::channel();
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let _held = (busy, room);
            answer.await
        }));
        // The room is given back when the task ends. Until there is some, no further call is taken.
        let wanted = size.min(WAITING_BYTES as usize) as u32;
        drop(admitted.send(self.room.clone().acquire_many_owned(wanted).await));
        Ok(Taken::Running(task))
    }

    /// Takes the result of a lease.
    async fn store(
        &mut self,
        plan: Plan,
        report: HarnessReply,
    ) -> Result<HarnessReply, RequestError> {
        let build = Arc::new(HarnessBuild { tools: self.tools(plan.tools()).await?, plan });
        // The daemon has only the caller's word for it. A network peer never has a lease.
        if !build.tools.can_be_leased() {
            return Err(invalid("this call cannot have been leased"));
        }
        let no_sandbox = Some(report.no_sandbox.clone()).filter(|why| !why.is_empty());
        let not_stored = no_sandbox.map(NotStored::NoSandbox);
        let output = HarnessOutput { result: report.into(), not_stored };
        let context = self.context().await?;
        let Compilers { engine, tools, .. } = &*self.compilers;
        let not_stored = engine.put(&context, &build, output).await?.1.err();
        if let Some(why) = &not_stored {
            engine.counters.not_stored(HarnessBuild::KIND, why);
        }
        let notice = tools.notice(&build.tools, not_stored.as_ref());
        Ok(HarnessReply { log: notice.map(line).unwrap_or_default(), ..ok() })
    }

    async fn tools(&mut self, wanted: Vec<Tool>) -> Result<Arc<ToolSet>, RequestError> {
        self.checked.retain(|it| it.at.is_none_or(|at| at.elapsed() < TOOL_CHECK_INTERVAL));
        if let Some(checked) = self.checked.iter().find(|checked| checked.wanted == wanted) {
            return Ok(checked.found.clone());
        }
        let search = self.search.clone().unwrap_or_else(|| ToolSearch {
            search_path: own_search_path().into_encoded_bytes().into(),
            ignores_runtime: self.contexts.own.ignores_runtime,
            ..ToolSearch::default()
        });
        let search = self.contexts.farm.programs(&self.caller).search(search)?;
        let at = search.found.is_empty().then(Instant::now);
        let found = Box::pin(self.compilers.tools.resolve(wanted.clone(), search)).await?;
        self.checked.push(CheckedTools { wanted, found: found.clone(), at });
        Ok(found)
    }

    async fn get(&mut self, key: Bytes) -> Result<HarnessReply, RequestError> {
        let (context, value) = (self.context().await?, OwnValue::new(&key));
        let answer = self.compilers.engine.get_or_compute(&context, &value, &[]).await?;
        Ok(HarnessReply { data: answer.output, hit: true, ..ok() })
    }

    async fn put(
        &mut self,
        KeyedValue { key, value }: KeyedValue,
    ) -> Result<HarnessReply, RequestError> {
        self.caller.require(Role::Write)?;
        let context = self.context().await?;
        if value.len() as u64 > context.limits.result_bytes {
            return Err(invalid(LimitExceeded::Result(context.limits.result_bytes)));
        }
        let (_, stored) = self.compilers.engine.put(&context, &OwnValue::new(&key), value).await?;
        stored.map_err(|why| RequestError::Aborted(why.to_string()))?;
        Ok(ok())
    }
}

fn ok() -> HarnessReply {
    HarnessReply { verdict: Verdict::Ok.into(), ..HarnessReply::default() }
}

fn lease(work: Work) -> HarnessReply {
    let lease = Some(Box::new(HarnessCall { work: Some(work), ..HarnessCall::default() }));
    let refused = RequestError::Unsupported("the daemon cannot run the caller's tools".into());
    HarnessReply { lease, ..refusal(refused) }
}

fn line(notice: String) -> String {
    format!("shadercache: {notice}\n")
}

fn invalid(cause: impl ToString) -> RequestError {
    RequestError::Invalid(cause.to_string())
}

fn refusal(error: RequestError) -> HarnessReply {
    let verdict = verdict_of(&error);
    let log = if verdict == Verdict::Absent { String::new() } else { error.to_string() };
    HarnessReply { verdict: verdict.into(), log, ..HarnessReply::default() }
}
