//! Another machine's queries about the caller's files. They are answered within the build and for
//! [`Public`] paths. Any other never reaches the caller.

use crate::files::CallerFiles;
use crate::public::Public;
use shadercache_key::Job;
use shadercache_key::reach::Reach;
use shadercache_model::{
    AccessKind, FileKind, FileQuery, FileState, Limits, Observation, RequestError, SuppliedFile,
    Word,
};

pub struct Gate<'a> {
    files: &'a dyn CallerFiles,
    reach: Reach,
    limits: Limits,
    public: Public,
    /// What following the sources' includes has turned up.
    pub scanned: Vec<SuppliedFile>,
}

impl<'a> Gate<'a> {
    pub(crate) fn new(files: &'a dyn CallerFiles, job: &Job, limits: Limits) -> Self {
        let mut reach = Reach::new(&job.working_folder, job.compiler.module_extensions);
        for word in &job.invocation.words {
            match word {
                Word::Source(path) | Word::File(path) => reach.add_file(path),
                Word::Folder(path) => reach.add_folder(path),
                Word::Text(text) => reach.add_text(text),
                Word::Output(_) => {}
            }
        }
        Self { files, reach, limits, public: Public::with_compiler_of(job), scanned: Vec::new() }
    }

    /// Follows the sources' includes, with one exchange with the client for each level.
    pub async fn scan(&mut self) -> Result<(), RequestError> {
        // Most paths are guesses at which nothing is.
        while self.scanned.len() as u64 <= self.limits.files.saturating_mul(8) {
            let paths = self.reach.take_unread();
            if paths.is_empty() {
                break;
            }
            let queries = paths.iter().map(|path| FileQuery::new(AccessKind::Content, path));
            let files = self.files.wish(queries.collect()).await?;
            self.learn(&files);
            self.scanned.extend(files);
        }
        Ok(())
    }

    pub fn seen(&self) -> Vec<Observation> {
        let seen = self.scanned.iter();
        seen.map(|file| Observation { query: file.query.clone(), state: file.state }).collect()
    }

    /// States without content, for the replay of a manifest.
    pub async fn ask(&mut self, queries: Vec<FileQuery>) -> Result<Vec<FileState>, RequestError> {
        let mut states = self.ask_within_reach(&queries).await?;
        // The sources may well name what lies outside the command line's folders.
        if self.scanned.is_empty() && states.iter().any(|state| state.kind == FileKind::Other) {
            self.scan().await?;
            states = self.ask_within_reach(&queries).await?;
        }
        Ok(states)
    }

    /// States with content, for a remote compile.
    pub async fn need(
        &mut self,
        queries: Vec<FileQuery>,
    ) -> Result<Vec<SuppliedFile>, RequestError> {
        let is_open = |query: &FileQuery| match query.access {
            AccessKind::Content => {
                self.reach.may_send(&query.path) || self.public.may_send(&query.path)
            }
            _ => self.may_inspect(query),
        };
        let asked: Vec<_> = queries.iter().map(|it| self.narrowed(it, is_open(it))).collect();
        let granted = self.files.wish(asked.iter().flatten().cloned().collect()).await?;
        let mut granted = granted.into_iter();
        let file = |(query, asked): (FileQuery, Option<FileQuery>)| {
            let file = asked.as_ref().and_then(|_| granted.next());
            let state = veiled(&query, &asked, file.as_ref().map(|file| file.state));
            SuppliedFile { query, state, content: file.unwrap_or_default().content }
        };
        let files: Vec<_> = queries.into_iter().zip(asked).map(file).collect();
        self.learn(&files);
        Ok(files)
    }

    async fn ask_within_reach(
        &self,
        queries: &[FileQuery],
    ) -> Result<Vec<FileState>, RequestError> {
        let asked: Vec<_> =
            queries.iter().map(|it| self.narrowed(it, self.may_inspect(it))).collect();
        let states = self.files.ask(asked.iter().flatten().cloned().collect()).await?;
        let mut states = states.into_iter();
        let state = |(query, asked): (_, &Option<_>)| {
            veiled(query, asked, asked.as_ref().and_then(|_| states.next()))
        };
        Ok(queries.iter().zip(&asked).map(state).collect())
    }

    /// What the client is asked in place of a query: the same, only the kind, or nothing.
    fn narrowed(&self, query: &FileQuery, is_open: bool) -> Option<FileQuery> {
        let kind = FileQuery { access: AccessKind::Kind, path: query.path.clone() };
        match is_open {
            true => Some(query.clone()),
            false => {
                (query.access == AccessKind::Content && self.may_inspect(&kind)).then_some(kind)
            }
        }
    }

    /// Whether the path belongs to the system or the compiler, and so is asked about in any build.
    pub fn is_public(&self, query: &FileQuery) -> bool {
        self.public.allows(query)
    }

    pub fn may_inspect(&self, query: &FileQuery) -> bool {
        let only_passes = !matches!(query.access, AccessKind::Content | AccessKind::Listing);
        self.reach.holds(&query.path)
            || self.public.allows(query)
            || (only_passes && self.reach.passes(&query.path))
    }

    fn learn(&mut self, files: &[SuppliedFile]) {
        for file in files.iter().filter(|file| !file.content.is_empty()) {
            self.reach.learn(&file.query.path, &file.content);
        }
    }
}

/// Makes the answer to what was `asked` one to the query. `Other` matches no manifest entry.
fn veiled(query: &FileQuery, asked: &Option<FileQuery>, state: Option<FileState>) -> FileState {
    let answers_it = |state: &FileState| {
        asked.as_ref() == Some(query) || matches!(state.kind, FileKind::Absent | FileKind::Folder)
    };
    state.filter(answers_it).unwrap_or(FileState::of(FileKind::Other))
}
