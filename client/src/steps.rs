//! A step of a driver, such as nvcc's cicc, as a compile of its own.
//!
//! The driver names its temporary files anew in each run. So the daemon is told fixed names in
//! their place, while a miss runs the step just as the driver spelled it.

use crate::answerer::{Files, working_folder};
use crate::compile::Call;
use crate::deliver::{self, Delivery};
use crate::direct::{self, Direct};
use crate::fallback::NoResult;
use crate::own_compiler::OwnCompiler;
use bstr::{BString, ByteSlice};
use bytes::Bytes;
use shadercache_engine::Recorder;
use shadercache_key::Job;
use shadercache_model::{
    AccessKind, Digest, FileKind, FileQuery, FileState, InputBudget, Invocation, LimitExceeded,
    NotStored, Observation, OutputKind, Report, Run, SuppliedFile, Variable, file_name,
};
use shadercache_observe::{FileHasher, FinishedStep, Probe, SeccompRecorder, Step, identify};
use shadercache_platform::as_path;
use shadercache_platform::streams::Layout;
use shadercache_settings::Settings;
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;

/// After an error the driver runs the step itself. `prefix` starts its temporary files' names.
pub fn run(
    step: &Step,
    prefix: &str,
    driver: &Invocation,
    settings: &Settings,
    hasher: &FileHasher,
) -> Result<FinishedStep, NoResult> {
    let Step { kind, program, args, environment } = step;
    let compiler = kind.compiler;
    let invocation = (compiler.parse)(args)?;
    let daemon = Direct::open(settings)?;
    let limits = settings.limits();
    let probe = Probe { compiler, program, extra_parts: &[], environment, limits };
    let mut identity = identify(&probe, &settings.places().private, hasher)?;
    if kind.makes_id {
        let outputs = driver.outputs.iter().filter(|output| output.kind == OutputKind::File);
        identity.toolchain.variables.extend(outputs.map(|output| Variable {
            name: "the driver's output".into(),
            value: output.path.clone().into_bytes(),
        }));
    }
    let own = OwnCompiler { compiler, identity };
    let job = own.job(args.clone(), invocation.clone(), &working_folder()?)?;

    let names = Names::of(args, prefix, kind.shows_names);
    let files = Renamed { names: &names, hasher, seen: RefCell::default() };
    let fixed_args: Vec<BString> = args.iter().map(|arg| names.fixed(arg).into()).collect();
    let call = Call {
        own: &own,
        args: &fixed_args,
        invocation: &(compiler.parse)(&fixed_args)?.into(),
        settings,
        list_inputs: true,
        streams: None,
    };
    let mut recorded = None;
    let compiled = direct::block_on(call.compile_as_spelled(&daemon, &files, async |_, _| {
        let recorder = SeccompRecorder { environment, ..own.tracer(Layout::default(), hasher) };
        let (run, report) = recorder.record(&job, None, own.limits(limits))?;
        recorded = Some((report.observations.clone(), report.not_stored.clone()));
        Ok((run, names.fixed_report(report)))
    }))?;
    // The driver has its own words for a crash.
    if compiled.signal.is_some() {
        return Err(NoResult::Undeliverable);
    }

    let mut run = compiled.run;
    let (observations, problem) = match recorded {
        Some(recorded) => recorded,
        None => {
            names.respellable(&mut run).for_each(|text| *text = names.real(text).into());
            write_outputs(&run, &job).map_err(|_| NoResult::Undeliverable)?;
            (files.answers_to(&compiled.inputs).ok_or(NoResult::Undeliverable)?, None)
        }
    };
    let outputs = invocation.outputs;
    Ok(FinishedStep { identity: own.identity, outputs, run, observations, problem })
}

fn write_outputs(run: &Run, Job { compiler, invocation, .. }: &Job) -> std::io::Result<()> {
    let mut delivery = Delivery::default();
    for file in &run.files {
        let (output, path) = deliver::destination(invocation, file)?;
        delivery.add(path, &file.content, (compiler.writing)(invocation, output, &file.content))?;
    }
    delivery.commit()
}

fn contents(run: &mut Run) -> impl Iterator<Item = &mut Bytes> {
    run.files.iter_mut().map(|file| &mut file.content).chain([&mut run.stdout, &mut run.stderr])
}

/// The texts are megabytes long, and most hold none of the names.
fn replaced<'a>(text: &[u8], pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Vec<u8> {
    let found = pairs.filter(|(old, _)| text.contains_str(old));
    found.fold(Cow::from(text), |text, (old, new)| text.replace(old, new).into()).into_owned()
}

/// The temporary files of a command line.
struct Names<'a> {
    prefix: &'a str,
    /// Each real spelling with its fixed one, the longest first.
    pairs: Vec<(&'a [u8], Vec<u8>)>,
    /// What [`Self::fixed_state`] has made of each real digest.
    digests: RefCell<HashMap<Digest, Option<Digest>>>,
}

impl<'a> Names<'a> {
    /// The driver numbers its files anew when a target is added. So each is named by its position,
    /// unless the result `shows_names`. Then only the run's id is replaced, by as many bytes.
    fn of(args: &'a [BString], prefix: &'a str, shows_names: bool) -> Self {
        let is_temporary = |arg: &&BString| {
            !arg.starts_with(b"-") && file_name(arg).starts_with(prefix.as_bytes())
        };
        let by_position = |(number, real): (usize, &'a BString)| {
            let extension = real.rsplit_str(".").next().unwrap_or_default();
            (&real[..], [format!("shadercache-step-{number}.").as_bytes(), extension].concat())
        };
        let by_id = |real: &'a BString| {
            let name = file_name(real);
            let length = prefix.len() + name[prefix.len()..].find_byte(b'_')?;
            Some((&name[..length], format!("{:-<length$.length$}", "shadercache-run").into()))
        };
        let mut temporary = args.iter().filter(is_temporary);
        let mut pairs = if shows_names {
            Vec::from_iter(temporary.find_map(by_id))
        } else {
            temporary.enumerate().map(by_position).collect()
        };
        pairs.sort_by_key(|(real, _)| std::cmp::Reverse(real.len()));
        Self { prefix, pairs, digests: RefCell::default() }
    }

    fn fixed(&self, text: &[u8]) -> Vec<u8> {
        replaced(text, self.pairs.iter().map(|(real, fixed)| (*real, &fixed[..])))
    }

    fn real(&self, text: &[u8]) -> Vec<u8> {
        replaced(text, self.pairs.iter().map(|(real, fixed)| (&fixed[..], *real)))
    }

    /// What may have its names replaced. The lengths in a binary must not change.
    fn respellable<'r>(&self, run: &'r mut Run) -> impl Iterator<Item = &'r mut Bytes> + use<'r> {
        let keeps_lengths = self.keeps_lengths();
        contents(run).filter(move |content| keeps_lengths || !content.contains(&0))
    }

    /// The host compiler's files include each other, so they are hashed with the fixed names too.
    fn fixed_state(&self, path: &[u8], state: FileState) -> FileState {
        let is_wanted = self.keeps_lengths() && file_name(path).starts_with(self.prefix.as_bytes());
        let Some(real) = state.digest.filter(|_| is_wanted && state.kind == FileKind::File) else {
            return state;
        };
        let digest = *self.digests.borrow_mut().entry(real).or_insert_with(|| {
            let content = std::fs::read(as_path(path)).ok().filter(|it| Digest::of(it) == real)?;
            Some(Digest::of(&self.fixed(&content)))
        });
        digest.map_or(FileState::of(FileKind::Other), |_| FileState { digest, ..state })
    }

    fn keeps_lengths(&self) -> bool {
        self.pairs.iter().all(|(real, fixed)| real.len() == fixed.len())
    }

    /// A result is stored only if the real names can be put back exactly.
    fn fixed_report(&self, mut report: Report) -> Report {
        for Observation { query, state } in &mut report.observations {
            *state = self.fixed_state(&query.path, *state);
            query.path = self.fixed(&query.path).into();
        }
        let Some(run) = &mut report.run else { return report };
        let is_ambiguous = contents(run)
            .any(|content| self.pairs.iter().any(|(_, fixed)| content.contains_str(fixed)));
        self.respellable(run).for_each(|text| *text = self.fixed(text).into());
        if is_ambiguous || contents(run).any(|content| content.contains_str(self.prefix)) {
            report.run = None;
            report.not_stored = Some(NotStored::TemporaryName);
        }
        report
    }
}

/// The caller's files, with the temporary ones under their fixed names.
struct Renamed<'a> {
    names: &'a Names<'a>,
    hasher: &'a FileHasher,
    /// The real states behind the answers that the daemon has had, by their real names.
    seen: RefCell<HashMap<FileQuery, FileState>>,
}

impl Renamed<'_> {
    /// The states for which the daemon has served a hit.
    fn answers_to(&self, queries: &[FileQuery]) -> Option<Vec<Observation>> {
        let seen = self.seen.borrow();
        let answer = |query: &FileQuery| {
            let query = FileQuery::new(query.access, self.names.real(&query.path));
            Some(Observation { state: *seen.get(&query)?, query })
        };
        queries.iter().map(answer).collect()
    }
}

impl Files for Renamed<'_> {
    fn look(&self, access: AccessKind, path: &[u8], max_bytes: u64) -> FileState {
        let query = FileQuery::new(access, self.names.real(path));
        let state = self.hasher.look(access, &query.path, max_bytes);
        let fixed = self.names.fixed_state(&query.path, state);
        self.seen.borrow_mut().insert(query, state);
        fixed
    }

    fn supply(
        &self,
        query: FileQuery,
        budget: &mut InputBudget,
    ) -> Result<SuppliedFile, LimitExceeded> {
        let real = FileQuery::new(query.access, self.names.real(&query.path));
        let file = self.hasher.supply(real.clone(), budget)?;
        self.seen.borrow_mut().insert(real, file.state);
        Ok(SuppliedFile { query, ..file })
    }
}
