//! Answers the daemon's questions about the caller's files, whatever carries them.

use crate::dialogue::{CompileError, broken_off};
use bytes::Bytes;
use shadercache_command::reach::includes_of;
use shadercache_observe::Looker;
use shadercache_proto::client_turn::Turn as Ours;
use shadercache_proto::daemon_turn::Turn as Theirs;
use shadercache_proto::{
    Answers, Begin, InputBudget, Kind, LimitExceeded, Limits, Look, Question, State, SuppliedFile,
    Supply,
};
use std::collections::HashMap;

/// What one compile may be sent without having asked for it.
const GUESSES: Limits = Limits { input_bytes: 4 << 20, ..Limits::DEFAULT };
const MAX_GUESSED_PATHS: usize = 2000;

/// The caller's files. A [`Looker`] goes to the file system each time.
pub trait Files {
    fn look(&self, look: Look, path: &[u8], max_bytes: u64) -> State;
    fn supply(
        &self,
        question: Question,
        budget: &mut InputBudget,
    ) -> Result<SuppliedFile, LimitExceeded>;
}

impl Files for Looker {
    fn look(&self, look: Look, path: &[u8], max_bytes: u64) -> State {
        self.look(look, path, max_bytes)
    }

    fn supply(
        &self,
        question: Question,
        budget: &mut InputBudget,
    ) -> Result<SuppliedFile, LimitExceeded> {
        self.supply(question, budget)
    }
}

/// For one dialogue.
pub struct Answerer<'a, F> {
    files: &'a F,
    limits: Limits,
    budget: InputBudget,
    wish_budget: InputBudget,
    guess_budget: InputBudget,
    /// The paths that have been supplied, and whether anything was there.
    supplied: HashMap<Bytes, bool>,
}

impl<'a, F: Files> Answerer<'a, F> {
    pub fn new(begin: &Begin, files: &'a F) -> Self {
        let limits =
            begin.preferences.as_ref().and_then(|given| given.limits).unwrap_or(Limits::DEFAULT);
        Self {
            files,
            limits,
            budget: InputBudget::new(limits),
            wish_budget: InputBudget::new(limits),
            guess_budget: InputBudget::new(GUESSES),
            supplied: HashMap::new(),
        }
    }

    pub fn answer(&mut self, question: Theirs) -> Result<Ours, CompileError> {
        match question {
            Theirs::Ask(ask) => {
                // Toolchains load libraries that are larger than any source may be.
                let look = |question: &Question| {
                    self.files.look(question.look(), &question.path, self.limits.input_bytes)
                };
                Ok(Ours::Answers(Answers { states: ask.questions.iter().map(look).collect() }))
            }
            Theirs::Need(need) => {
                let files = need
                    .questions
                    .into_iter()
                    .map(|question| self.files.supply(question, &mut self.budget));
                let mut files = files.collect::<Result<_, _>>()?;
                self.add_includes(&mut files, &need.search_folders);
                Ok(Ours::Supply(Supply { files }))
            }
            Theirs::Wish(wish) => {
                let files = wish.questions.into_iter().map(|question| self.grant(question));
                Ok(Ours::Supply(Supply { files: files.collect() }))
            }
            _ => Err(broken_off().into()),
        }
    }

    /// Each header that the compiler need not ask for spares it a round trip. Only those that it
    /// then opens enter the trace.
    fn add_includes(&mut self, files: &mut Vec<SuppliedFile>, search_folders: &[Bytes]) {
        let mut next = 0;
        while let Some(SuppliedFile { question: Some(question), content, .. }) =
            files.get(next).cloned()
        {
            next += 1;
            for paths in includes_of(&question.path, &content, search_folders) {
                for path in paths {
                    match self.guess(path.into(), files) {
                        Some(false) => {}
                        Some(true) => break,
                        None => return,
                    }
                }
            }
        }
    }

    /// Returns whether anything is at the path, or `None` when there have been guesses enough.
    fn guess(&mut self, path: Bytes, files: &mut Vec<SuppliedFile>) -> Option<bool> {
        if let Some(&is_there) = self.supplied.get(&path) {
            return Some(is_there);
        }
        (self.supplied.len() < MAX_GUESSED_PATHS).then_some(())?;
        let question = Question { look: Look::Content.into(), path: path.clone() };
        let file = self.files.supply(question, &mut self.guess_budget).ok()?;
        let is_there = file.state.as_ref().is_some_and(|state| state.kind() != Kind::Absent);
        files.push(file);
        self.supplied.insert(path, is_there);
        Some(is_there)
    }

    fn grant(&mut self, question: Question) -> SuppliedFile {
        let before = self.wish_budget.clone();
        self.files.supply(question.clone(), &mut self.wish_budget).unwrap_or_else(|_| {
            self.wish_budget = before;
            let state = Some(State::of(Kind::Other));
            SuppliedFile { question: Some(question), state, ..SuppliedFile::default() }
        })
    }
}
