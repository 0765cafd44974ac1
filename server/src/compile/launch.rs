//! A miss of the user's own compiler: it runs resident here, or else the client runs it, as a
//! fork of a parked process or cold.

use super::Compiled;
use super::client_files::ClientFiles;
use super::dialogue::Dialogue;
use super::farm::sandboxed;
use super::request::Request;
use crate::daemon::Daemon;
use shadercache_command::Job;
use shadercache_command::reach::Tidy;
use shadercache_proto::{Lease, Report, Run, Written};
use shadercache_run::{Parked, Ran, RunError, Task};
use std::sync::Arc;
use std::time::Instant;
use tonic::Status;

pub async fn compile(
    daemon: &Arc<Daemon>,
    request: &Arc<Request>,
    dialogue: &Dialogue,
) -> Result<Compiled, Status> {
    if !request.caller.is_local {
        return sandboxed::compile(daemon, request, dialogue).await;
    }
    if !request.preferences.cold && request.job.compiler.resident.is_some() {
        let (request, dialogue) = (request.clone(), dialogue.clone());
        match daemon.on_a_core(move |daemon| run_resident(daemon, &request, &dialogue)).await? {
            Ok(report) => {
                daemon.statistics.compiled(true);
                return Ok(Compiled { report, is_delivered: false });
            }
            Err(RunError::Limit(limit)) => {
                daemon.statistics.compiled(true);
                return Err(Status::resource_exhausted(limit.to_string()));
            }
            Err(error) => tracing::debug!(%error, "leasing the compile to the client"),
        }
    }
    let parked = park(daemon, request).await?;
    let address = parked.as_ref().map(|parked| parked.address.clone()).unwrap_or_default();
    lease(daemon, request, dialogue, Lease { parked: address.into() }).await
}

pub async fn lease(
    daemon: &Daemon,
    request: &Request,
    dialogue: &Dialogue,
    lease: Lease,
) -> Result<Compiled, Status> {
    // The daemon has only the client's word for what a leased compile gave.
    request.caller.require_local()?;
    daemon.statistics.compiled(false);
    let report = dialogue.lease(lease).await?;
    if report.forked {
        daemon.statistics.ran_warm();
    }
    Ok(Compiled { report, is_delivered: true })
}

async fn park(daemon: &Arc<Daemon>, request: &Arc<Request>) -> Result<Option<Arc<Parked>>, Status> {
    if request.preferences.cold || request.job.compiler.parking.is_none() {
        return Ok(None);
    }
    let request = request.clone();
    let parked = daemon.blocking(move |daemon| {
        let Job { compiler, toolchain, .. } = &request.job;
        daemon.runner.park(&daemon.runner.tool_of_client(compiler, toolchain)?)
    });
    Ok(parked.await?.inspect_err(|error| tracing::debug!(%error, "leasing a cold run")).ok())
}

fn run_resident(
    daemon: &Daemon,
    request: &Request,
    dialogue: &Dialogue,
) -> Result<Report, RunError> {
    let job = &request.job;
    let tool = daemon.runner.tool_of_client(job.compiler, &job.toolchain)?;
    let task = Task {
        tool: &tool,
        args: &job.args,
        class: &job.invocation.resident_class,
        limits: request.limits,
    };
    let (mut files, started) = (ClientFiles::new(request, dialogue), Instant::now());
    let ran = daemon.runner.run_resident(task, &mut files)?;
    Ok(files.into_report(by_output(job, ran)?, started.elapsed()))
}

/// The client writes nothing but the outputs of its command line.
pub fn by_output(job: &Job, ran: Ran) -> Result<Run, RunError> {
    let tidy = |path: &[u8]| Tidy::new(&job.working_folder, path);
    let files = ran.files.into_iter().map(|(path, content)| {
        let output =
            job.invocation.outputs.iter().position(|output| tidy(&output.path) == tidy(&path));
        let output = output.ok_or_else(|| RunError::NotResident(format!("it wrote {path}")))?;
        Ok(Written { output: output as u32, content, ..Written::default() })
    });
    let files = files.collect::<Result<_, RunError>>()?;
    Ok(Run { status: ran.status, stdout: ran.stdout, stderr: ran.stderr, files })
}
