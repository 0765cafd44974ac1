//! A network peer's miss. It runs here, on a toolchain that the operator listed, or not at all:
//! the daemon has only a peer's word for what a leased compile gave.

use crate::caller::Caller;
use crate::compile::Compiled;
use crate::compile::client_files::ClientFiles;
use crate::compile::dialogue::Dialogue;
use crate::compile::launch::by_output;
use crate::compile::request::Request;
use crate::daemon::Daemon;
use shadercache_command::Compiler;
use shadercache_proto::{Report, Toolchain};
use shadercache_run::{RunError, Task, Tool};
use std::sync::Arc;
use std::time::Instant;
use tonic::Status;

/// What a request is keyed by. Of a peer's description only the digest and variables count.
pub fn toolchain_for(
    daemon: &Daemon,
    caller: &Caller,
    compiler: &Compiler,
    described: Toolchain,
) -> Result<Toolchain, Status> {
    match caller.is_local {
        true => Ok(described),
        false => Ok(listed(daemon, compiler, &described)?.identity.toolchain),
    }
}

pub async fn compile(
    daemon: &Arc<Daemon>,
    request: &Arc<Request>,
    dialogue: &Dialogue,
) -> Result<Compiled, Status> {
    let tool = listed(daemon, request.job.compiler, &request.job.toolchain)?;
    let (request, dialogue) = (request.clone(), dialogue.clone());
    match daemon.on_a_core(move |daemon| run(daemon, &tool, &request, &dialogue)).await? {
        Ok(report) => Ok(Compiled { report, is_delivered: false }),
        Err(RunError::Limit(limit)) => Err(Status::resource_exhausted(limit.to_string())),
        Err(error) => Err(Status::aborted(format!("the farm's sandbox cannot run this: {error}"))),
    }
}

fn listed(daemon: &Daemon, compiler: &Compiler, described: &Toolchain) -> Result<Tool, Status> {
    let replica = daemon.farm.replica().ok_or_else(|| Status::unavailable("stopping"))?;
    replica.toolchains.matching(compiler, described).map_err(Status::failed_precondition)
}

fn run(
    daemon: &Daemon,
    tool: &Tool,
    request: &Request,
    dialogue: &Dialogue,
) -> Result<Report, RunError> {
    let job = &request.job;
    let class = request.caller.resident_class(&job.invocation.resident_class);
    let task = Task { tool, args: &job.args, class: &class, limits: request.limits };
    // The self-check is no part of the compile's time, and its verdict is asked for again.
    drop(daemon.runner.check_residency(tool));
    let (mut files, started) = (ClientFiles::new(request, dialogue), Instant::now());
    let ran = daemon.runner.run_in_place_of_caller(task, &job.working_folder, &mut files)?;
    daemon.statistics.compiled(ran.resident);
    Ok(files.into_report(by_output(job, ran)?, started.elapsed()))
}
