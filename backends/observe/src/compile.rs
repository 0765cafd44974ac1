//! Runs the user's own compiler in this process's surroundings, and reports what it read.

use crate::intercept::{Fork, Stopped};
use crate::interruption::Deferral;
use crate::tracer::{LOADER_CACHE, Traced, Tracer};
use crate::{Environment, Identity, Looker, as_bytes, as_path};
use shadercache_command::{Job, NotStored, is_library};
use shadercache_proto::{Kind, Lease, Limits, Look, Observation, Report, Run};
use std::process::Command;
use std::time::Instant;

/// The outputs are in their places afterwards. Standard output and error are not printed yet.
pub fn trace(
    job: &Job,
    identity: &Identity,
    lease: &Lease,
    looker: &Looker,
    limits: Limits,
) -> Result<(Run, Report), Stopped> {
    let (_until_tidied, started) = (Deferral::begin(), Instant::now());
    let tracer = || Tracer::new(Some((job, identity)), &job.working_folder, looker, limits);
    let forked = match (!lease.parked.is_empty()).then(|| tracer()?.run_fork(fork(job, lease))) {
        Some(Ok(traced)) => Some(traced).filter(stands),
        Some(Err(Stopped::System(_))) | None => None,
        Some(Err(stopped)) => return Err(stopped),
    };
    let (forked, traced) = match forked {
        Some(traced) => (true, traced),
        None => {
            let mut command = Command::new(as_path(&job.toolchain.program));
            command.args(job.args.iter().map(|arg| as_path(arg)));
            (false, tracer()?.run(command)?)
        }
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

/// A fork lacks this process's descriptors, and may be in a sandbox that the daemon has inherited.
/// So a new process has the last word on a failure, unless it would find a pipe drained.
fn stands(traced: &Traced) -> bool {
    let is_odd = |seen: &Observation| seen.state.as_ref().is_some_and(|s| s.kind() == Kind::Other);
    !matches!(traced.problem, Some(NotStored::OddInput | NotStored::Untraceable))
        && (traced.run.status == 0 || traced.observations.iter().any(is_odd))
}

/// For a command that is not cached: what it read or missed, other than programs and libraries.
pub fn inputs_of(
    command: Command,
    looker: &Looker,
    limits: Limits,
) -> Result<(Run, Vec<Observation>), Stopped> {
    let (_until_tidied, here) = (Deferral::begin(), std::env::current_dir()?);
    let Traced { run, observations, .. } =
        Tracer::new(None, as_bytes(&here), looker, limits)?.run(command)?;
    let questions = || observations.iter().filter_map(|seen| seen.question.as_ref());
    let is_program =
        |path: &[u8]| questions().any(|q| q.look() == Look::Executable && q.path == path);
    let is_input = |seen: &&Observation| {
        seen.question.as_ref().is_some_and(|question| {
            let path = &question.path;
            question.look() == Look::Content
                && !(is_library(path) || path == LOADER_CACHE || is_program(path))
        })
    };
    Ok((run, observations.iter().filter(is_input).cloned().collect()))
}
