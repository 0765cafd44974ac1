//! The action behind early cutoff: what is left of a compile after the compiler's first part.

use bstr::BString;
use bytes::Bytes;
use shadercache_engine::{Action, Comparison, Record};
use shadercache_key::KeyBuilder;
use shadercache_model::{
    Compiler, Digest, Entry, EntryKind, ManifestEntry, NotStored, Piece, Run, StoredResult,
    Toolchain,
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
    /// Which outputs of the whole compile are depfiles. With them the remainder is mostly stored as
    /// the same bytes as that compile's result, and so takes no room of its own.
    pub depfiles: Vec<u32>,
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
        let mut key = KeyBuilder::new("cutoff");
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
        let StoredResult { files, stderr, .. } = StoredResult::decode(result)?;
        let run = Run { files, stderr: stderr.into_iter().next()?.text, ..Run::default() };
        Some(Finished { run, ..Finished::default() })
    }

    fn size(finished: &Finished) -> usize {
        finished.run.size()
    }

    fn record(&self, finished: &Finished) -> Result<Record, NotStored> {
        if let Some(reason) = &finished.not_stored {
            return Err(reason.clone());
        }
        let Finished { run, depfiles, .. } = finished.clone();
        if run.status != 0 || !run.stdout.is_empty() {
            return Err(NotStored::Failed);
        }
        let [stdout, stderr] = [run.stdout, run.stderr].map(|text| vec![Piece { text, anchor: 0 }]);
        let result = StoredResult { files: run.files, depfiles, stdout, stderr }.encode();
        Ok(Record::Entry { manifest: Bytes::new(), result, compile_micros: finished.micros })
    }

    fn compare(&self, _: &ManifestEntry, cached: &Finished, fresh: &Finished) -> Comparison {
        // Command lines that share a remainder may name their outputs in another order.
        let contents = |run: &Run| Vec::from_iter(run.files.iter().map(|it| it.content.clone()));
        let Finished { run: old, .. } = cached;
        if fresh.not_stored.is_some() {
            Comparison::Inconclusive
        } else if contents(old) == contents(&fresh.run) && old.stderr == fresh.run.stderr {
            Comparison::Same
        } else {
            Comparison::Differs("the part after its cutoff".into())
        }
    }

    fn note_hit(&self, entry: &Entry) {
        let _ = self.reused.set(entry.clone());
    }
}
