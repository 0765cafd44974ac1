//! A step of a driver, such as nvcc's cicc, as a compile of its own.
//!
//! The driver names its temporary files anew in each run. So the daemon is told fixed names in
//! their place, while a miss runs the step just as the driver spelled it.

use crate::answerer::Files;
use crate::compile::Call;
use crate::deliver::{self, Delivery};
use crate::direct::{self, Direct};
use crate::fallback::NoResult;
use crate::own_compiler::OwnCompiler;
use crate::session::working_folder;
use bstr::{BString, ByteSlice};
use bytes::Bytes;
use shadercache_engine::Recorder;
use shadercache_model::{
    AccessKind, FileQuery, FileState, InputBudget, Invocation, LimitExceeded, NotStored,
    Observation, Report, Run, SuppliedFile, Writing, file_name,
};
use shadercache_observe::{FileHasher, FinishedStep, Probe, SeccompRecorder, Step, identify};
use shadercache_platform::streams::Layout;
use shadercache_settings::Settings;
use std::cell::RefCell;

/// How every fixed name starts.
const FIXED: &str = "shadercache-step-";

/// After an error the driver runs the step itself. `prefix` starts its temporary files' names.
pub fn run(
    step: &Step,
    prefix: &str,
    settings: &Settings,
    hasher: &FileHasher,
) -> Result<FinishedStep, NoResult> {
    let Step { compiler, program, args, environment } = step;
    let invocation = (compiler.parse)(args)?;
    let daemon = Direct::open(settings)?;
    let limits = settings.limits();
    let probe = Probe { compiler, program, extra_parts: &[], environment, limits };
    let identity = identify(&probe, &settings.places().private, hasher)?;
    let own = OwnCompiler { compiler, identity };
    let job = own.job(args.clone(), invocation.clone(), &working_folder()?)?;

    let names = Names::of(args, prefix);
    let files = Renamed { names: &names, hasher, seen: RefCell::default() };
    let fixed_args: Vec<BString> = args.iter().map(|arg| names.fixed(arg).into()).collect();
    let call = Call {
        own: &own,
        args: &fixed_args,
        invocation: &(compiler.parse)(&fixed_args)?,
        settings,
        list_inputs: true,
        streams: None,
    };
    let mut recorded = None;
    let compiled = direct::block_on(call.compile_as_spelled(&daemon, &files, async |_, _| {
        let recorder = SeccompRecorder { environment, ..own.tracer(Layout::default(), hasher) };
        let (run, report) = recorder.record(&job, None, limits)?;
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
            texts(&mut run).for_each(|text| *text = names.real_text(text).into());
            write_outputs(&run, &job.invocation).map_err(|_| NoResult::Undeliverable)?;
            (files.answers_to(&compiled.inputs).ok_or(NoResult::Undeliverable)?, None)
        }
    };
    let outputs = invocation.outputs;
    Ok(FinishedStep { identity: own.identity, outputs, run, observations, problem })
}

fn write_outputs(run: &Run, invocation: &Invocation) -> std::io::Result<()> {
    let mut delivery = Delivery::default();
    for file in &run.files {
        let (_, path) = deliver::destination(invocation, file)?;
        delivery.add(path, &file.content, Writing::Rewrite)?;
    }
    delivery.commit()
}

/// What may name a temporary file. A binary is left alone, since its lengths must not change.
fn texts(run: &mut Run) -> impl Iterator<Item = &mut Bytes> {
    contents(run).filter(|content| !content.contains(&0))
}

fn contents(run: &mut Run) -> impl Iterator<Item = &mut Bytes> {
    run.files.iter_mut().map(|file| &mut file.content).chain([&mut run.stdout, &mut run.stderr])
}

/// The temporary files of a command line.
struct Names<'a> {
    prefix: &'a str,
    /// Each real name with its fixed one, the longest first.
    pairs: Vec<(&'a [u8], Vec<u8>)>,
}

impl<'a> Names<'a> {
    fn of(args: &'a [BString], prefix: &'a str) -> Self {
        let is_temporary = |arg: &&BString| {
            !arg.starts_with(b"-") && file_name(arg).starts_with(prefix.as_bytes())
        };
        let pair = |(number, real): (usize, &'a BString)| {
            let extension = real.rsplit_str(".").next().unwrap_or_default();
            (&real[..], [format!("{FIXED}{number}.").as_bytes(), extension].concat())
        };
        let mut pairs: Vec<_> = args.iter().filter(is_temporary).enumerate().map(pair).collect();
        pairs.sort_by_key(|(real, _)| std::cmp::Reverse(real.len()));
        Self { prefix, pairs }
    }

    fn fixed<'p>(&'p self, path: &'p [u8]) -> &'p [u8] {
        self.pairs.iter().find(|(real, _)| *real == path).map_or(path, |(_, fixed)| fixed)
    }

    fn real<'p>(&'p self, path: &'p [u8]) -> &'p [u8] {
        self.pairs.iter().find(|(_, fixed)| fixed == path).map_or(path, |(real, _)| real)
    }

    fn fixed_text(&self, text: &[u8]) -> Vec<u8> {
        self.pairs.iter().fold(text.to_vec(), |text, (real, fixed)| text.replace(real, fixed))
    }

    fn real_text(&self, text: &[u8]) -> Vec<u8> {
        self.pairs.iter().fold(text.to_vec(), |text, (real, fixed)| text.replace(fixed, real))
    }

    /// A result is stored only if the real names can be put back exactly.
    fn fixed_report(&self, mut report: Report) -> Report {
        for seen in &mut report.observations {
            seen.query.path = self.fixed(&seen.query.path).into();
        }
        let Some(run) = &mut report.run else { return report };
        let is_ambiguous = contents(run).any(|content| content.contains_str(FIXED));
        texts(run).for_each(|text| *text = self.fixed_text(text).into());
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
    /// The answers that the daemon has had, under their real names.
    seen: RefCell<Vec<Observation>>,
}

impl Renamed<'_> {
    /// The states for which the daemon has served a hit.
    fn answers_to(&self, queries: &[FileQuery]) -> Option<Vec<Observation>> {
        let seen = self.seen.borrow();
        let answer = |query: &FileQuery| {
            let query = FileQuery::new(query.access, self.names.real(&query.path));
            seen.iter().rfind(|seen| seen.query == query).cloned()
        };
        queries.iter().map(answer).collect()
    }
}

impl Files for Renamed<'_> {
    fn look(&self, access: AccessKind, path: &[u8], max_bytes: u64) -> FileState {
        let query = FileQuery::new(access, self.names.real(path));
        let state = self.hasher.look(access, &query.path, max_bytes);
        self.seen.borrow_mut().push(Observation { query, state });
        state
    }

    fn supply(
        &self,
        query: FileQuery,
        budget: &mut InputBudget,
    ) -> Result<SuppliedFile, LimitExceeded> {
        let real = FileQuery::new(query.access, self.names.real(&query.path));
        let file = self.hasher.supply(real.clone(), budget)?;
        self.seen.borrow_mut().push(Observation { query: real, state: file.state });
        Ok(SuppliedFile { query, ..file })
    }
}
