//! Runs the user's own compiler with the DLL in it, and reports what it read.

use super::accesses::Accesses;
use super::channel::Role;
use super::process::{Injection, Signal};
use super::{proof, session};
use crate::environment::Environment;
use crate::hasher::FileHasher;
use crate::identity::Identity;
use crate::portable::{Loader, Outputs, Snapshot};
use crate::recording::{defer, refuse_terminal, shows_recent_time, spare_sleeper};
use shadercache_engine::{RecordError, Recorder};
use shadercache_key::Job;
use shadercache_model::{
    AccessKind, Digest, FileKind, FileQuery, FileState, LimitExceeded, Limits, NotStored,
    Observation, Report, Run, STANDARD_INPUT,
};
use shadercache_platform::held_input::HeldInput;
use shadercache_platform::launcher::pass_arguments;
use shadercache_platform::process::MemoryFile;
use shadercache_platform::program::{file_of, recording_variables};
use shadercache_platform::streams::Layout;
use shadercache_platform::{as_bytes, as_path};
use std::ffi::OsString;
use std::io;
use std::os::windows::io::AsHandle;
use std::process::Command;
use std::time::{Instant, SystemTime};

/// `None` if the portable recorder is to run the job.
pub fn record_injected(
    identity: &Identity,
    hasher: &FileHasher,
    layout: Layout,
    job: &Job,
    limits: Limits,
) -> Option<Result<(Run, Report), RecordError>> {
    if !identity.allows_injection {
        return None;
    }
    let record = |()| InjectedRecorder { identity, hasher, layout }.record(job, None, limits);
    match proof::injection_proof(hasher.notes())?.map_err(RecordError::System).and_then(record) {
        Err(RecordError::System(_)) if !job.invocation.is_observed() => None,
        recorded => Some(recorded),
    }
}

/// Stops the compiler at each call that names a path.
struct InjectedRecorder<'a> {
    identity: &'a Identity,
    hasher: &'a FileHasher,
    /// It cannot stand in for a console.
    layout: Layout,
}

impl Recorder for InjectedRecorder<'_> {
    fn record(
        &self,
        job: &Job,
        _: Option<&[u8]>,
        limits: Limits,
    ) -> Result<(Run, Report), RecordError> {
        refuse_terminal(self.layout)?;
        let (_until_tidied, started, since) = (defer()?, Instant::now(), SystemTime::now());
        let is_observed = job.invocation.is_observed();
        let mut accesses = Accesses::new(job, self.identity, self.hasher, limits);
        let mut observations = Vec::new();
        let is_input_keyed =
            job.invocation.reads_input() || (is_observed && HeldInput::is_plain_file());
        if is_input_keyed {
            let content =
                &HeldInput::get(limits.compile_memory_bytes).map_err(io::Error::from)?.content;
            accesses.mentions |= job.mentions_in(content);
            let state = FileState::with_digest(FileKind::File, Digest::of(content));
            observations.push(Observation {
                query: FileQuery::new(AccessKind::Content, STANDARD_INPUT),
                state,
            });
        }
        // The loader has searched for a program's own libraries before the DLL is in it.
        if is_observed {
            let mut snapshot = Snapshot::new(b"", self.hasher);
            let mut loader = Loader::new(&mut snapshot, &Environment::Own, &[]);
            // A script has no libraries, and its shell reports its own.
            let _ = loader.add_program(as_bytes(&file_of(as_path(&job.toolchain.program))), &[]);
            observations.extend(loader.finish());
        }
        let outputs = (!is_observed).then(|| Outputs::before(job, self.hasher));
        let ran = self.run(job, &mut accesses, is_input_keyed, limits);
        // The bare compiler may have to run after all.
        HeldInput::if_held().map_or(Ok(()), HeldInput::rewind)?;
        let mut run = ran.map_err(spare_sleeper)?;
        let compile_micros = started.elapsed().as_micros() as u64;

        let files = accesses.outputs();
        match files.and_then(|files| outputs.map_or(Ok(files), |it| it.read(limits.result_bytes))) {
            Ok(files) => run.files = files,
            Err(problem) => accesses.refuse(problem),
        }
        observations.extend(accesses.observations());
        if accesses.mentions.clock || (is_observed && shows_recent_time(&run, since)) {
            accesses.refuse(NotStored::Clock);
        }
        if !self.identity.still_holds(self.hasher) {
            accesses.refuse(NotStored::Changed);
        }
        let too_large = (run.size() as u64 > limits.result_bytes)
            .then_some(NotStored::TooLarge(LimitExceeded::Result(limits.result_bytes)));
        let problem = too_large.or(accesses.problem);
        let report = Report {
            run: (run.status == 0 && problem.is_none()).then(|| run.clone()),
            observations,
            // A process reads its working folder from its own memory, which no hook sees.
            mentions_paths: accesses.mentions.paths || is_observed,
            compile_micros,
            not_stored: problem.filter(|_| run.status == 0),
            ..Report::default()
        };
        Ok((run, report))
    }
}

impl InjectedRecorder<'_> {
    fn run(
        &self,
        job: &Job,
        accesses: &mut Accesses,
        is_input_keyed: bool,
        limits: Limits,
    ) -> Result<Run, RecordError> {
        let (stdout, stderr) = (MemoryFile::new()?, MemoryFile::new()?);
        let mut command = command(job);
        // If the streams are merged, all text counts as standard error.
        command.stdout(if self.layout.are_merged { &stderr } else { &stdout }.appender()?);
        command.stderr(stderr.appender()?);
        let (library, stdin) = (&proof::library(), io::stdin());
        let input = (!is_input_keyed && !HeldInput::is_null()).then(|| stdin.as_handle());
        let injection = Injection { library, asked: Signal::new()?, input };
        let check = || {
            let limit = limits.compile_memory_bytes;
            let fits = stdout.size() + stderr.size() <= limit;
            if fits { Ok(()) } else { Err(LimitExceeded::Memory(limit).into()) }
        };
        let note = |message: &_| accesses.note(message);
        let ended = session::run(&mut command, &injection, Role::Program, limits, note, check)?;
        if !ended.is_complete {
            accesses.refuse(NotStored::Untraceable);
        }
        // A compiler may leave a server. An unknown tool's process may yet write a result.
        if ended.has_survivors && job.invocation.is_observed() {
            accesses.refuse(NotStored::Survivor);
        }
        Ok(Run {
            status: ended.status,
            stdout: stdout.content()?,
            stderr: stderr.content()?,
            files: Vec::new(),
        })
    }
}

fn command(job: &Job) -> Command {
    let program = as_path(&job.toolchain.program);
    let mut command = Command::new(program);
    let args = Vec::from_iter(job.args.iter().map(|arg| OsString::from(as_path(arg))));
    let [chain, disable] = recording_variables(program);
    if job.invocation.is_observed() {
        // An unknown tool is to see nothing that is not keyed.
        Environment::of(&job.toolchain).apply(&mut command);
        pass_arguments(&mut command, &args);
    } else {
        command.args(args).envs([chain]);
    }
    let defaults = job.compiler.default_variables.iter().copied();
    command.envs(defaults.filter(|(name, _)| std::env::var_os(name).is_none())).envs([disable]);
    command
}
