//! Runs the user's own compiler in this process's surroundings, and reports what it read.

use super::absences;
use super::files::Files;
use super::intercept::Fork;
use super::observed::Observer;
use super::steps::Steps;
use super::streams::Streams;
use super::tracer::Tracer;
use crate::environment::Environment;
use crate::hasher::FileHasher;
use crate::identity::Identity;
use crate::recording::{Recording, defer, spare_sleeper};
use crate::step::StepRunner;
use shadercache_engine::{RecordError, Recorder};
use shadercache_key::Job;
use shadercache_model::{
    AccessKind, FilePath, Limits, NotStored, Observation, Report, Run, holds, is_library, resolved,
};
use shadercache_platform::held_input::HeldInput;
use shadercache_platform::process::close_other_descriptors;
use shadercache_platform::streams::Layout;
use shadercache_platform::{as_bytes, as_path};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Instant;

/// What lies here is no input of a build. Compilers keep headers elsewhere under `/usr/lib`.
const SYSTEM_FOLDERS: [&str; 5] =
    ["/bin", "/etc", "/usr/bin", "/usr/lib/locale", "/usr/share/locale"];

/// Stops the compiler at each system call that names a path.
pub struct SeccompRecorder<'a> {
    pub identity: &'a Identity,
    pub hasher: &'a FileHasher,
    /// Where the compiler is to think that its streams lead.
    pub layout: Layout,
    /// That of a new process.
    pub environment: &'a Environment,
    pub steps: Option<StepRunner<'a>>,
}

impl Recorder for SeccompRecorder<'_> {
    fn record(
        &self,
        job: &Job,
        fork_server: Option<&[u8]>,
        limits: Limits,
    ) -> Result<(Run, Report), RecordError> {
        let (_until_tidied, started) = (defer()?, Instant::now());
        let (mut recording, warm) = self.run(job, fork_server, limits).map_err(spare_sleeper)?;
        // Only a driver searches enough for this to pay, and `explain` names the exact path otherwise.
        if self.steps.is_some() && job.compiler.steps.is_some() {
            absences::shorten(&mut recording.observations, self.hasher);
        }
        let changed = || (!self.identity.still_holds(self.hasher)).then_some(NotStored::Changed);
        let problem = recording.problem.or_else(changed);
        let succeeded = recording.run.status == 0;
        let report = Report {
            run: (succeeded && problem.is_none()).then(|| recording.run.clone()),
            observations: recording.observations,
            mentions_paths: recording.mentions_paths,
            compile_micros: started.elapsed().as_micros() as u64,
            not_stored: problem.filter(|_| succeeded),
            warm,
            signal: recording.signal,
            cutoffs: Vec::new(),
        };
        Ok((recording.run, report))
    }
}

impl SeccompRecorder<'_> {
    /// Also returns whether the fork server ran it.
    fn run(
        &self,
        job: &Job,
        fork_server: Option<&[u8]>,
        limits: Limits,
    ) -> Result<(Recording, bool), RecordError> {
        let compile = Some((job, self.identity));
        let tracer = || {
            let mut files = Files::new(compile, &job.working_folder, self.hasher, limits);
            let is_observed = job.invocation.is_observed();
            // A plain file can be keyed at once, in whatever way an unknown tool comes to read it.
            if job.invocation.reads_input() || (is_observed && HeldInput::is_plain_file()) {
                let input = HeldInput::get(limits.compile_memory_bytes)?;
                files.reads.note_input(&input.content);
            }
            let observer = is_observed.then(|| Observer::new(job, self.hasher, limits));
            let steps = Steps::new(self.steps);
            Streams::new(self.layout).map(|streams| Tracer {
                files,
                streams,
                limits,
                observer,
                steps,
            })
        };
        if let Some(address) = fork_server {
            match tracer()?.run_fork(fork(job, address)) {
                Err(RecordError::System(_)) => {}
                forked => return Ok((forked?, true)),
            }
        }
        let mut command = Command::new(as_path(&job.toolchain.program));
        command.args(job.args.iter().map(|arg| as_path(arg)));
        self.environment.apply(&mut command);
        if let Some(name) = &self.identity.first_word {
            Environment::of(&job.toolchain).apply(&mut command);
            close_other_descriptors(command.arg0(as_path(name)));
        }
        let defaults = job.compiler.default_variables.iter().copied();
        command.envs(defaults.filter(|(name, _)| std::env::var_os(name).is_none()));
        let recording = tracer()?.run(command);
        // The bare compiler may have to run after all.
        HeldInput::if_held().map_or(Ok(()), HeldInput::rewind)?;
        Ok((recording?, false))
    }
}

fn fork<'a>(job: &'a Job, address: &'a [u8]) -> Fork<'a> {
    Fork {
        address,
        program: &job.toolchain.program,
        args: &job.args,
        variables: Environment::Own.assignments(),
        working_folder: &job.working_folder,
        sandbox: None,
    }
}

/// Records all that a command reads. What it writes, and when it runs, does not matter.
pub(crate) fn record_command(
    command: Command,
    working_folder: &[u8],
    hasher: &FileHasher,
    limits: Limits,
) -> Result<Recording, RecordError> {
    let files = Files::new(None, working_folder, hasher, limits);
    let tracer = Tracer {
        files,
        streams: Streams::new(Layout::default())?,
        limits,
        observer: None,
        steps: Steps::default(),
    };
    tracer.run(command).map_err(spare_sleeper)
}

/// Runs a command that is not cached. Also returns the files that it read or missed, other than
/// the system's and its own `output`.
pub fn inputs_of(
    command: Command,
    output: &[u8],
    hasher: &FileHasher,
) -> Result<(Run, Vec<Observation>), RecordError> {
    let (_until_tidied, here) = (defer()?, std::env::current_dir()?);
    let (here, output) = (as_bytes(&here), resolved(as_bytes(&here), output));
    let Recording { run, mut observations, .. } =
        record_command(command, here, hasher, Limits::NONE)?;
    observations.retain_mut(|seen| {
        let query = &mut seen.query;
        let path = query.path.clone();
        let is_system = SYSTEM_FOLDERS.iter().any(|folder| holds(folder.as_bytes(), &path));
        if let Some([b'/', relative @ ..]) = path.strip_prefix(here) {
            query.path = FilePath::new(relative);
        }
        query.access == AccessKind::Content
            && !(is_system || is_library(&path) || resolved(here, &path) == output)
    });
    Ok((run, observations))
}
