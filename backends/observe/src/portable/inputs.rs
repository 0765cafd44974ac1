//! Works out what one compile depended on, from a survey before it and its depfile after it.

use super::loader::Loader;
use super::snapshot::Snapshot;
use super::survey::{Lookup, PREAMBLE, Survey, Text};
use crate::environment::Environment;
use crate::hasher::FileHasher;
use bstr::{BString, ByteSlice};
use shadercache_key::Mentions;
use shadercache_model::NotStored::Unsure;
use shadercache_model::{
    AccessKind, Compiler, FileKind, FilePath, FileQuery, FileState, IncludeForm, InputBudget,
    Invocation, Limits, NotStored, Observation, OutputKind, Run, Search, SearchRequest, folder_of,
};
use shadercache_platform::stamp::Stamp;
use shadercache_platform::{as_bytes, as_path};
use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;

/// One run of a compiler.
pub struct Subject<'a> {
    pub compiler: &'static Compiler,
    pub program: &'a [u8],
    pub args: &'a [BString],
    pub invocation: &'a Invocation,
    pub working_folder: &'a [u8],
    pub environment: &'a Environment,
    pub hasher: &'a FileHasher,
    pub limits: Limits,
    /// Whether a path belongs to the system or the compiler.
    pub is_installed: &'a dyn Fn(&[u8]) -> bool,
    pub mentions_in: &'a dyn Fn(&[u8]) -> Mentions,
}

/// How to start the subject's program.
pub struct Start<'a> {
    pub args: &'a [BString],
    /// To be set beside its usual variables.
    pub variable: Option<(&'static str, &'a Path)>,
    /// If not, it is only asked something, and writes no output.
    pub is_compile: bool,
}

/// What a compile depended on.
#[derive(Default)]
pub struct Inputs {
    pub observations: Vec<Observation>,
    pub mentions: Mentions,
    /// If set, the observations may lack something.
    pub problem: Option<NotStored>,
}

/// What is known before the compile.
struct Prepared<'a> {
    search: Search,
    snapshot: Snapshot<'a>,
    /// The queries about anything but sources and headers.
    setup: Vec<Observation>,
    files: Vec<Observation>,
    texts: Vec<Text>,
    sources: Vec<Lookup>,
}

impl Subject<'_> {
    /// Has `start` run the compile, and perhaps a question before or after it.
    pub fn observe<E: From<io::Error>>(
        &self,
        mut start: impl FnMut(Start) -> Result<Run, E>,
    ) -> Result<(Run, Inputs), E> {
        let private = tempfile::tempdir()?;
        let depfile = private.path().join("dependencies");
        let question = |args| Start { args, variable: None, is_compile: false };
        let query = self.query();
        let answer = match &query {
            Ok(Some(args)) => require_answer(start(question(args))?),
            Ok(None) => Ok(Run::default()),
            Err(problem) => Err(problem.clone()),
        };
        let prepared =
            answer.and_then(|answer| self.prepare(&answer.stderr, as_bytes(depfile.as_os_str())));
        let search = prepared.as_ref().ok().map(|prepared| &prepared.search);
        let mut run = start(Start {
            args: search.map_or(self.args, |search| &search.args),
            variable: search.and_then(|search| Some((search.depfile_variable?, &*depfile))),
            is_compile: true,
        })?;
        // An old release may lack the flag for a depfile, or the temporary folder may be full.
        let is_altered =
            search.is_some_and(|it| it.args != self.args || it.depfile_variable.is_some());
        let mut listing = Ok(());
        if is_altered && run.status != 0 {
            run = start(Start { args: self.args, variable: None, is_compile: true })?;
            listing = Err(Unsure("a compile that lists no dependencies"));
        }
        let listing_args = search.and_then(|search| search.listing_args.clone());
        if let Some(args) = listing_args.as_ref().filter(|_| run.status == 0) {
            listing = require_answer(start(question(args))?).map(drop);
        }
        let inputs = match prepared {
            Ok(prepared) => self.conclude(prepared, listing, run.status == 0),
            Err(problem) => Inputs { problem: Some(problem), ..Inputs::default() },
        };
        Ok((run, inputs))
    }

    fn query(&self) -> Result<Option<Vec<BString>>, NotStored> {
        if self.invocation.reads_input() {
            return Err(Unsure("standard input"));
        }
        (self.compiler.portable_rules()?.query)(self.args)
    }

    fn prepare(&self, answer: &[u8], depfile: &[u8]) -> Result<Prepared<'_>, NotStored> {
        let program = as_path(self.program).canonicalize().map_err(|_| NotStored::Changed)?;
        let search = (self.compiler.portable_rules()?.plan)(&SearchRequest {
            args: self.args,
            invocation: self.invocation,
            variables: &self.environment.pick(self.compiler.variables),
            program_folder: folder_of(as_bytes(&program)),
            depfile,
            answer,
        })?;
        let mut snapshot = Snapshot::new(self.working_folder, self.hasher);
        let mut loader = Loader::new(&mut snapshot, self.environment, &search.library_folders);
        search.programs.iter().try_for_each(|paths| loader.add_first_of(paths))?;
        let mut setup = loader.finish();
        for path in &search.forbidden {
            let seen = snapshot.look(AccessKind::Kind, path);
            if seen.state.kind != FileKind::Absent {
                return Err(Unsure("a configuration file or a precompiled header"));
            }
            setup.push(seen);
        }
        let budget = &mut InputBudget::new(self.limits);
        let files = search.files.iter().map(|path| Ok(snapshot.read(path, budget)?.0));
        let files = files.collect::<Result<_, NotStored>>()?;
        let mentions_in = |path: &[u8], text: &[u8]| {
            if (self.is_installed)(path) { Mentions::default() } else { (self.mentions_in)(text) }
        };
        let resolves_paths = self.compiler.resolves_dependencies;
        let (texts, sources) =
            Survey::new(&search, &mut snapshot, budget, &mentions_in, resolves_paths).run()?;
        Ok(Prepared { search, snapshot, setup, files, texts, sources })
    }

    fn conclude(
        &self,
        mut prepared: Prepared,
        listing: Result<(), NotStored>,
        has_succeeded: bool,
    ) -> Inputs {
        // A compile that has failed may have listed nothing, so all that it could read counts.
        let listed = if has_succeeded {
            listing.and_then(|()| prepared.listed())
        } else {
            Ok(HashSet::new())
        };
        let is_exact = has_succeeded && prepared.search.lists_every_file;
        let mut only = listed.clone().ok().filter(|_| is_exact);
        if let Some(only) = only.as_mut().filter(|_| self.compiler.compares_file_times) {
            // It does not list a header that it took for another.
            only.extend(copies(&prepared.texts).map(|copy| copy.state.identity));
        }
        let Walk { mut observations, read, is_order_known } = prepared.walk(only.as_ref());
        let texts: Vec<&Text> = read.iter().map(|&index| &prepared.texts[index]).collect();
        let mut mentions = Mentions::default();
        texts.iter().for_each(|text| mentions |= text.mentions);
        // Another caller's depfile is written in this order.
        let mut outputs = self.invocation.outputs.iter();
        mentions.paths |= !is_order_known && outputs.any(|it| it.kind == OutputKind::Depfile);
        if self.compiler.compares_file_times {
            for copy in copies(&prepared.texts) {
                observations.push(prepared.snapshot.look(AccessKind::Attributes, &copy.query.path));
            }
        }
        let outputs = Vec::from_iter(self.invocation.outputs.iter().map(|it| it.path.clone()));
        let is_listed_apart = prepared.search.listing_args.is_some();
        let has_changed = !prepared.snapshot.still_holds()
            || (is_listed_apart && prepared.snapshot.may_have_had_more(&outputs));
        let problem = (has_changed.then_some(NotStored::Changed))
            .or_else(|| self.doubt_about(&texts).map(Unsure))
            .or_else(|| listed.and_then(|listed| require_all_found(&listed, &observations)).err())
            .or(mentions.clock.then_some(NotStored::Clock));
        Inputs { observations, mentions, problem }
    }

    fn doubt_about(&self, texts: &[&Text]) -> Option<&'static str> {
        let macros: HashSet<_> = texts.iter().flat_map(|text| &text.directives.macros).collect();
        texts.iter().find_map(|text| {
            let Text { content, directives, lookups, .. } = text;
            let is_installed = (self.is_installed)(&content.query.path);
            let is_precompiled =
                |it: &Lookup| it.form == IncludeForm::Precompiled && it.text.is_some();
            if lookups.iter().any(is_precompiled) {
                Some("a precompiled module")
            } else if directives.imported_words.iter().any(|word| macros.contains(word)) {
                Some("a computed import")
            // The system's headers use it only with plain names, which the survey has looked for.
            } else if !is_installed
                && directives.includes.iter().any(|it| it.form == IncludeForm::Tested)
            {
                Some("__has_include")
            } else {
                directives.doubt
            }
        })
    }
}

/// The part of a survey that a compile went through.
struct Walk {
    observations: Vec<Observation>,
    /// The indexes of the texts that it read.
    read: Vec<usize>,
    /// Whether it first opened them in the order of the observations.
    is_order_known: bool,
}

impl Prepared<'_> {
    /// The identities of the files that the depfiles name.
    fn listed(&self) -> Result<HashSet<u64>, NotStored> {
        let mut listed = HashSet::new();
        for depfile in &self.search.depfiles {
            let text = std::fs::read(as_path(&self.snapshot.whole(as_bytes(as_path(depfile)))));
            let words = (self.search.read_depfile)(&text.unwrap_or_default());
            if words.is_empty() {
                return Err(Unsure("a compile that lists no dependencies"));
            }
            let mut name = Vec::new();
            for word in words {
                name.extend_from_slice(&word);
                match self.identity_of(&name) {
                    Some(identity) => {
                        listed.insert(identity);
                        name.clear();
                    }
                    None => name.push(b' '),
                }
            }
            if !name.is_empty() {
                return Err(UNEXPLAINED);
            }
        }
        Ok(listed)
    }

    fn identity_of(&self, name: &[u8]) -> Option<u64> {
        let is_file = |path: &FilePath| as_path(path).is_file();
        // dxc lists a backslash that it has read as a slash.
        let spellings = [as_bytes(as_path(name)), &name.replace("\\", "/")];
        let path = spellings.iter().map(|name| self.snapshot.whole(name)).find(is_file)?;
        Some(Stamp::of(&path).ok()?.identity())
    }

    /// With `only`, a file that is not among those was merely found, or its directive was skipped.
    fn walk(&self, only: Option<&HashSet<u64>>) -> Walk {
        let mut observations = self.setup.clone();
        let named = self.sources.iter().filter(|source| source.text.is_some());
        observations.extend(named.map(|source| self.observation(source, true)));
        observations.extend(self.files.iter().cloned());
        // For each text that was read, whether a condition stood on the first way to it.
        let mut visited = HashMap::from([(PREAMBLE, false)]);
        let mut read = vec![PREAMBLE];
        let mut is_order_known = true;
        let mut stack = vec![(self.sources.iter(), false)];
        stack.push((self.texts[PREAMBLE].lookups.iter(), false));
        while let Some((lookups, is_conditional)) = stack.last_mut() {
            let Some(lookup) = lookups.next() else {
                stack.pop();
                continue;
            };
            let is_conditional = *is_conditional || lookup.is_conditional;
            // A depfile that escapes nothing can be split in more than one way.
            let is_read = only.is_none_or(|only| only.contains(&lookup.seen.state.identity))
                || lookup.form == IncludeForm::Unlisted
                || lookup.seen.query.path.contains(&b' ');
            observations.push(self.observation(lookup, is_read));
            let Some(index) = lookup.text.filter(|_| is_read) else { continue };
            if let Some(&was_conditional) = visited.get(&index) {
                is_order_known &= !was_conditional;
            } else {
                visited.insert(index, is_conditional);
                read.push(index);
                stack.push((self.texts[index].lookups.iter(), is_conditional));
            }
        }
        let mut noted = HashSet::new();
        observations.retain(|seen| noted.insert(seen.query.clone()));
        Walk { observations, read, is_order_known }
    }

    fn observation(&self, lookup: &Lookup, is_read: bool) -> Observation {
        let Observation { query, state } = &lookup.seen;
        let content = |state: FileState| Observation {
            query: FileQuery::new(AccessKind::Content, &query.path),
            state,
        };
        match lookup.text {
            Some(index) if is_read => content(self.texts[index].content.state),
            None if query.access == AccessKind::Kind && state.kind == FileKind::Absent => {
                content(*state)
            }
            _ => lookup.seen.clone(),
        }
    }
}

const UNEXPLAINED: NotStored = Unsure("the way to a file that the compiler read");

fn require_all_found(listed: &HashSet<u64>, found: &[Observation]) -> Result<(), NotStored> {
    let read = found.iter().filter(|seen| seen.query.access == AccessKind::Content);
    if listed.is_subset(&read.map(|seen| seen.state.identity).collect()) {
        Ok(())
    } else {
        Err(UNEXPLAINED)
    }
}

/// A question may be asked under `-Werror=date-time`, which finds a clock macro that is pasted.
fn require_answer(run: Run) -> Result<Run, NotStored> {
    match run.status {
        0 => Ok(run),
        _ if run.stderr.contains_str("date-time") => Err(NotStored::Clock),
        _ => Err(Unsure("a compile that lists no dependencies")),
    }
}

/// The headers that have an equal in another file. See [`Compiler::compares_file_times`].
fn copies(texts: &[Text]) -> impl Iterator<Item = &Observation> {
    let guarded = || texts.iter().filter(|text| text.may_be_read_once).map(|text| &text.content);
    let has_copy = move |one: &&Observation| {
        guarded().any(|other| other.state.digest == one.state.digest && other.state != one.state)
    };
    guarded().filter(has_copy)
}
