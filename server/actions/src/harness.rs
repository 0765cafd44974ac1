//! The actions of a test harness: a build from memory, and a value of its own.

use crate::compilers::Compilers;
use crate::stage_runner::Stages;
use crate::tools::ToolSet;
use bytes::Bytes;
use shadercache_engine::{
    Action, CancellationToken, Comparison, Context, Executed, Executor, Record, Reuse, async_trait,
};
use shadercache_key::KeyBuilder;
use shadercache_model::{
    Digest, EntryKind, FileQuery, HarnessResult, ManifestEntry, NotStored, RequestError,
    SuppliedFile,
};
use shadercache_pipeline::harness::Plan;
use shadercache_proto::Stored;
use shadercache_run::{RunError, Sources};
use std::sync::Arc;

pub struct HarnessBuild {
    pub plan: Plan,
    pub tools: Arc<ToolSet>,
}

impl Action for HarnessBuild {
    type Output = HarnessResult;
    const KIND: EntryKind = EntryKind::Compiled;

    fn key(&self) -> Digest {
        self.plan.key(self.tools.toolchain.digest.as_ref())
    }

    fn label(&self) -> String {
        self.plan.steps.first().map_or("", |step| step.input).into()
    }

    fn render(&self, _: &ManifestEntry, result: Bytes) -> Option<HarnessResult> {
        HarnessResult::decode(result)
    }

    fn size(output: &HarnessResult) -> usize {
        output.log.len() + output.data.as_ref().map_or(0, Bytes::len)
    }

    /// A rejection stays out of the store, but a harness's shards need not each wait for it.
    fn record(&self, output: &HarnessResult) -> Result<Record, NotStored> {
        let result = output.clone().encode();
        if output.data.is_none() {
            return Ok(Record::Rejection(result));
        }
        Ok(Record::Entry {
            manifest: Bytes::new(),
            result,
            compile_micros: output.times.total_micros(),
        })
    }

    fn compare(
        &self,
        _: &ManifestEntry,
        cached: &HarnessResult,
        fresh: &HarnessResult,
    ) -> Comparison {
        if cached.data != fresh.data {
            return Comparison::Differs("the result".into());
        }
        if cached.log != fresh.log {
            return Comparison::Differs("the log".into());
        }
        Comparison::Same
    }
}

#[async_trait]
impl Executor<HarnessBuild> for Compilers {
    async fn execute(
        &self,
        context: &Context,
        build: &Arc<HarnessBuild>,
        reuse: Reuse,
    ) -> Result<Executed<HarnessResult>, RequestError> {
        let (engine, build) = (self.engine.clone(), build.clone());
        let context = Context { reuse, ..context.clone() };
        let executed = self.workers.run(move |runner, withdrawn| {
            let mut no_files = NoFiles(withdrawn);
            let stages = Stages::new(&engine, runner, &context, &build.tools, &mut no_files);
            let output = build.plan.run(&stages);
            let warm = stages.finish()?;
            let output = output.map_err(|fault| RequestError::Aborted(fault.to_string()))?;
            Ok(Executed::Ran { output, warm })
        });
        executed.await?
    }
}

/// A harness has no files but its shader.
struct NoFiles<'a>(&'a CancellationToken);

impl Sources for NoFiles<'_> {
    fn supply(&mut self, query: &FileQuery) -> Result<SuppliedFile, RunError> {
        Ok(SuppliedFile { query: query.clone(), ..SuppliedFile::default() })
    }

    fn is_withdrawn(&self) -> bool {
        self.0.is_cancelled()
    }
}

/// What a harness that keeps its own compiler gets and puts. It never answers a build.
pub struct OwnValue(Digest);

impl OwnValue {
    pub fn new(key: &[u8]) -> Arc<Self> {
        Arc::new(Self(KeyBuilder::new("caller's own").field(key).finish()))
    }
}

impl Action for OwnValue {
    type Output = Bytes;
    const KIND: EntryKind = EntryKind::Caller;

    fn key(&self) -> Digest {
        self.0
    }

    fn label(&self) -> String {
        String::new()
    }

    fn render(&self, _: &ManifestEntry, value: Bytes) -> Option<Bytes> {
        Some(value)
    }

    fn size(value: &Bytes) -> usize {
        value.len()
    }

    fn record(&self, value: &Bytes) -> Result<Record, NotStored> {
        Ok(Record::Entry { manifest: Bytes::new(), result: value.clone(), compile_micros: 0 })
    }
}
