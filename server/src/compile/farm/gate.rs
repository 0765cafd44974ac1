//! Another machine's questions about the client's files. They are answered within the build and
//! for [`Public`] paths. Any other never reaches the client.

use super::public::Public;
use crate::compile::dialogue::Dialogue;
use bytes::Bytes;
use shadercache_command::reach::Reach;
use shadercache_command::{Invocation, Word};
use shadercache_proto::{Kind, Limits, Look, Observation, Question, State, SuppliedFile};
use tonic::Status;

pub struct Gate<'a> {
    dialogue: &'a Dialogue,
    reach: Reach,
    limits: Limits,
    pub public: Public,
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
        Self { dialogue, reach, limits, public: Public::default(), scanned: Vec::new() }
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
            Look::Content => {
                self.reach.may_send(&question.path) || self.public.may_send(&question.path)
            }
            _ => self.may_inspect(question),
        };
        let asked: Vec<_> = questions.iter().map(|it| self.narrowed(it, is_open(it))).collect();
        let granted = self.dialogue.wish(asked.iter().flatten().cloned().collect()).await?;
        let mut granted = granted.into_iter();
        let file = |(question, asked): (Question, Option<Question>)| {
            let file = asked.as_ref().and_then(|_| granted.next()).unwrap_or_default();
            let state = Some(veiled(&question, &asked, file.state));
            SuppliedFile { question: Some(question), state, content: file.content }
        };
        let files: Vec<_> = questions.into_iter().zip(asked).map(file).collect();
        self.learn(&files);
        Ok(files)
    }

    async fn ask_within_reach(&self, questions: &[Question]) -> Result<Vec<State>, Status> {
        let asked: Vec<_> =
            questions.iter().map(|it| self.narrowed(it, self.may_inspect(it))).collect();
        let states = self.dialogue.ask(asked.iter().flatten().cloned().collect()).await?;
        let mut states = states.into_iter();
        let state = |(question, asked): (_, &Option<_>)| {
            veiled(question, asked, asked.as_ref().and_then(|_| states.next()))
        };
        Ok(questions.iter().zip(&asked).map(state).collect())
    }

    /// What the client is asked in place of a question: the same, only the kind, or nothing.
    fn narrowed(&self, question: &Question, is_open: bool) -> Option<Question> {
        let kind = Question { look: Look::Kind.into(), path: question.path.clone() };
        match is_open {
            true => Some(question.clone()),
            false => (question.look() == Look::Content && self.may_inspect(&kind)).then_some(kind),
        }
    }

    pub fn may_inspect(&self, question: &Question) -> bool {
        let only_passes = !matches!(question.look(), Look::Content | Look::Listing);
        self.reach.holds(&question.path)
            || self.public.allows(question)
            || (only_passes && self.reach.passes(&question.path))
    }

    fn learn(&mut self, files: &[SuppliedFile]) {
        for file in files.iter().filter(|file| !file.content.is_empty()) {
            let path = file.question.as_ref().map(|question| &question.path);
            self.reach.learn(path.unwrap_or(&Bytes::new()), &file.content);
        }
    }
}

/// Makes the answer to what was `asked` one to the question. `Other` matches no trace.
fn veiled(question: &Question, asked: &Option<Question>, state: Option<State>) -> State {
    let answers_it = |state: &State| {
        asked.as_ref() == Some(question) || matches!(state.kind(), Kind::Absent | Kind::Folder)
    };
    state.filter(answers_it).unwrap_or(State::of(Kind::Other))
}
