//! The calls of one stream, taken in order. What is stored is answered at once.

use super::plan;
use crate::services::contexts::Contexts;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{Either, ready};
use shadercache_actions::{Compilers, HarnessBuild, OwnValue, ToolSearch, ToolSet};
use shadercache_engine::{Caller, Context, Shutdown};
use shadercache_model::{InputBudget, LimitExceeded, RequestError, Role};
use shadercache_pipeline::Tool;
use shadercache_pipeline::harness::Plan;
use shadercache_proto::harness_call::Work;
use shadercache_proto::{
    HarnessCall, HarnessContext, HarnessReply, KeyedValue, Preferences, Verdict,
};
use shadercache_settings::DEFAULT_SEARCH_PATH;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

/// Checking the tools takes far longer than a hit, so a stream does it only this often. A compile
/// always checks them, so no result is stored under the wrong tools.
const TOOL_CHECK_INTERVAL: Duration = Duration::from_millis(100);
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
    at: Instant,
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
            compilers,
            contexts,
            shutdown,
            caller,
            preferences: Preferences::default(),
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
            0 => self.start(call.work).await,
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
            (self.preferences, self.context) = (preferences, None);
        }
        if let Some(search) = given.tools {
            self.search = Some(search.into());
            self.checked.clear();
        }
    }

    async fn context(&mut self) -> Arc<Context> {
        if let Some(context) = &self.context {
            return context.clone();
        }
        let context = Box::pin(self.contexts.of(self.caller.clone(), &self.preferences)).await;
        self.context.insert(Arc::new(context)).clone()
    }

    async fn start(&mut self, work: Option<Work>) -> Result<Taken, RequestError> {
        let plan = match work {
            None => return Ok(Taken::Answered(ok())),
            Some(Work::Get(key)) => return Box::pin(self.get(key)).await.map(Taken::Answered),
            Some(Work::Put(pair)) => return Box::pin(self.put(pair)).await.map(Taken::Answered),
            Some(Work::Build(shader)) => plan::build(shader),
            Some(Work::Validate(module)) => plan::validate(module),
            Some(Work::Disassemble(module)) => plan::disassemble(module),
        };
        self.build(plan.map_err(invalid)?).await
    }

    async fn build(&mut self, plan: Plan) -> Result<Taken, RequestError> {
        let (context, size) = (self.context().await, plan.input.len());
        InputBudget::new(context.limits).admit(b"the shader", size as u64).map_err(invalid)?;
        let build = Arc::new(HarnessBuild { tools: self.tools(plan.tools()).await?, plan });
        let compilers = self.compilers.clone();
        let mut answer = Box::pin(async move {
            let answer = compilers.engine.get_or_compute(&context, &build, &[&*compilers]).await?;
            let mut reply = HarnessReply { hit: answer.hit, ..answer.output.into() };
            reply.log.extend(answer.notice.map(|notice| format!("shadercache: {notice}\n")));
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

    async fn tools(&mut self, wanted: Vec<Tool>) -> Result<Arc<ToolSet>, RequestError> {
        let at = Instant::now();
        self.checked.retain(|checked| at - checked.at < TOOL_CHECK_INTERVAL);
        if let Some(checked) = self.checked.iter().find(|checked| checked.wanted == wanted) {
            return Ok(checked.found.clone());
        }
        let search = self.search.clone().unwrap_or_else(own_search);
        let search = self.contexts.farm.programs(&self.caller).search(search)?;
        let found = Box::pin(self.compilers.tools.resolve(wanted.clone(), search)).await?;
        self.checked.push(CheckedTools { wanted, found: found.clone(), at });
        Ok(found)
    }

    async fn get(&mut self, key: Bytes) -> Result<HarnessReply, RequestError> {
        let (context, value) = (self.context().await, OwnValue::new(&key));
        let answer = self.compilers.engine.get_or_compute(&context, &value, &[]).await?;
        Ok(HarnessReply { data: answer.output, hit: true, ..ok() })
    }

    async fn put(
        &mut self,
        KeyedValue { key, value }: KeyedValue,
    ) -> Result<HarnessReply, RequestError> {
        self.caller.require(Role::Write)?;
        let context = self.context().await;
        if value.len() as u64 > context.limits.result_bytes {
            return Err(invalid(LimitExceeded::Result(context.limits.result_bytes)));
        }
        let (_, stored) = self.compilers.engine.put(&context, &OwnValue::new(&key), value).await?;
        stored.map_err(|why| RequestError::Aborted(why.to_string()))?;
        Ok(ok())
    }
}

/// For a local caller that names no tools. A daemon that a client started has no `PATH`.
fn own_search() -> ToolSearch {
    let path = std::env::var_os("PATH").unwrap_or_else(|| DEFAULT_SEARCH_PATH.into());
    ToolSearch { search_path: path.into_encoded_bytes().into(), ..ToolSearch::default() }
}

fn ok() -> HarnessReply {
    HarnessReply { verdict: Verdict::Ok.into(), ..HarnessReply::default() }
}

fn invalid(cause: impl ToString) -> RequestError {
    RequestError::Invalid(cause.to_string())
}

fn refusal(error: RequestError) -> HarnessReply {
    let (verdict, log) = match error {
        RequestError::Absent => (Verdict::Absent, String::new()),
        RequestError::Invalid(cause) => (Verdict::Invalid, cause),
        RequestError::Denied(cause) => (Verdict::Denied, cause),
        error => (Verdict::Failed, error.to_string()),
    };
    HarnessReply { verdict: verdict.into(), log, ..HarnessReply::default() }
}
