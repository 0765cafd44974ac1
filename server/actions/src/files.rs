//! The caller's files, fetched as a compiler asks for them. What it asked for is its manifest entry.

use shadercache_engine::{CancellationToken, async_trait};
use shadercache_key::{Job, Mentions};
use shadercache_model::{
    AccessKind, Digest, FileKind, FilePath, FileQuery, FileState, InputBudget, Limits, NotStored,
    Observation, Report, RequestError, Run, SuppliedFile, Word,
};
use shadercache_run::{RunError, Sources};
use std::collections::hash_map::{Entry, HashMap};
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
    /// A path has one answer for the whole compile.
    received: Vec<SuppliedFile>,
    /// Where each query is in `received`, and whether a compiler has made it.
    positions: HashMap<FileQuery, (usize, bool)>,
    search_folders: Vec<FilePath>,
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
        let folders = job.invocation.words.iter().filter_map(|word| match word {
            Word::Folder(folder) => Some(FilePath::new(folder)),
            _ => None,
        });
        Self {
            job,
            files,
            withdrawn,
            failure,
            budget: InputBudget::new(limits),
            received: Vec::new(),
            positions: HashMap::new(),
            search_folders: folders.collect(),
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
        let need = self.files.need(vec![query.clone()], self.search_folders.clone());
        let files = Handle::current().block_on(self.withdrawn.run_until_cancelled(need));
        let files = files.and_then(|files| files.map_err(|error| self.failure.set(error)).ok());
        let files = files.ok_or(RunError::Withdrawn)?;
        self.positions.reserve(files.len());
        self.received.reserve(files.len());
        for file in files {
            if let Entry::Vacant(new) = self.positions.entry(file.query.clone()) {
                new.insert((self.received.len(), false));
                self.received.push(file);
            }
        }
        Ok(())
    }
}

impl Sources for RecordedFiles<'_> {
    fn supply(&mut self, query: &FileQuery) -> Result<SuppliedFile, RunError> {
        let (position, is_used) = match self.positions.get_mut(query) {
            Some(known) => known,
            None => {
                self.fetch(query)?;
                self.positions.get_mut(query).ok_or(RunError::Withdrawn)?
            }
        };
        let file = &mut self.received[*position];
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

    fn received(&self, taken: &mut usize) -> Vec<&SuppliedFile> {
        self.received[std::mem::replace(taken, self.received.len())..].iter().collect()
    }

    fn is_withdrawn(&self) -> bool {
        self.withdrawn.is_cancelled()
    }
}
