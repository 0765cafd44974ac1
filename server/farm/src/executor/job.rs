//! Has a service compile a miss. Whatever goes wrong there, this machine compiles it instead.

use super::bundles::Bundler;
use super::error::ExecutorError;
use super::service::Service;
use crate::offer::{PrefetchHints, for_remote, offer};
use crate::packing::unpack_checked;
use bytes::Bytes;
use parking_lot::Mutex;
use shadercache_actions::{Compile, Compiled, Compilers, Shipment, candidates_of};
use shadercache_engine::{
    Action, Candidate, Candidates, Context, Executed, Executor, Reuse, Tier, async_trait,
};
use shadercache_model::{Digest, Entry, ExecutorAccess, RequestError, join_label};
use shadercache_proto::{BundledJob, Parcel, RemoteJob, convert};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// About what an action costs.
const HEAD_START: Duration = Duration::from_millis(300);
/// Jobs may each bring credentials of their own, so connections do not stay for ever.
const UNUSED_TIME: Duration = Duration::from_secs(3600);

/// A workstation's services: one for each set of settings that its callers have used.
pub struct Executors {
    compilers: Arc<Compilers>,
    open: Mutex<HashMap<ExecutorAccess, (Arc<Open>, Instant)>>,
}

pub struct Open {
    pub service: Arc<Service>,
    compilers: Arc<Compilers>,
    /// By the toolchain's digest and the path of its program.
    bundlers: Mutex<HashMap<(Digest, Bytes), Arc<Bundler>>>,
    hints: PrefetchHints,
}

impl Executors {
    pub fn new(compilers: Arc<Compilers>) -> Self {
        Self { compilers, open: Mutex::default() }
    }

    pub fn get(&self, access: &ExecutorAccess) -> Arc<Open> {
        let mut all = self.open.lock();
        if let Some((open, used)) = all.get_mut(access) {
            *used = Instant::now();
            return open.clone();
        }
        all.retain(|_, (_, used)| used.elapsed() < UNUSED_TIME);
        let open = Arc::new(Open {
            service: Service::new(access).into(),
            compilers: self.compilers.clone(),
            bundlers: Mutex::default(),
            hints: PrefetchHints::default(),
        });
        all.insert(access.clone(), (open.clone(), Instant::now()));
        open
    }
}

pub struct ServiceExecutor {
    open: Arc<Open>,
    head_start: Option<Duration>,
}

#[async_trait]
impl Executor<Compile> for ServiceExecutor {
    fn is_remote(&self) -> bool {
        true
    }

    fn head_start(&self) -> Option<Duration> {
        self.head_start
    }

    async fn execute(
        &self,
        context: &Context,
        compile: &Arc<Compile>,
        _: Reuse,
    ) -> Result<Executed<Compiled>, RequestError> {
        match self.attempt(context, compile).await {
            Ok(executed) => Ok(executed),
            // If the caller has left, the next executor finds that out too.
            Err(why) => {
                self.open.service.note_not_remote(&why);
                Ok(Executed::Declined)
            }
        }
    }
}

impl ServiceExecutor {
    /// Unless it `is_first`, a miss goes out only if it has to wait for a core here.
    pub fn new(open: Arc<Open>, is_first: bool) -> Self {
        Self { open, head_start: (!is_first).then_some(HEAD_START) }
    }

    async fn attempt(
        &self,
        context: &Context,
        compile: &Compile,
    ) -> Result<Executed<Compiled>, ExecutorError> {
        let Open { service, compilers, hints, .. } = &*self.open;
        let bundler = self.bundler(compile);
        bundler.check()?;
        let mut gate = compile.gate();
        gate.scan().await?;
        let seen = gate.seen();
        hints.note(compile, &gate, &Shipment::locales(&compile.job.toolchain));
        let mut contents = HashMap::new();
        let job = RemoteJob {
            begin: Some(for_remote(compile)),
            offer: Some(offer(hints.foresee(compile, &mut gate).await?, &mut contents)),
            key: Bytes::from_owner(compile.key()),
            ..RemoteJob::default()
        };
        let job = BundledJob { job: Some(job), limits: Some(context.limits.into()) };
        let result =
            tokio::time::timeout(context.limits.compile_time(), bundler.run(job, contents));
        let result = result.await.map_err(|_| ExecutorError::Timeout)??;
        let unforeseen = convert::all(result.unforeseen);
        tracing::debug!(?unforeseen, "the service has answered");
        hints.note(compile, &gate, &unforeseen);
        let parcel = result.parcel.ok_or(ExecutorError::Job(result.problem))?;
        let (entry, result) = as_own(context, compile, parcel).await?;

        let engine = &compilers.engine;
        let known = engine.local().lookup(entry.key, &[]).await;
        let found = candidates_of([entry.clone().into()], false);
        let hit = engine.adopt(context, compile, &Returned(result.clone()), &found).await?;
        let hit = hit.ok_or(ExecutorError::Misfit)?;
        if !context.read_only {
            engine.publish(context, &entry, &result).await;
        }
        service.count(|status| status.remote_compiles += 1);
        if let Some(known) = known {
            compile.explain(&known.manifest, &seen, String::new());
        }
        Ok(Executed::Adopted { hit, was_stored: false })
    }

    fn bundler(&self, compile: &Compile) -> Arc<Bundler> {
        let Open { service, compilers, bundlers, .. } = &*self.open;
        let (compiler, toolchain) = (compile.job.compiler, &compile.job.toolchain);
        let new = || {
            Bundler::new(service.clone(), compilers.workers.clone(), compiler, toolchain.clone())
        };
        let name = (toolchain.digest, toolchain.program.clone().into_bytes());
        bundlers.lock().entry(name).or_insert_with(|| new().into()).clone()
    }
}

/// The service has run this machine's own compiler for it, so the entry counts as made here.
async fn as_own(
    context: &Context,
    compile: &Compile,
    parcel: Parcel,
) -> Result<(Entry, Bytes), ExecutorError> {
    let sent = parcel.entry.and_then(|sent| sent.into_entry(compile.key(), ""));
    let entry = Entry {
        producer: context.caller.name.clone(),
        label: join_label(&compile.label(), &compile.options()),
        created: SystemTime::now(),
        ..sent.ok_or(ExecutorError::Malformed)?
    };
    let result = unpack_checked(entry.result, parcel.packed, context.limits.result_bytes).await;
    Ok((entry, result.map_err(|_| ExecutorError::Malformed)?))
}

/// The one result that a job came back with, already checked.
struct Returned(Bytes);

#[async_trait]
impl Tier for Returned {
    async fn lookup(&self, _: Digest, _: &[Digest]) -> Option<Candidates> {
        None
    }

    async fn fetch(&self, _: &Candidate, _: u64) -> Option<Bytes> {
        Some(self.0.clone())
    }

    async fn put(&self, _: &Entry, _: &Bytes) -> std::io::Result<()> {
        Ok(())
    }
}
