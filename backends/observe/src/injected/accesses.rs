//! Keeps what a recorded program found at each path, and which paths it wrote.
//!
//! A path is looked at while the program waits, and again at the end, which shows a save in between.

use super::channel::Event;
use super::paths::{Place, System, as_spelled, folded, place_of};
use super::process::Message;
use crate::hasher::FileHasher;
use crate::identity::Identity;
use bstr::ByteSlice;
use shadercache_key::{Job, Mentions};
use shadercache_model::{
    AccessKind, FileKind, FilePath, FileQuery, FileState, InputBudget, LimitExceeded, Limits,
    NotStored, Observation, OutputFile, Word, file_name, is_library, is_on_windows, resolved,
};
use shadercache_platform::stamp::{FileType, Stamp};
use shadercache_platform::{as_path, may_execute};
use std::collections::{BTreeMap, HashSet};

pub struct Accesses<'a> {
    job: &'a Job,
    hasher: &'a FileHasher,
    limits: Limits,
    budget: InputBudget,
    system: System,
    /// The folded paths that the toolchain's digest covers, and those of a compiler's outputs.
    passed_over: HashSet<Vec<u8>>,
    seen: Vec<Seen>,
    asked: HashSet<FileQuery>,
    /// By their folded paths, so that a folder comes before its files.
    written: BTreeMap<Vec<u8>, Written>,
    /// Whether an input or a flag has the working folder's name in a path.
    names_working_folder: bool,
    pub mentions: Mentions,
    pub problem: Option<NotStored>,
}

struct Seen {
    observation: Observation,
    /// That of a file that was read, from before it was hashed.
    stamp: Option<Stamp>,
}

struct Written {
    path: FilePath,
    before: Option<Stamp>,
    /// The first way in which it was opened, other than to remove it.
    event: Event,
}

impl<'a> Accesses<'a> {
    pub fn new(job: &'a Job, identity: &Identity, hasher: &'a FileHasher, limits: Limits) -> Self {
        let outputs = job.invocation.outputs.iter().filter(|_| !job.invocation.is_observed());
        let paths = outputs.map(|it| &it.path[..]).chain(identity.covered().map(|(_, path)| path));
        let mut accesses = Self {
            job,
            hasher,
            limits,
            budget: InputBudget::new(limits),
            system: System::find(),
            passed_over: paths.map(|path| folded(&resolved(&job.working_folder, path))).collect(),
            seen: Vec::new(),
            asked: HashSet::new(),
            written: BTreeMap::new(),
            names_working_folder: false,
            mentions: Mentions::default(),
            problem: None,
        };
        job.args.iter().for_each(|arg| accesses.search_for_working_folder(arg));
        accesses
    }

    pub fn refuse(&mut self, problem: NotStored) {
        self.problem.get_or_insert(problem);
    }

    pub fn note(&mut self, message: &Message) {
        let whole = match (message.event, place_of(&message.path)) {
            (Event::Clock, _) => return self.mentions.clock |= self.job.invocation.is_observed(),
            (Event::Input, _) => return self.refuse(NotStored::OddInput),
            (Event::Link, _) => return self.refuse(NotStored::Unrepeatable),
            (Event::Unclear, _) | (_, Place::Unclear) => {
                return self.refuse(NotStored::Untraceable);
            }
            (_, Place::Device) => return self.refuse(NotStored::Network),
            (_, Place::Harmless) => return,
            (_, Place::File(whole)) => whole,
        };
        let name = folded(&whole);
        let is_lookup = matches!(message.event, Event::Look | Event::Read);
        let is_ours = name.ends_with(b"/shadercache_recorder.dll");
        if is_ours || self.passed_over.contains(&name) || (is_lookup && self.system.is_setup(&name))
        {
            return;
        }
        let path = as_spelled(&self.job.working_folder, &whole, &message.spelling);
        match self.written.get_mut(&name) {
            Some(written) if written.event == Event::Remove && message.event == Event::Read => {
                self.read(path);
            }
            Some(written) if written.event == Event::Remove && !is_lookup => {
                written.event = message.event;
                if message.event == Event::Update {
                    self.read(path);
                }
            }
            Some(_) => {}
            None => self.note_first(message.event, name, path),
        }
    }

    fn note_first(&mut self, event: Event, name: Vec<u8>, path: FilePath) {
        match event {
            Event::Look => return self.look(AccessKind::Kind, path),
            Event::List => return self.look(AccessKind::Listing, path),
            Event::Read => return self.read(path),
            Event::Update => self.read(path.clone()),
            // An unknown tool may act on whether that worked.
            Event::Create | Event::Remove if self.job.invocation.is_observed() => {
                if self.job.leads_to(&path) && !as_path(&path).is_file() {
                    self.look(AccessKind::Kind, path.clone());
                } else if event == Event::Create && as_path(&path).exists() {
                    return self.look(AccessKind::Kind, path);
                }
            }
            _ => {}
        }
        let before = Stamp::of_link(&path).ok();
        if before.is_some_and(|stamp| stamp.kind == FileType::File && !stamp.settle()) {
            self.refuse(NotStored::Changed);
        }
        self.written.insert(name, Written { path, before, event });
    }

    fn look(&mut self, mut access: AccessKind, path: FilePath) {
        // A search along `PATH` that finds nothing says nothing of the checkout.
        if (is_library(&path) || may_execute(as_path(&path))) && !as_path(&path).exists() {
            access = AccessKind::Executable;
        }
        let query = FileQuery { access, path };
        if self.asked.insert(query.clone()) {
            let state = self.hasher.look(access, &query.path, 0);
            self.seen.push(Seen { observation: Observation { query, state }, stamp: None });
        }
    }

    fn read(&mut self, path: FilePath) {
        let query = FileQuery { access: AccessKind::Content, path };
        if self.asked.contains(&query) {
            return;
        }
        let stamp = Stamp::of(&query.path).ok().filter(|stamp| stamp.kind == FileType::File);
        let is_program = is_library(&query.path) || may_execute(as_path(&query.path));
        if stamp.is_none() && is_program {
            return self.look(AccessKind::Kind, query.path);
        }
        if stamp.is_some_and(|stamp| !stamp.settle()) {
            self.refuse(NotStored::Changed);
        }
        let state = if is_program || self.job.is_installed(&query.path) {
            self.hasher.look(AccessKind::Content, &query.path, u64::MAX)
        } else {
            self.scan(query.clone())
        };
        self.asked.insert(query.clone());
        self.seen.push(Seen { observation: Observation { query, state }, stamp });
    }

    /// The user's own files are also counted against the limits, and searched.
    fn scan(&mut self, query: FileQuery) -> FileState {
        match self.hasher.supply(query, &mut self.budget) {
            Ok(file) => {
                self.mentions |= self.job.mentions_in(&file.content);
                self.search_for_working_folder(&file.content);
                file.state
            }
            Err(limit) => {
                self.problem = Some(NotStored::TooLarge(limit));
                FileState::of(FileKind::Other)
            }
        }
    }

    fn search_for_working_folder(&mut self, text: &[u8]) {
        let name = folded(file_name(&self.job.working_folder));
        let text = text.replace([0], "").replace("\\", "/").to_ascii_lowercase();
        // The code page decides how other names look.
        self.names_working_folder |=
            !name.is_ascii() || text.contains_str([b"/", &name[..]].concat());
    }

    /// What an unknown tool has left behind. A compiler may leave nothing but its outputs.
    pub fn outputs(&self) -> Result<Vec<OutputFile>, NotStored> {
        let (mut files, mut room) = (Vec::new(), self.limits.result_bytes);
        for Written { path, before, event } in self.written.values() {
            let after = Stamp::of_link(path).ok();
            let is_folder =
                |stamp: Option<Stamp>| stamp.is_some_and(|it| it.kind == FileType::Folder);
            if after == *before || (is_folder(*before) && is_folder(after)) {
                continue;
            }
            let after = after.ok_or(NotStored::Unrepeatable)?;
            if !self.job.invocation.is_observed() || !self.job.leads_to(path) {
                return Err(NotStored::UnknownOutput);
            }
            let too_large = NotStored::TooLarge(LimitExceeded::Result(self.limits.result_bytes));
            room = room.checked_sub(after.size).ok_or(too_large)?;
            let is_writable = as_path(path).metadata().is_ok_and(|it| !it.permissions().readonly());
            let (name, content) = match (after.kind, event) {
                (FileType::Folder, Event::Create) => ([path, &b"/"[..]].concat(), Vec::new()),
                // Others may be writing it too, as they do a log.
                (FileType::File, Event::Update) => return Err(NotStored::OwnOutput),
                (FileType::File, Event::Create | Event::Replace) if is_writable => {
                    let content = std::fs::read(as_path(path)).map_err(|_| NotStored::Changed)?;
                    (path.to_vec(), content)
                }
                _ => return Err(NotStored::Unrepeatable),
            };
            files.push(OutputFile { output: 0, name: name.into(), content: content.into() });
        }
        Ok(files)
    }

    /// Call it once, at the end.
    pub fn observations(&mut self) -> Vec<Observation> {
        let (job, mut seen) = (self.job, std::mem::take(&mut self.seen));
        let written = |seen: &Seen| {
            self.written.get(&folded(&resolved(&job.working_folder, &seen.observation.query.path)))
        };
        // A temporary file has another name in each run.
        let is_temporary = |it: &Written| it.before.is_none() && !as_path(&it.path).exists();
        seen.retain(|seen| !written(seen).is_some_and(is_temporary));
        let has_changed = |seen: &Seen| {
            let Observation { query, state } = &seen.observation;
            match seen.stamp {
                Some(stamp) => {
                    !self.hasher.is_unchanged(&query.path, &stamp.to_bytes(), None, state)
                }
                // The program's own outputs show in these.
                None if written(seen).is_some() => false,
                None if query.access == AccessKind::Listing && job.invocation.is_observed() => {
                    false
                }
                None => self.hasher.look(query.access, &query.path, 0) != *state,
            }
        };
        if seen.iter().any(has_changed) {
            self.refuse(NotStored::Changed);
        }
        let mut observations = Vec::from_iter(seen.into_iter().map(|seen| seen.observation));
        if self.may_restate() {
            observations.iter_mut().for_each(|seen| self.restate(&mut seen.query.path));
        }
        let mut noted = HashSet::new();
        observations.retain(|seen| noted.insert(seen.query.clone()));
        observations
    }

    /// Some compilers make each path absolute before they use it. A path under the working folder
    /// must have been a relative one, if nothing that they were given names that folder.
    fn may_restate(&self) -> bool {
        let Job { invocation, toolchain, .. } = self.job;
        let is_relative = |word: &Word| matches!(word, Word::Source(path) if !is_on_windows(path));
        !self.names_working_folder
            && toolchain.variables.is_empty()
            && invocation.words.iter().any(is_relative)
    }

    fn restate(&self, path: &mut FilePath) {
        let here = &self.job.working_folder;
        let is_program = is_library(path) || may_execute(as_path(path));
        if let Some((start, rest)) = path.split_at_checked(here.len())
            && start.eq_ignore_ascii_case(here)
            && !(is_program && as_path(path).exists())
        {
            match rest {
                [] => *path = ".".into(),
                [b'/', relative @ ..] => *path = FilePath::new(relative),
                _ => {}
            }
        }
    }
}
