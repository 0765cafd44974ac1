//! The client of a hooked program: one call into a compiler library, through the cache.
//!
//! The crate `shadercache-hook` knows the libraries. This part blocks, starts no thread, and holds a
//! descriptor only during a call.

mod includes;

pub use includes::{Answer, Includes, Resolver};

use crate::answerer::working_folder;
use crate::direct::{self, Direct};
use crate::fallback::NoResult;
use crate::once;
use crate::session::{Daemon, Reply};
use bstr::{BString, ByteSlice};
use includes::{NoFiles, Replay};
use shadercache_key::runtime::digest_without_runtime;
use shadercache_key::{CLOCK_MACROS, IncludeCall, KeyBuilder};
use shadercache_model::{
    AccessKind, Begin, Digest, FileKind, HookedRequest, InputBudget, LimitExceeded, NotStored,
    Part, Report, Request, Run, Toolchain, Uncacheable, Variable, file_name,
};
use shadercache_observe::FileHasher;
use shadercache_platform::as_bytes;
use shadercache_platform::streams::Stream;
use shadercache_settings::Settings;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// After a daemon has failed to answer, calls go round it for this many times as long as that took.
const PAUSE_FACTOR: u64 = 20;

/// All of a call but its includes.
pub struct Call<'a> {
    /// Such as `libshaderc`.
    pub library: &'static str,
    /// The function, and all that it is given but the source.
    pub options: Vec<BString>,
    pub source_name: &'a [u8],
    pub source: &'a [u8],
    pub has_clock_macros: bool,
}

/// What a library's function returns.
pub trait Output: Sized {
    /// [`NotStored::Failed`] unless the compile succeeded.
    fn record(&self) -> Result<Run, NotStored>;
    /// `None` if the run is malformed.
    fn restore(run: Run) -> Option<Self>;
}

pub struct Hook {
    settings: Settings,
    may_start_daemon: bool,
    has_complained: AtomicBool,
    started: Instant,
    paused_until_micros: AtomicU64,
}

impl Hook {
    /// `None` if the cache is disabled, or its settings are wrong.
    pub fn load(may_start_daemon: bool) -> Option<Self> {
        if Settings::is_disabled_by_variable() {
            return None;
        }
        let settings = Settings::load().inspect_err(|error| complain_once(&error.to_string()));
        Some(Self {
            settings: settings.ok().filter(|settings| !settings.disable)?,
            may_start_daemon,
            has_complained: false.into(),
            started: Instant::now(),
            paused_until_micros: 0.into(),
        })
    }

    /// `files` starts with the library itself. `None` if one cannot be read.
    pub fn identify(&self, files: &[PathBuf], variables: &[&'static str]) -> Option<Toolchain> {
        let hasher = FileHasher::new(&self.settings.places().own_notes());
        let part = |file: &PathBuf| {
            let state = hasher.look(AccessKind::Content, as_bytes(file), u64::MAX);
            Some(Part { path: as_bytes(file).into(), digest: state.digest? })
        };
        let parts = files.iter().map(part).collect::<Option<Vec<_>>>()?;
        let mut digest = KeyBuilder::new("library");
        for (name, content) in
            BTreeSet::from_iter(parts.iter().map(|it| (file_name(&it.path), it.digest)))
        {
            digest.field(name).field(content);
        }
        let variable = |&name: &&'static str| {
            let value = std::env::var_os(name)?.into_encoded_bytes().into();
            Some(Variable { name: name.into(), value })
        };
        let mut toolchain = Toolchain {
            digest: digest.finish(),
            program: parts.first()?.path.clone(),
            parts,
            variables: variables.iter().filter_map(variable).collect(),
            ..Toolchain::default()
        };
        toolchain.digest_without_runtime =
            self.settings.ignores_runtime.then(|| digest_without_runtime(&toolchain));
        Some(toolchain)
    }

    /// Returns a stored output, or that of `compile`, which must take its includes from `includes`.
    pub fn serve<R: Resolver, T: Output>(
        &self,
        toolchain: &Toolchain,
        call: &Call,
        includes: &Includes<R>,
        compile: impl Fn() -> T,
    ) -> T {
        let mut output = None;
        self.attempt(async |daemon| {
            let options = call.options.iter().map(|option| option.as_slice());
            let texts = options.chain([call.source_name, call.source]).collect();
            let replay = Replay { includes, texts };
            let begin = || Ok(self.begin(call, toolchain.clone(), None));
            let notice = match daemon.request(begin, &replay).await? {
                Reply::Outcome(outcome) => {
                    output = outcome.run.and_then(T::restore);
                    outcome.notice
                }
                Reply::Lease(lease) => {
                    let started = Instant::now();
                    let fresh = output.insert(compile());
                    let compile_micros = started.elapsed().as_micros() as u64;
                    let report = self.report(call, &replay, fresh.record());
                    lease.report(Report { compile_micros, ..report }).await
                }
            };
            if !notice.is_empty() {
                complain(&notice);
            }
            Ok(())
        });
        output.unwrap_or_else(compile)
    }

    /// Counts a call that goes to the library uncached.
    pub fn count(&self, library: &'static str, source_name: &[u8], why: &Uncacheable) {
        let call = Call {
            library,
            options: Vec::new(),
            source_name,
            source: b"",
            has_clock_macros: false,
        };
        let begin = || Ok(self.begin(&call, Toolchain::default(), Some(why.to_string())));
        self.attempt(async |daemon| daemon.request(begin, &NoFiles).await.map(drop));
    }

    /// Not even a bug of ours is to fail the program.
    fn attempt(&self, session: impl AsyncFnOnce(&Direct) -> Result<(), NoResult>) {
        let now = || self.started.elapsed().as_micros() as u64;
        let began = now();
        if began < self.paused_until_micros.load(Relaxed) {
            return;
        }
        let daemon = Direct::unopened(&self.settings, self.may_start_daemon);
        let ended = catch_unwind(AssertUnwindSafe(|| direct::block_on(session(&daemon))));
        if let Ok(Err(why)) = ended {
            self.paused_until_micros.store(now() + (now() - began) * PAUSE_FACTOR, Relaxed);
            if !self.has_complained.swap(true, Relaxed) {
                complain_once(&match why {
                    NoResult::Unreachable(line) => line,
                    why => format!(
                        "not cached: {why}. Run `shadercache stop`, then `shadercache doctor`"
                    ),
                });
            }
        }
    }

    fn begin(&self, call: &Call, toolchain: Toolchain, uncacheable: Option<String>) -> Begin {
        let request = HookedRequest {
            library: call.library.into(),
            toolchain,
            options: call.options.iter().map(|option| option.as_slice().into()).collect(),
            source_name: call.source_name.into(),
            source: Digest::of(call.source),
            working_folder: working_folder().unwrap_or_default(),
            uncacheable,
        };
        Begin::new(Request::Hooked(request), self.settings.preferences.clone())
    }

    fn report<R: Resolver>(
        &self,
        call: &Call,
        replay: &Replay<R>,
        run: Result<Run, NotStored>,
    ) -> Report {
        let limits = self.settings.limits();
        let reads_clock = |text: &[u8]| call.has_clock_macros && names_clock(text);
        let mut problem =
            replay.texts.iter().any(|text| reads_clock(text)).then_some(NotStored::Clock);
        let mut budget = InputBudget::new(limits);
        let mut observations = Vec::new();
        replay.includes.used(|seen, text| {
            observations.push(seen.clone());
            let name = IncludeCall::read(&seen.query.path).map_or(&[][..], |call| call.name);
            if reads_clock(text) {
                problem = Some(NotStored::Clock);
            }
            if seen.state.kind == FileKind::File
                && let Err(limit) = budget.admit(name, text.len() as u64)
            {
                problem = Some(NotStored::TooLarge(limit));
            }
        });
        let run = run.and_then(|run| {
            if run.size() as u64 > limits.result_bytes {
                return Err(NotStored::TooLarge(LimitExceeded::Result(limits.result_bytes)));
            }
            problem.map_or(Ok(run), Err)
        });
        let not_stored = run.as_ref().err().filter(|why| **why != NotStored::Failed).cloned();
        if let Some(NotStored::TooLarge(limit)) = &not_stored {
            complain(&crate::fallback::not_cached(limit));
        }
        Report { run: run.ok(), observations, not_stored, ..Report::default() }
    }
}

fn names_clock(text: &[u8]) -> bool {
    // Without its zero bytes, UTF-16 and UTF-32 text shows its ASCII words.
    let narrowed = text.contains(&0).then(|| text.replace([0], ""));
    CLOCK_MACROS.iter().any(|name| narrowed.as_deref().unwrap_or(text).contains_str(name))
}

fn complain_once(line: &str) {
    if once::is_news(line) {
        complain(line);
    }
}

/// Writes one line to the program's standard error.
pub fn complain(line: &str) {
    let _ = Stream::Error.write_all(format!("shadercache: {line}\n").as_bytes());
}
