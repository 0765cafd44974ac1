//! The action behind early cutoff: what is left of a compile after the compiler's first part.

use bstr::BString;
use bytes::Bytes;
use shadercache_engine::{Action, Comparison, Record};
use shadercache_key::KeyBuilder;
use shadercache_model::{
    Compiler, Digest, Entry, EntryKind, ManifestEntry, NotStored, Run, Toolchain,
};
use shadercache_proto::Stored;
use std::sync::{Arc, OnceLock};

/// One request's remainder. Its key covers all of its inputs.
pub struct Remainder {
    key: Digest,
    label: String,
    reused: OnceLock<Entry>,
}

/// The output of a [`Remainder`].
#[derive(Clone, Debug, Default)]
pub struct Finished {
    /// It is served for other sources, so it must hold none of this one's paths or lines.
    pub run: Run,
    /// The time that a cutoff will save.
    pub micros: u64,
    pub not_stored: Option<NotStored>,
}

impl Remainder {
    /// `intermediate` is what the compiler's first part gave, and `options` are those of its
    /// [`shadercache_model::Cutoff`].
    pub fn new(
        compiler: &Compiler,
        toolchain: &Toolchain,
        options: &[BString],
        intermediate: &[u8],
        label: String,
    ) -> Arc<Self> {
        let mut key = KeyBuilder::new("remainder");
        key.toolchain(compiler, toolchain).list(options).field(intermediate);
        Arc::new(Self { key: key.finish(), label, reused: OnceLock::new() })
    }

    /// The stored entry that answered it, for [`shadercache_model::Report::cutoffs`].
    pub fn reused(&self) -> Option<Entry> {
        self.reused.get().cloned()
    }
}

impl Action for Remainder {
    type Output = Finished;
    const KIND: EntryKind = EntryKind::Cutoff;

    fn key(&self) -> Digest {
        self.key
    }

    fn label(&self) -> String {
        self.label.clone()
    }

    fn render(&self, _: &ManifestEntry, result: Bytes) -> Option<Finished> {
        Some(Finished { run: Run::decode(result)?, ..Finished::default() })
    }

    fn size(finished: &Finished) -> usize {
        finished.run.size()
    }

    fn record(&self, finished: &Finished) -> Result<Record, NotStored> {
        if let Some(reason) = &finished.not_stored {
            return Err(reason.clone());
        }
        if finished.run.status != 0 {
            return Err(NotStored::Failed);
        }
        let result = finished.run.clone().encode();
        Ok(Record::Entry { manifest: Bytes::new(), result, compile_micros: finished.micros })
    }

    fn compare(&self, _: &ManifestEntry, cached: &Finished, fresh: &Finished) -> Comparison {
        if fresh.not_stored.is_some() {
            Comparison::Inconclusive
        } else if cached.run == fresh.run {
            Comparison::Same
        } else {
            Comparison::Differs("the part after its cutoff".into())
        }
    }

    fn note_hit(&self, entry: &Entry) {
        let _ = self.reused.set(entry.clone());
    }
}
