//! The calls of one stream, taken in order.

use super::Refusal;
use super::miss::{Request, stored};
use super::plan::Plan;
use crate::caller::{Caller, Role};
use crate::daemon::Daemon;
use crate::farm::{Tier, Whence, pull};
use crate::toolbox::Kit;
use bytes::Bytes;
use futures_util::future::{Either, ready};
use shadercache_key::{Digest, KeyBuilder};
use shadercache_pipeline::Tool;
use shadercache_proto::harness_call::Work;
use shadercache_proto::{
    Build, HarnessCall, HarnessContext, HarnessReply, InputBudget, KeyedValue, LimitExceeded,
    Limits, Preferences, Verdict,
};
use shadercache_settings::DEFAULT_SEARCH_PATH;
use shadercache_store::{NewEntry, Shelf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

/// Checking the tools takes far longer than a hit, so a stream does it only this often. A compile
/// always checks them, so no result is stored under the wrong tools.
const TOOL_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// The input that one stream may have waiting for a compiler.
const WAITING_BYTES: u32 = 64 << 20;

pub struct Session {
    daemon: Arc<Daemon>,
    caller: Arc<Caller>,
    preferences: Arc<Preferences>,
    /// Follows the preferences, from the next call on.
    tier: Option<Arc<dyn Tier>>,
    search: Option<Build>,
    kits: Vec<CheckedKit>,
    room: Arc<Semaphore>,
}

struct CheckedKit {
    tools: Vec<Tool>,
    kit: Arc<Kit>,
    digest: Bytes,
    at: Instant,
}

enum Taken {
    Answered(HarnessReply),
    /// One task, which is cancelled if this is dropped. It runs whether or not the caller reads its
    /// replies, since others may be waiting for the same compile.
    Running(JoinSet<Result<HarnessReply, Refusal>>),
}

impl Session {
    pub fn new(daemon: &Arc<Daemon>, caller: Caller) -> Self {
        Self {
            daemon: daemon.clone(),
            preferences: Arc::new(daemon.preferences_of(&caller, None)),
            caller: Arc::new(caller),
            tier: None,
            search: None,
            kits: Vec::new(),
            room: Arc::new(Semaphore::new(WAITING_BYTES as usize)),
        }
    }

    /// Completes when the next call may be taken, and gives the future of this one's reply.
    pub async fn take(&mut self, call: HarnessCall) -> impl Future<Output = HarnessReply> + use<> {
        let _busy = self.daemon.life.busy();
        if let Some(context) = call.context {
            self.adopt(context);
        }
        let with_id = move |reply| HarnessReply { id: call.id, ..reply };
        let taken = match call.withheld_bytes {
            0 => self.start(call.work).await,
            _ => Err(Refusal::invalid("the call is larger than any limit allows")),
        };
        match taken {
            Err(refusal) => Either::Left(ready(with_id(refusal.into()))),
            Ok(Taken::Answered(reply)) => Either::Left(ready(with_id(reply))),
            Ok(Taken::Running(mut task)) => Either::Right(async move {
                let ended = task.join_next().await.and_then(Result::ok);
                let lost = || Err(Refusal::failed("an internal error in the daemon"));
                with_id(ended.unwrap_or_else(lost).unwrap_or_else(Into::into))
            }),
        }
    }

    /// A network peer chooses neither the limits nor the programs that run.
    fn adopt(&mut self, context: HarnessContext) {
        if !self.caller.is_local {
            return;
        }
        if let Some(preferences) = context.preferences {
            self.daemon.adopt(&self.caller, &preferences);
            self.preferences = Arc::new(preferences);
            self.tier = None;
        }
        if let Some(search) = context.tools {
            self.search = Some(search);
            self.kits.clear();
        }
    }

    async fn tier(&mut self) -> Arc<dyn Tier> {
        match &self.tier {
            Some(tier) => tier.clone(),
            None => {
                self.tier.insert(self.daemon.tier(&self.caller, &self.preferences).await).clone()
            }
        }
    }

    fn limits(&self) -> Limits {
        self.preferences.limits.unwrap_or(Limits::DEFAULT)
    }

    async fn start(&mut self, work: Option<Work>) -> Result<Taken, Refusal> {
        let plan = match work {
            None => return Ok(Taken::Answered(ok())),
            Some(Work::Get(key)) => return Ok(Taken::Answered(self.get(&key).await)),
            Some(Work::Put(pair)) => return self.put(pair).await.map(Taken::Answered),
            Some(Work::Build(shader)) => Plan::build(shader),
            Some(Work::Validate(module)) => Plan::validate(module),
            Some(Work::Disassemble(module)) => Plan::disassemble(module),
        };
        let request = self.request(plan.map_err(Refusal::invalid)?).await?;
        if let Some(hit) = request.recall(&self.daemon, Whence::Local) {
            return Ok(Taken::Answered(hit));
        }
        let busy = self.daemon.life.admit()?;
        let size = request.plan.input.len().min(WAITING_BYTES as usize) as u32;
        let room = self.room.clone().acquire_many_owned(size).await;
        let (daemon, mut task) = (self.daemon.clone(), JoinSet::new());
        task.spawn(async move {
            let _held = (busy, room);
            request.answer(daemon).await
        });
        Ok(Taken::Running(task))
    }

    async fn request(&mut self, plan: Plan) -> Result<Request, Refusal> {
        let limits = self.limits();
        let size = plan.input.len() as u64;
        InputBudget::new(limits).admit(b"the shader", size).map_err(Refusal::invalid)?;
        let (kit, digest) = self.kit(plan.tools()).await?;
        let key = self.caller.scoped(plan.key(&digest));
        let (caller, preferences) = (self.caller.clone(), self.preferences.clone());
        Ok(Request { caller, preferences, tier: self.tier().await, limits, kit, plan, key })
    }

    async fn kit(&mut self, tools: Vec<Tool>) -> Result<(Arc<Kit>, Bytes), Refusal> {
        let now = Instant::now();
        self.kits.retain(|checked| now - checked.at < TOOL_CHECK_INTERVAL);
        if let Some(checked) = self.kits.iter().find(|checked| checked.tools == tools) {
            return Ok((checked.kit.clone(), checked.digest.clone()));
        }
        let search = self.search.clone().unwrap_or_else(own_search);
        let (wanted, search) = (tools.clone(), self.daemon.tool_search(&self.caller, search)?);
        let find = move |daemon: &Daemon| daemon.toolbox.kit(&daemon.runner, &wanted, &search);
        let kit = Arc::new(self.daemon.blocking(find).await?.map_err(Refusal::failed)?);
        let digest = kit.toolchain().digest;
        self.kits.push(CheckedKit { tools, kit: kit.clone(), digest: digest.clone(), at: now });
        Ok((kit, digest))
    }

    fn own_key(&self, key: &[u8]) -> Digest {
        self.caller.scoped(KeyBuilder::new("caller's own").field(key).finish())
    }

    async fn get(&mut self, key: &[u8]) -> HarnessReply {
        let (key, limits, tier) = (self.own_key(key), self.limits(), self.tier().await);
        let Daemon { cache, statistics, .. } = &*self.daemon;
        let mut data = stored(cache, &*tier, key, limits, Whence::Local);
        if data.is_none() && pull(&self.daemon, &*tier, key, limits.result_bytes).await {
            data = stored(cache, &*tier, key, limits, Whence::Tier);
        }
        let Some(data) = data else {
            tier.note_miss();
            statistics.miss();
            return Refusal(Verdict::Absent, String::new()).into();
        };
        statistics.hit(0);
        HarnessReply { data, hit: true, ..ok() }
    }

    async fn put(
        &mut self,
        KeyedValue { key, value }: KeyedValue,
    ) -> Result<HarnessReply, Refusal> {
        self.caller.require(Role::Write)?;
        let limit = self.limits().result_bytes;
        if value.len() as u64 > limit {
            return Err(Refusal::invalid(LimitExceeded::Result(limit)));
        }
        let (key, caller, bytes) = (self.own_key(&key), self.caller.clone(), value.len());
        let tier = self.tier().await;
        let origin = tier.origin().to_owned();
        let put = move |daemon: &Daemon| {
            let new = NewEntry {
                key,
                shelf: Shelf::Caller,
                trace: &[],
                result: &value,
                producer: &caller.name,
                label: "",
                compile_micros: 0,
            };
            daemon.cache.put_from(new, &origin, SystemTime::now())
        };
        let stored = self.daemon.storing(bytes, put).await?;
        let entry = stored.ok_or_else(|| Refusal::failed("the store cannot be written"))?;
        tier.publish(&entry);
        Ok(ok())
    }
}

/// For a local caller that names no tools. A daemon that a client started has no `PATH`.
fn own_search() -> Build {
    let path = std::env::var_os("PATH").unwrap_or_else(|| DEFAULT_SEARCH_PATH.into());
    Build { search_path: path.into_encoded_bytes().into(), ..Build::default() }
}

fn ok() -> HarnessReply {
    HarnessReply { verdict: Verdict::Ok.into(), ..HarnessReply::default() }
}
