//! Runs the user's own compiler in this process's surroundings, and reports what it read.

use crate::intercept::{Fork, Stopped};
use crate::tracer::{Traced, Tracer};
use crate::{Environment, FileHasher, Identity};
use shadercache_key::Job;
use shadercache_model::{NotStored, holds, is_library, resolved};
use shadercache_platform::interruption::{self, Deferral};
use shadercache_platform::{as_bytes, as_path};

use shadercache_engine::Recorder;
use shadercache_model::FilePath;
use shadercache_model::{AccessKind, Limits, Observation, Report, Run};
use std::process::Command;
use std::time::Instant;

const SYSTEM_FOLDERS: [&str; 7] =
    ["/bin", "/etc", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/share/locale"];

/// Stops the compiler at each system call that names a path.
pub struct SeccompRecorder<'a> {
    pub identity: &'a Identity,
    pub hasher: &'a FileHasher,
}

impl Recorder for SeccompRecorder<'_> {
    fn record(
        &self,
        job: &Job,
        fork_server: Option<&[u8]>,
        limits: Limits,
    ) -> Result<(Run, Report), Stopped> {
        let Self { identity, hasher } = *self;
        let (_until_tidied, started) = (defer()?, Instant::now());
        let tracer = || Tracer::new(Some((job, identity)), &job.working_folder, hasher, limits);
        let (forked, traced) =
            match fork_server.map(|address| tracer()?.run_fork(fork(job, address))) {
                Some(Err(Stopped::System(_))) | None => {
                    let mut command = Command::new(as_path(&job.toolchain.program));
                    command.args(job.args.iter().map(|arg| as_path(arg)));
                    (false, tracer()?.run(command)?)
                }
                Some(traced) => (true, traced?),
            };
        let changed = || (!identity.still_holds(hasher)).then_some(NotStored::Changed);
        let (succeeded, problem) = (traced.run.status == 0, traced.problem.or_else(changed));
        let report = Report {
            run: (succeeded && problem.is_none()).then(|| traced.run.clone()),
            observations: traced.observations,
            mentions_paths: traced.mentions_paths,
            compile_micros: started.elapsed().as_micros() as u64,
            not_stored: problem.filter(|_| succeeded),
            warm: forked,
        };
        Ok((traced.run, report))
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

/// Runs a command that is not cached. Also returns the files that it read or missed, other than
/// the system's and its own `output`.
pub fn inputs_of(
    command: Command,
    output: &[u8],
    hasher: &FileHasher,
) -> Result<(Run, Vec<Observation>), Stopped> {
    let (_until_tidied, here) = (defer()?, std::env::current_dir()?);
    let (here, output) = (as_bytes(&here), resolved(as_bytes(&here), output));
    let Traced { run, mut observations, .. } =
        Tracer::new(None, here, hasher, Limits::NONE)?.run(command)?;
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

/// A batch would otherwise never be without a deferral.
fn defer() -> Result<Deferral, Stopped> {
    if interruption::is_pending() { Err(Stopped::Interrupted) } else { Ok(Deferral::begin()) }
}
