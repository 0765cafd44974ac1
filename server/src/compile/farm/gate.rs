//! Another machine's questions about the client's files. Within the build they are answered;
//! outside it nothing is opened, and at most the kind of thing that is there is told.

use crate::compile::dialogue::Dialogue;
use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_command::{Invocation, Word, holds};
use shadercache_farm::reach::{Reach, Tidy};
use shadercache_proto::{Kind, Limits, Look, Observation, Question, State, SuppliedFile};
use tonic::Status;

/// What packages install is no secret.
const PUBLIC_FOLDERS: [&str; 3] = ["/lib", "/lib64", "/usr"];
/// The files in `/etc` by which clang tells the distribution.
const PUBLIC_ENDINGS: [&str; 3] = ["-release", "_version", "-version"];

pub struct Gate<'a> {
    dialogue: &'a Dialogue,
    reach: Reach,
    limits: Limits,
    /// Where the compiler is installed, with its headers and late libraries.
    installation: Option<Tidy>,
    /// What following the sources' includes has turned up.
    pub scanned: Vec<SuppliedFile>,
}

impl<'a> Gate<'a> {
    pub fn new(
        dialogue: &'a Dialogue,
        invocation: &Invocation,
        working_folder: &[u8],
        limits: Limits,
    ) -> Self {
        let mut reach = Reach::new(working_folder);
        for word in &invocation.words {
            match word {
                Word::Source(path) | Word::File(path) => reach.add_file(path),
                Word::Folder(path) => reach.add_folder(path),
                Word::Text(text) => reach.add_text(text),
                Word::Output(_) => {}
            }
        }
        Self { dialogue, reach, limits, installation: None, scanned: Vec::new() }
    }

    /// `program` is the compiler, as `PREFIX/bin/NAME`.
    pub fn with_compiler(self, program: &[u8]) -> Self {
        let prefix = program.rsplitn_str(3, "/").nth(2).filter(|prefix| !prefix.is_empty());
        Self { installation: prefix.map(|prefix| Tidy::new(b"", prefix)), ..self }
    }

    /// Follows the sources' includes, with one exchange with the client for each level.
    pub async fn scan(&mut self) -> Result<(), Status> {
        // Most paths are guesses at which nothing is.
        while self.scanned.len() as u64 <= self.limits.files * 8 {
            let paths = self.reach.take_unread();
            if paths.is_empty() {
                break;
            }
            let questions = paths.iter().map(|path| Question::new(Look::Content, path));
            let files = self.dialogue.wish(questions.collect()).await?;
            self.learn(&files);
            self.scanned.extend(files);
        }
        Ok(())
    }

    pub fn seen(&self) -> Vec<Observation> {
        let seen = self.scanned.iter().cloned();
        seen.map(|SuppliedFile { question, state, .. }| Observation { question, state }).collect()
    }

    /// States without content, for the replay of traces.
    pub async fn ask(&mut self, questions: Vec<Question>) -> Result<Vec<State>, Status> {
        let mut states = self.ask_within_reach(&questions).await?;
        // The sources may well name what lies outside the command line's folders.
        if self.scanned.is_empty() && states.iter().any(|state| state.kind() == Kind::Other) {
            self.scan().await?;
            states = self.ask_within_reach(&questions).await?;
        }
        Ok(states)
    }

    /// States with content, for a remote compile.
    pub async fn need(&mut self, questions: Vec<Question>) -> Result<Vec<SuppliedFile>, Status> {
        let is_open = |question: &Question| match question.look() {
            Look::Content => self.may_send(&question.path),
            _ => self.may_inspect(question),
        };
        let open: Vec<_> = questions.iter().map(is_open).collect();
        let asked = questions.iter().zip(&open).map(|(it, &open)| narrowed(it, open));
        let mut files = self.dialogue.wish(asked.collect()).await?;
        for ((file, question), open) in files.iter_mut().zip(questions).zip(open) {
            file.state = file.state.take().map(|state| veiled(&question, state, open));
            file.question = Some(question);
        }
        self.learn(&files);
        Ok(files)
    }

    pub fn is_public(&self, path: &[u8]) -> bool {
        let tidy = Tidy::new(b"", path).collapsed();
        let name = tidy.as_bytes();
        let in_installation = self.installation.as_ref().and_then(|prefix| tidy.below(prefix));
        path.starts_with(b"/")
            && (PUBLIC_FOLDERS.iter().any(|folder| holds(folder.as_bytes(), name))
                || holds(b"/etc", name) && PUBLIC_ENDINGS.iter().any(|end| name.ends_with_str(end))
                // The prefix itself may be a home folder.
                || in_installation.is_some_and(|parts| {
                    parts.first().is_some_and(|&top| matches!(top, b"lib" | b"lib64" | b"include"))
                }))
    }

    async fn ask_within_reach(&self, questions: &[Question]) -> Result<Vec<State>, Status> {
        let open: Vec<_> = questions.iter().map(|question| self.may_inspect(question)).collect();
        let asked = questions.iter().zip(&open).map(|(it, &open)| narrowed(it, open));
        let states = self.dialogue.ask(asked.collect()).await?.into_iter().zip(open);
        Ok(questions
            .iter()
            .zip(states)
            .map(|(it, (state, open))| veiled(it, state, open))
            .collect())
    }

    pub fn may_inspect(&self, question: &Question) -> bool {
        let path = &question.path;
        match question.look() {
            Look::Kind | Look::Executable | Look::Unlinked => true,
            Look::Link => self.reach.holds(path) || self.is_public(path) || self.reach.passes(path),
            Look::Content | Look::Listing => self.reach.holds(path) || self.is_public(path),
        }
    }

    fn may_send(&self, path: &[u8]) -> bool {
        // Links lead from the public folders to private ones, but not to headers or locales.
        let is_compiler_input = path.ends_with(b".h") || path.contains_str("/locale/");
        self.reach.may_send(path)
            || self.is_public(path) && (is_compiler_input || path.starts_with(b"/etc/"))
    }

    fn learn(&mut self, files: &[SuppliedFile]) {
        for file in files.iter().filter(|file| !file.content.is_empty()) {
            let path = file.question.as_ref().map(|question| &question.path);
            self.reach.learn(path.unwrap_or(&Bytes::new()), &file.content);
        }
    }
}

fn narrowed(question: &Question, is_open: bool) -> Question {
    let look = if is_open { question.look } else { Look::Kind.into() };
    Question { look, path: question.path.clone() }
}

/// Makes the answer to a narrowed question one to the original. `Other` matches no trace.
fn veiled(question: &Question, state: State, is_open: bool) -> State {
    match (question.look(), state.kind()) {
        _ if is_open => state,
        (_, Kind::Absent) | (Look::Content | Look::Link, Kind::Folder) => state,
        (Look::Link, Kind::File) => state,
        _ => State::of(Kind::Other),
    }
}
