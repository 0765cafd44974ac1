//! The action of a call that a hooked program makes into its compiler library.
//!
//! Its manifest entry holds what the program's include callback answered. Names are keyed as they
//! are spelled, as only the program knows what they mean.

use crate::files::CallerFiles;
use crate::journal::Journal;
use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_engine::{Action, Candidate, Comparison, Matches, Record, Source};
use shadercache_key::explain::{absolute, fingerprint, keyed_parts};
use shadercache_key::{IncludeCall, KeyBuilder, Manifest};
use shadercache_model::{
    Digest, EntryKind, FileKind, FileQuery, HookedRequest, Ingredient, ManifestEntry, Miss,
    NotStored, Observation, Report, RequestError, Run, Sort, Step, Toolchain, file_name,
};
use shadercache_proto::Stored;
use std::sync::Arc;

pub struct HookedCall {
    pub request: HookedRequest,
    pub includes: Arc<dyn CallerFiles>,
    pub journal: Arc<Journal>,
}

impl HookedCall {
    /// Notes for `explain` that the call goes to the library uncached.
    pub fn note_uncached(&self, reason: &str) {
        self.journal.note(Miss { causes: vec![reason.into()], ..self.describe() });
    }

    fn describe(&self) -> Miss {
        let ingredient = |sort, name: &[u8], content: &[u8]| Ingredient {
            sort,
            name: name.to_str_lossy().into(),
            content: fingerprint(content),
        };
        let mut ingredients =
            vec![ingredient(Sort::Source, &self.request.source_name, &self.request.source.0)];
        ingredients.extend(self.request.options.iter().map(|it| ingredient(Sort::Option, it, b"")));
        ingredients.extend(keyed_parts(&self.request.toolchain));
        let variables = self.request.toolchain.variables.iter();
        ingredients.extend(variables.map(|it| ingredient(Sort::Variable, &it.name, &it.value)));
        Miss {
            compiler: self.request.library.clone(),
            working_folder: self.request.working_folder.to_string(),
            sources: vec![absolute(&self.request.working_folder, &self.request.source_name)],
            ingredients,
            ..Miss::default()
        }
    }

    fn note(&self, cause: Option<String>, not_stored: String) {
        let (manifest_key, causes) = (Some(self.key()), Vec::from_iter(cause));
        self.journal.note(Miss { manifest_key, causes, not_stored, ..self.describe() });
    }
}

impl Action for HookedCall {
    /// A hit has only the run.
    type Output = Report;
    const KIND: EntryKind = EntryKind::Compiled;

    fn key(&self) -> Digest {
        KeyBuilder::new("hooked call").field(self.command_key()).field(self.request.source).finish()
    }

    fn command_key(&self) -> Digest {
        let Toolchain { parts, variables, .. } = &self.request.toolchain;
        let mut key = KeyBuilder::new("hooked command");
        key.field(&self.request.library).field(self.request.toolchain.key_digest());
        // Two copies of a library in one process may have the same parts, in another order.
        key.field(parts.first().map(|part| part.digest).unwrap_or_default());
        key.list(&Vec::from_iter(variables.iter().flat_map(|it| [&it.name, &it.value])));
        key.list(&self.request.options).field(&self.request.source_name).finish()
    }

    fn label(&self) -> String {
        file_name(&self.request.source_name).to_str_lossy().into()
    }

    fn options(&self) -> String {
        format!("{} {}", self.request.library, bstr::join(" ", &self.request.options).as_bstr())
    }

    async fn matching(
        &self,
        manifest: &Manifest<Candidate>,
        source: Source,
    ) -> Result<Matches, RequestError> {
        let mut replay = manifest.replay_as_spelled();
        let with_origin = |query: &FileQuery| {
            let call = IncludeCall::read(&query.path);
            let is_foreign = source == Source::Shared;
            call.map(|call| IncludeCall { is_foreign, ..call }.query()).unwrap_or_default()
        };
        let queries = Vec::from_iter(replay.queries.iter().map(with_origin));
        if !queries.is_empty() {
            replay.answer(&self.includes.ask(queries).await?);
        }
        Ok(Matches { indexes: replay.matching_indexes(), ..Matches::default() })
    }

    fn render(&self, _: &ManifestEntry, result: Bytes) -> Option<Report> {
        Some(Report { run: Some(Run::decode(result)?), ..Report::default() })
    }

    fn size(report: &Report) -> usize {
        let paths: usize = report.observations.iter().map(|seen| seen.query.path.len()).sum();
        paths + report.run.as_ref().map_or(0, Run::size)
    }

    fn record(&self, report: &Report) -> Result<Record, NotStored> {
        if let Some(reason) = &report.not_stored {
            return Err(reason.clone());
        }
        let run = report.run.clone().ok_or(NotStored::Failed)?;
        let steps = Vec::from_iter(report.observations.iter().map(step));
        if steps.iter().any(|step| step.kind == FileKind::Other) {
            return Err(NotStored::OddInput);
        }
        let manifest = ManifestEntry { steps, ..ManifestEntry::default() }.encode();
        Ok(Record::Entry { manifest, result: run.encode(), compile_micros: report.compile_micros })
    }

    fn compare(&self, _: &ManifestEntry, cached: &Report, fresh: &Report) -> Comparison {
        // The library is given the very answers by which the entry was found.
        match (&cached.run, &fresh.run) {
            _ if fresh.not_stored.is_some() => Comparison::Inconclusive,
            (Some(cached), Some(fresh)) if cached == fresh => Comparison::Same,
            (_, Some(_)) => Comparison::Differs("the result".into()),
            (_, None) => Comparison::Differs("the status".into()),
        }
    }

    fn note_miss(&self, known: &Manifest<Candidate>, report: &Report, why: Option<&NotStored>) {
        let differences = known.iter().filter_map(|(entry, _)| first_difference(entry, report));
        let nearest = differences.max_by_key(|(position, _)| *position);
        let not_stored = why.map(NotStored::to_string).unwrap_or_default();
        self.note(nearest.map(|(_, cause)| cause), not_stored);
    }

    fn note_eviction(&self, notice: &str) {
        self.note(Some(notice.into()), "it failed a recheck".into());
    }
}

fn step(Observation { query, state }: &Observation) -> Step {
    Step { name: query.path.clone(), kind: state.kind, digest: state.digest, ..Step::default() }
}

/// The position of the first answer that is not the entry's, and a sentence about it.
fn first_difference(entry: &ManifestEntry, report: &Report) -> Option<(usize, String)> {
    let mut pairs = entry.steps.iter().zip(report.observations.iter().map(step)).enumerate();
    let (position, (before, now)) = pairs.find(|(_, (before, now))| *before != now)?;
    let what = match (before.kind, now.kind) {
        (FileKind::Absent, FileKind::File) => "is new, and the compiler looks for it",
        (FileKind::File, FileKind::Absent) => "is gone",
        _ => "changed",
    };
    Some((position, format!("{} {what}", IncludeCall::read(&before.name)?.name.as_bstr())))
}
