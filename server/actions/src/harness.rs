//! The actions of a test harness: a build from memory, and a value of its own.

use crate::compilers::Compilers;
use crate::pipelines::PipelineRun;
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

/// The output of a [`HarnessBuild`].
pub struct HarnessOutput {
    pub result: HarnessResult,
    pub not_stored: Option<NotStored>,
}

impl Action for HarnessBuild {
    type Output = HarnessOutput;
    const KIND: EntryKind = EntryKind::Compiled;

    fn key(&self) -> Digest {
        self.plan.key(self.tools.toolchain.digest.as_ref())
    }

    fn label(&self) -> String {
        self.plan.steps.first().map_or("", |step| step.input).into()
    }

    fn render(&self, _: &ManifestEntry, result: Bytes) -> Option<HarnessOutput> {
        let result = HarnessResult::decode(result)?;
        // Release 0.1.0 stored the empty shader that glslc makes of such HLSL.
        let is_wrong = result.data.is_some() && self.plan.lacks_entry_point(&result.log);
        (!is_wrong).then_some(HarnessOutput { result, not_stored: None })
    }

    fn size(HarnessOutput { result, .. }: &HarnessOutput) -> usize {
        result.log.len() + result.data.as_ref().map_or(0, Bytes::len)
    }

    /// A rejection stays out of the store, but a harness's shards need not each wait for it.
    fn record(&self, output: &HarnessOutput) -> Result<Record, NotStored> {
        if let Some(reason) = &output.not_stored {
            return Err(reason.clone());
        }
        if !self.tools.is_identified() {
            return Err(NotStored::Untraceable);
        }
        let output = &output.result;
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
        cached: &HarnessOutput,
        fresh: &HarnessOutput,
    ) -> Comparison {
        if cached.result.data != fresh.result.data {
            return Comparison::Differs("the result".into());
        }
        if cached.result.log != fresh.result.log {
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
    ) -> Result<Executed<HarnessOutput>, RequestError> {
        let engine = self.engine.clone();
        let resolver = self.tools.clone();
        let build = build.clone();
        let context = Context { reuse, ..context.clone() };
        let executed = self.workers.run(context.priority.clone(), move |runner, withdrawn| {
            let run = PipelineRun {
                engine: &engine,
                runner,
                resolver: &resolver,
                context: &context,
                tools: &build.tools,
                working_folder: None,
                withdrawn,
                cutoffs: None,
            };
            let finished = run.run(&mut NoFiles(withdrawn), |stages| build.plan.run(stages))?;
            let Some(finished) = finished else { return Ok(Executed::Declined) };
            let result =
                finished.output.map_err(|fault| RequestError::Aborted(fault.to_string()))?;
            let output = HarnessOutput { result, not_stored: finished.not_stored };
            Ok(Executed::Ran { output, warm: finished.warm })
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
