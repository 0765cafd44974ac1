//! The caller's files, fetched as a compiler asks for them. What it asked for is its manifest entry.

use shadercache_engine::{CancellationToken, async_trait};
use shadercache_key::{Job, Mentions};
use shadercache_model::{
    AccessKind, Digest, FileKind, FilePath, FileQuery, FileState, InputBudget, Limits, NotStored,
    Observation, Report, RequestError, Run, SuppliedFile, Word,
};
use shadercache_run::{RunError, Sources};
use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Instant;
use tokio::runtime::Handle;

/// Answers queries with the caller's rights, in the caller's view of the file system.
#[async_trait]
pub trait CallerFiles: Send + Sync {
    /// One state for each query, in order.
    async fn ask(&self, queries: Vec<FileQuery>) -> Result<Vec<FileState>, RequestError>;

    /// Files that a running compiler waits for. The answer may add the headers that they seem to
    /// include from `search_folders`.
    async fn need(
        &self,
        queries: Vec<FileQuery>,
        search_folders: Vec<FilePath>,
    ) -> Result<Vec<SuppliedFile>, RequestError>;

    /// One file for each query, in order. One that is past a limit is [`FileKind::Other`].
    async fn wish(&self, queries: Vec<FileQuery>) -> Result<Vec<SuppliedFile>, RequestError>;
}

/// For use on a blocking thread.
pub(crate) struct RecordedFiles<'a> {
    job: &'a Job,
    files: &'a dyn CallerFiles,
    withdrawn: &'a CancellationToken,
    /// Why the caller did not supply a file. The runner hears only that the compile is over.
    failure: &'a OnceLock<RequestError>,
    budget: InputBudget,
    /// Each with whether a compiler has asked for it. A path has one answer for the whole compile.
    received: HashMap<FileQuery, (SuppliedFile, bool)>,
    observations: Vec<Observation>,
    mentions: Mentions,
    started: Instant,
}

impl<'a> RecordedFiles<'a> {
    pub fn new(
        job: &'a Job,
        files: &'a dyn CallerFiles,
        limits: Limits,
        withdrawn: &'a CancellationToken,
        failure: &'a OnceLock<RequestError>,
    ) -> Self {
        Self {
            job,
            files,
            withdrawn,
            failure,
            budget: InputBudget::new(limits),
            received: HashMap::new(),
            observations: Vec::new(),
            mentions: Mentions::default(),
            started: Instant::now(),
        }
    }

    pub fn into_report(self, run: Run, warm: bool) -> Report {
        Report {
            signal: None,
            run: Some(run),
            observations: self.observations,
            mentions_paths: self.mentions.paths,
            compile_micros: self.started.elapsed().as_micros() as u64,
            not_stored: self.mentions.clock.then_some(NotStored::Clock),
            warm,
            cutoffs: Vec::new(),
        }
    }

    fn fetch(&mut self, query: &FileQuery) -> Result<(), RunError> {
        let folders = self.job.invocation.words.iter().filter_map(|word| match word {
            Word::Folder(folder) => Some(FilePath::new(folder)),
            _ => None,
        });
        let need = self.files.need(vec![query.clone()], folders.collect());
        let files = Handle::current().block_on(self.withdrawn.run_until_cancelled(need));
        let files = files.and_then(|files| files.map_err(|error| self.failure.set(error)).ok());
        for file in files.ok_or(RunError::Withdrawn)? {
            self.received.entry(file.query.clone()).or_insert((file, false));
        }
        Ok(())
    }
}

impl Sources for RecordedFiles<'_> {
    fn supply(&mut self, query: &FileQuery) -> Result<SuppliedFile, RunError> {
        if !self.received.contains_key(query) {
            self.fetch(query)?;
        }
        let (file, is_used) = self.received.get_mut(query).ok_or(RunError::Withdrawn)?;
        if !*is_used {
            if query.access == AccessKind::Content && file.state.kind == FileKind::File {
                self.budget.admit(&query.path, file.content.len() as u64)?;
                // A result is stored under the bytes that the compiler saw, whatever the client says.
                file.state.digest = Some(Digest::of(&file.content));
            }
            *is_used = true;
            self.observations.push(Observation { query: query.clone(), state: file.state });
            self.mentions |= self.job.mentions_in(&file.content);
        }
        Ok(file.clone())
    }

    fn is_withdrawn(&self) -> bool {
        self.withdrawn.is_cancelled()
    }
}
