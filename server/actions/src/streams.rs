//! The action of a compile whose text shows where it goes: to a terminal, or with both streams into
//! one file. A caller asks for it after the ordinary result, and only if that has such text.

use crate::compile::{Compile, Compiled};
use bytes::Bytes;
use shadercache_engine::{
    Action, Candidate, Comparison, Context, Counters, Executed, Executor, Matches, Record, Reuse,
    Source, async_trait,
};
use shadercache_key::{KeyBuilder, Manifest};
use shadercache_model::{Digest, EntryKind, ManifestEntry, NotStored, RequestError};
use std::sync::Arc;

pub(crate) struct OnStreams {
    pub compile: Arc<Compile>,
}

impl Action for OnStreams {
    type Output = Compiled;
    /// The ordinary request was the hit or the miss.
    const KIND: EntryKind = EntryKind::Stage;

    /// Where a line is wrapped depends on the length of its paths, so they are keyed as spelled.
    fn key(&self) -> Digest {
        let Compile { key, streams, job, .. } = &*self.compile;
        KeyBuilder::new("streams").field(key).field(streams).list(&job.args).finish()
    }

    fn compiler(&self) -> &'static str {
        self.compile.compiler()
    }

    fn label(&self) -> String {
        self.compile.label()
    }

    async fn matching(
        &self,
        manifest: &Manifest<Candidate>,
        source: Source,
    ) -> Result<Matches, RequestError> {
        self.compile.matching(manifest, source).await
    }

    fn render(&self, entry: &ManifestEntry, result: Bytes) -> Option<Compiled> {
        self.compile.render(entry, result)
    }

    fn size(output: &Compiled) -> usize {
        Compile::size(output)
    }

    fn record(&self, output: &Compiled) -> Result<Record, NotStored> {
        self.compile.record(output)
    }

    fn compare(&self, entry: &ManifestEntry, cached: &Compiled, fresh: &Compiled) -> Comparison {
        self.compile.compare(entry, cached, fresh)
    }
}

/// Only the client can give the compiler streams like its own.
pub(crate) struct OnClient<'a> {
    pub client: &'a dyn Executor<Compile>,
    pub counters: &'a Counters,
}

#[async_trait]
impl Executor<OnStreams> for OnClient<'_> {
    async fn execute(
        &self,
        context: &Context,
        action: &Arc<OnStreams>,
        _: Reuse,
    ) -> Result<Executed<Compiled>, RequestError> {
        self.counters.repeated();
        // A fork server may have looked at its own streams already.
        self.client.execute(context, &action.compile, Reuse::Nothing).await
    }
}
