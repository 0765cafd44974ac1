//! Runs the user's own compiler in this process's surroundings, and reports what it read.

use crate::intercept::{Fork, Stopped};
use crate::interruption::{self, Deferral};
use crate::tracer::{Traced, Tracer};
use crate::{Environment, Identity, Looker, as_bytes, as_path};
use shadercache_command::{Job, NotStored, holds, is_library, resolved};
use shadercache_proto::{Lease, Limits, Look, Observation, Report, Run};
use std::process::Command;
use std::time::Instant;

const SYSTEM_FOLDERS: [&str; 7] =
    ["/bin", "/etc", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/share/locale"];

/// The outputs are in their places afterwards. Standard output and error are not printed yet.
pub fn trace(
    job: &Job,
    identity: &Identity,
    lease: &Lease,
    looker: &Looker,
    limits: Limits,
) -> Result<(Run, Report), Stopped> {
    let (_until_tidied, started) = (defer()?, Instant::now());
    let tracer = || Tracer::new(Some((job, identity)), &job.working_folder, looker, limits);
    let (forked, traced) =
        match (!lease.parked.is_empty()).then(|| tracer()?.run_fork(fork(job, lease))) {
            Some(Err(Stopped::System(_))) | None => {
                let mut command = Command::new(as_path(&job.toolchain.program));
                command.args(job.args.iter().map(|arg| as_path(arg)));
                (false, tracer()?.run(command)?)
            }
            Some(traced) => (true, traced?),
        };
    let changed = || (!identity.still_holds(looker)).then_some(NotStored::Changed);
    let (succeeded, problem) = (traced.run.status == 0, traced.problem.or_else(changed));
    let report = Report {
        run: (succeeded && problem.is_none()).then(|| traced.run.clone()),
        observations: traced.observations,
        mentions_paths: traced.mentions_paths,
        compile_micros: started.elapsed().as_micros() as u64,
        not_stored: problem.filter(|_| succeeded).map(|why| why.to_string()).unwrap_or_default(),
        forked,
    };
    Ok((traced.run, report))
}

fn fork<'a>(job: &'a Job, lease: &'a Lease) -> Fork<'a> {
    Fork {
        address: &lease.parked,
        program: &job.toolchain.program,
        args: &job.args,
        variables: Environment::Own.assignments(),
        working_folder: &job.working_folder,
    }
}

/// Runs a command that is not cached. Also returns the files that it read or missed, other than
/// the system's and its own `output`.
pub fn inputs_of(
    command: Command,
    output: &[u8],
    looker: &Looker,
) -> Result<(Run, Vec<Observation>), Stopped> {
    let (_until_tidied, here) = (defer()?, std::env::current_dir()?);
    let (here, output) = (as_bytes(&here), resolved(as_bytes(&here), output));
    let Traced { run, mut observations, .. } =
        Tracer::new(None, here, looker, Limits::NONE)?.run(command)?;
    observations.retain_mut(|seen| {
        let Some(question) = &mut seen.question else { return false };
        let path = question.path.clone();
        let is_system = SYSTEM_FOLDERS.iter().any(|folder| holds(folder.as_bytes(), &path));
        if let Some([b'/', relative @ ..]) = path.strip_prefix(here) {
            question.path = path.slice_ref(relative);
        }
        question.look() == Look::Content
            && !(is_system || is_library(&path) || resolved(here, &path) == output)
    });
    Ok((run, observations))
}

/// A batch would otherwise never be without a deferral.
fn defer() -> Result<Deferral, Stopped> {
    if interruption::is_pending() { Err(Stopped::Interrupted) } else { Ok(Deferral::begin()) }
}
