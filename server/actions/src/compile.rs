//! The action of a command line on the caller's files: the user's own compiler's, or occ's.

use crate::files::CallerFiles;
use crate::gate::Gate;
use crate::journal::Journal;
use crate::tools::ToolSet;
use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_compilers::occ;
use shadercache_engine::{Action, Caller, Candidate, Comparison, Matches, Record, Source};
use shadercache_key::explain::{absolute, description_key, keyed_parts};
use shadercache_key::runtime::digest_without_runtime;
use shadercache_key::{Job, Manifest};
use shadercache_model::{
    Contributor, Digest, EntryKind, FileKind, FilePath, FileQuery, FileState, Limits,
    ManifestEntry, Miss, NotStored, Observation, OutputFile, Report, RequestError, Run,
    StoredResult,
};
use shadercache_proto::{Stored, encode_toolchain, micros};
use shadercache_run::Tool;
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

/// A compile in which more differs is another shader, not an edit.
const MAX_BLAMED_FILES: usize = 8;

pub struct Compile {
    pub job: Job,
    /// What the caller found at the job's sources.
    pub sources: Vec<FileState>,
    pub plan: Plan,
    pub files: Arc<dyn CallerFiles>,
    /// Whether those files are on no disk, so that the client cannot run the compiler on them.
    pub is_in_memory: bool,
    pub(crate) key: Digest,
    /// The same compile under its invocation's earlier binding.
    pub(crate) earlier: Option<Arc<Compile>>,
    /// Stands for the caller's streams, if it wants the text as it would be printed on them.
    pub(crate) streams: Bytes,
    pub(crate) limits: Limits,
    /// Whether the caller wants to know what the result depends on.
    pub lists_inputs: bool,
    /// Where occ's results go. Its arguments name no output.
    pub(crate) outputs: Vec<FilePath>,
    /// Absent for a network peer, who cannot call `explain` here.
    pub(crate) journal: Option<Arc<Journal>>,
}

/// What runs on a miss.
pub enum Plan {
    /// The compiler of a local caller.
    Own,
    /// The toolchain that the operator listed and that equals a network peer's.
    Listed(Box<Tool>),
    /// A pipeline of occ's command line.
    Pipeline(Box<occ::Request>, Arc<ToolSet>),
    /// A pipeline for which this machine lacks a tool. Only a farm can build it.
    MissingTool(RequestError),
}

impl Plan {
    /// Whether a local client can run it, if the daemon does not.
    pub fn can_be_leased(&self) -> bool {
        match self {
            Self::Own => true,
            Self::Pipeline(_, tools) => tools.can_be_leased(),
            Self::Listed(_) | Self::MissingTool(_) => false,
        }
    }
}

/// The output of a [`Compile`].
pub struct Compiled {
    /// A hit has only the run.
    pub report: Report,
    /// Whether the client ran the compiler, and so has the result already.
    pub is_delivered: bool,
    /// What the result depends on, if the caller asked.
    pub inputs: Vec<FileQuery>,
}

impl Compiled {
    /// A result that was not made for this request.
    pub fn stored(run: Option<Run>, inputs: Vec<FileQuery>) -> Self {
        Self { report: Report { run, ..Report::default() }, is_delivered: false, inputs }
    }
}

impl Compile {
    pub(crate) fn with_earlier_binding(&self) -> Option<Arc<Self>> {
        let job = self.job.with_earlier_binding()?;
        Some(Arc::new(Self {
            key: job.manifest_key(&self.sources),
            job,
            sources: self.sources.clone(),
            plan: Plan::Own,
            files: self.files.clone(),
            earlier: None,
            streams: self.streams.clone(),
            outputs: self.outputs.clone(),
            journal: self.journal.clone(),
            ..*self
        }))
    }

    /// The output of a run for this request.
    pub fn output(&self, report: Report, is_delivered: bool) -> Compiled {
        let observations = report.observations.iter().filter(|_| self.lists_inputs);
        let inputs = observations.map(|seen| seen.query.clone()).collect();
        Compiled { report, is_delivered, inputs }
    }

    /// The way by which another machine's queries reach the caller's files.
    pub fn gate(&self) -> Gate<'_> {
        Gate::new(&*self.files, &self.job, self.limits)
    }

    /// Notes a miss for `explain`. `seen` is what is there instead of what `known` expects.
    pub fn explain(&self, known: &Manifest<Candidate>, seen: &[Observation], not_stored: String) {
        self.note(|| self.causes(known, seen), not_stored, None);
    }

    fn causes(&self, known: &Manifest<Candidate>, seen: &[Observation]) -> Vec<String> {
        let mut known: Vec<_> = known.iter().collect();
        known.sort_by_key(|(_, candidate)| Reverse(candidate.entry.created));
        let entries: Vec<_> = known.into_iter().map(|(entry, _)| entry).collect();
        self.job.causes(&entries, seen)
    }

    fn note(
        &self,
        causes: impl FnOnce() -> Vec<String>,
        not_stored: String,
        cutoff_micros: Option<u64>,
    ) {
        let Some(journal) = &self.journal else { return };
        let mut miss = self.job.describe(&self.sources);
        if !matches!(self.plan, Plan::Own) {
            let here = |path: &FilePath| absolute(&self.job.working_folder, path);
            miss.outputs = self.outputs.iter().map(here).collect();
        }
        journal.note(Miss {
            manifest_key: Some(self.key),
            causes: causes(),
            not_stored,
            cutoff_micros,
            ..miss
        });
    }

    fn without_noise(&self, run: &Run) -> Run {
        let mut run = run.clone();
        let contents = run.files.iter_mut().map(|file| &mut file.content);
        for bytes in contents.chain([&mut run.stdout, &mut run.stderr]) {
            if let Cow::Owned(quiet) = (self.job.compiler.without_noise)(bytes) {
                *bytes = quiet.into();
            }
        }
        run
    }

    /// Names the first thing that differs.
    fn difference(&self, cached: &Run, fresh: &Run) -> Option<String> {
        let [cached, fresh] = [cached, fresh].map(|run| self.without_noise(run));
        let is_in_both =
            |file: &&OutputFile| cached.files.contains(file) && fresh.files.contains(file);
        if let Some(file) = cached.files.iter().chain(&fresh.files).find(|file| !is_in_both(file)) {
            if !file.name.is_empty() {
                return Some(file.name.as_bstr().to_string());
            }
            let output = self.job.invocation.outputs.get(file.output as usize);
            return Some(output.map_or("an output".into(), |output| output.path.to_string()));
        }
        if cached.stdout != fresh.stdout {
            return Some("standard output".into());
        }
        (cached.stderr != fresh.stderr).then(|| "standard error".into())
    }
}

impl Action for Compile {
    type Output = Compiled;
    const KIND: EntryKind = EntryKind::Compiled;

    fn key(&self) -> Digest {
        self.key
    }

    fn earlier(&self) -> Option<&Arc<Self>> {
        self.earlier.as_ref()
    }

    fn command_key(&self) -> Digest {
        self.job.manifest_key(&[])
    }

    fn describe_toolchain(&self) -> Option<(Digest, Bytes)> {
        let (name, toolchain) = (self.job.compiler.name(), &self.job.toolchain);
        let key = description_key(name, &keyed_parts(toolchain))?;
        Some((key, encode_toolchain(name, toolchain, digest_without_runtime(toolchain))))
    }

    fn label(&self) -> String {
        self.job.label().to_string()
    }

    fn compiler(&self) -> &'static str {
        self.job.compiler.name()
    }

    fn options(&self) -> String {
        self.job.command_line()
    }

    async fn matching(
        &self,
        manifest: &Manifest<Candidate>,
        source: Source,
    ) -> Result<Matches, RequestError> {
        let mut replay = manifest.replay(&self.job, &self.sources);
        let queries = std::mem::take(&mut replay.queries);
        let answers = match source {
            _ if queries.is_empty() => Vec::new(),
            Source::Local => self.files.ask(queries).await?,
            Source::Shared => Box::pin(self.gate().ask(queries)).await?,
        };
        replay.answer(&answers);
        let mut matches = Matches { indexes: replay.matching_indexes(), ..Matches::default() };
        if source == Source::Shared {
            matches.changed_files = changed_files(manifest, answers.iter().chain(&self.sources));
        }
        Ok(matches)
    }

    fn render(&self, entry: &ManifestEntry, result: Bytes) -> Option<Compiled> {
        let run = self.job.render(entry, &StoredResult::decode(result)?)?;
        if matches!(&self.plan, Plan::Pipeline(request, _) if shadercache_pipeline::is_outdated(request, &run))
        {
            return None;
        }
        let inputs = if self.lists_inputs { self.job.queries(entry) } else { Vec::new() };
        Some(Compiled::stored(Some(run), inputs))
    }

    fn size(Compiled { report, .. }: &Compiled) -> usize {
        let paths: usize = report.observations.iter().map(|seen| seen.query.path.len()).sum();
        paths + report.run.as_ref().map_or(0, Run::size)
    }

    fn record(&self, Compiled { report, .. }: &Compiled) -> Result<Record, NotStored> {
        if let Some(reason) = &report.not_stored {
            return Err(reason.clone());
        }
        if matches!(&self.plan, Plan::Pipeline(_, tools) if !tools.is_identified()) {
            return Err(NotStored::Untraceable);
        }
        let run = report.run.as_ref().filter(|run| run.status == 0).ok_or(NotStored::Failed)?;
        let (mut entry, result) = self.job.record(&self.sources, run, report)?;
        let foreign = report.cutoffs.iter().filter(|it| !Caller::is_local_name(&it.producer));
        entry.contributors.extend(foreign.map(|remainder| Contributor {
            producer: remainder.producer.clone(),
            created_micros: micros(remainder.created),
        }));
        // A hit saves the whole compile.
        let compile_micros =
            report.compile_micros.saturating_add(report.cutoff_micros().unwrap_or(0));
        Ok(Record::Entry { manifest: entry.encode(), result: result.encode(), compile_micros })
    }

    fn compare(&self, entry: &ManifestEntry, cached: &Compiled, fresh: &Compiled) -> Comparison {
        let fresh = &fresh.report;
        // A file that was saved since the lookup proves nothing.
        if fresh.not_stored.is_some()
            || !self.job.differences(entry, &fresh.observations).is_empty()
        {
            return Comparison::Inconclusive;
        }
        match (&cached.report.run, &fresh.run) {
            (Some(cached), Some(fresh)) if fresh.status == 0 => {
                self.difference(cached, fresh).map_or(Comparison::Same, Comparison::Differs)
            }
            _ => Comparison::Differs("the exit status".into()),
        }
    }

    fn has_cutoff(&self) -> bool {
        let Job { compiler, args, toolchain, .. } = &self.job;
        compiler.cutoff.is_some_and(|plan| plan(args, toolchain).is_some())
    }

    fn note_miss(&self, known: &Manifest<Candidate>, output: &Compiled, why: Option<&NotStored>) {
        let not_stored = why.map(NotStored::to_string).unwrap_or_default();
        let report = &output.report;
        self.note(|| self.causes(known, &report.observations), not_stored, report.cutoff_micros());
    }

    fn note_eviction(&self, notice: &str) {
        self.note(|| vec![notice.into()], "it failed a recheck".into(), None);
    }
}

/// The files of the nearest entry whose content is not among the `present` ones.
fn changed_files<'a>(
    manifest: &Manifest<Candidate>,
    present: impl Iterator<Item = &'a FileState>,
) -> Vec<String> {
    let present: HashSet<_> = present.map(|state| state.digest).collect();
    let changed_in = |(entry, _): (&ManifestEntry, _)| -> Vec<String> {
        let files = entry.steps.iter().filter(|step| step.kind == FileKind::File);
        let changed = files.filter(|step| step.digest.is_some() && !present.contains(&step.digest));
        let names = changed.map(|step| step.name.trim_start_with(|c| c == '/' && step.anchor > 0));
        names.map(|name| name.to_str_lossy().into()).collect()
    };
    let nearest = manifest.iter().map(changed_in).min_by_key(Vec::len);
    nearest.filter(|files| files.len() <= MAX_BLAMED_FILES).unwrap_or_default()
}
