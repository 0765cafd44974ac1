//! The client's files, fetched as a compiler asks for them. What it asked for is its trace.

use super::dialogue::Dialogue;
use super::request::Request;
use bytes::Bytes;
use shadercache_command::{Mentions, NotStored, Word};
use shadercache_key::Digest;
use shadercache_proto::{
    InputBudget, Kind, Look, Need, Observation, Question, Report, Run, State, SuppliedFile,
};
use shadercache_run::{RunError, Sources};
use std::collections::HashMap;
use std::time::Duration;
use tokio::runtime::Handle;

/// For use on a blocking thread.
pub struct ClientFiles<'a> {
    request: &'a Request,
    dialogue: &'a Dialogue,
    runtime: Handle,
    budget: InputBudget,
    /// Each with whether a compiler has asked for it. A path has one answer for the whole compile.
    received: HashMap<(i32, Bytes), (SuppliedFile, bool)>,
    observations: Vec<Observation>,
    mentions: Mentions,
}

impl<'a> ClientFiles<'a> {
    pub fn new(request: &'a Request, dialogue: &'a Dialogue) -> Self {
        Self {
            request,
            dialogue,
            runtime: Handle::current(),
            budget: InputBudget::new(request.limits),
            received: HashMap::new(),
            observations: Vec::new(),
            mentions: Mentions::default(),
        }
    }

    pub fn into_report(self, run: Run, took: Duration) -> Report {
        Report {
            run: Some(run),
            observations: self.observations,
            mentions_paths: self.mentions.paths,
            compile_micros: took.as_micros() as u64,
            not_stored: if self.mentions.clock {
                NotStored::Clock.to_string()
            } else {
                String::new()
            },
            forked: false,
        }
    }

    fn fetch(&mut self, question: &Question) -> Result<(), RunError> {
        let words = self.request.job.invocation.words.iter();
        let folders = words.filter_map(|word| match word {
            Word::Folder(folder) => Some(Bytes::copy_from_slice(folder)),
            _ => None,
        });
        let need = Need { questions: vec![question.clone()], search_folders: folders.collect() };
        let files = self.runtime.block_on(self.dialogue.need(need));
        for file in files.map_err(|_| RunError::Withdrawn)? {
            let Some(question) = &file.question else { continue };
            self.received.entry((question.look, question.path.clone())).or_insert((file, false));
        }
        Ok(())
    }
}

impl Sources for ClientFiles<'_> {
    fn supply(&mut self, question: &Question) -> Result<SuppliedFile, RunError> {
        let key = (question.look, question.path.clone());
        if !self.received.contains_key(&key) {
            self.fetch(question)?;
        }
        let (file, is_used) = self.received.get_mut(&key).ok_or(RunError::Withdrawn)?;
        if !*is_used {
            let is_file =
                |state: &&mut State| question.look() == Look::Content && state.kind() == Kind::File;
            if let Some(state) = file.state.as_mut().filter(is_file) {
                self.budget.admit(&question.path, file.content.len() as u64)?;
                // A result is stored under the bytes that the compiler saw, whatever the client says.
                state.digest = Bytes::from_owner(Digest::of(&file.content));
            }
            *is_used = true;
            self.observations
                .push(Observation { question: Some(question.clone()), state: file.state.clone() });
            self.mentions |= self.request.job.mentions_in(&file.content);
        }
        Ok(file.clone())
    }

    fn is_withdrawn(&self) -> bool {
        self.dialogue.is_withdrawn()
    }
}
