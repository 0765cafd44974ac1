//! A request in occ's command line: the daemon picks the tools, and a pipeline builds it.

use super::Compiled;
use super::client_files::ClientFiles;
use super::dialogue::Dialogue;
use super::request::Request;
use crate::caller::Caller;
use crate::daemon::Daemon;
use crate::toolbox::Kit;
use crate::workshop::{Reuse, Workbench};
use bstr::{BString, ByteSlice};
use parking_lot::Mutex;
use shadercache_command::{CLOCK_MACROS, Invocation, NotStored, Word, occ};
use shadercache_proto::Build;
use std::sync::Arc;
use std::time::Instant;
use tonic::Status;

pub struct Plan {
    pub request: occ::Request,
    pub kit: Kit,
}

impl Plan {
    /// A missing tool is `NOT_FOUND`.
    pub async fn new(
        daemon: &Arc<Daemon>,
        caller: &Caller,
        args: &[BString],
        search: Build,
    ) -> Result<Self, Status> {
        let search = daemon.tool_search(caller, search)?;
        let request = occ::Request::from_args(args);
        let request = request.map_err(|error| Status::invalid_argument(error.to_string()))?;
        let tools = shadercache_pipeline::tools(&request);
        let kit =
            daemon.blocking(move |daemon| daemon.toolbox.kit(&daemon.runner, &tools, &search));
        Ok(Self { kit: kit.await?.map_err(Status::not_found)?, request })
    }

    /// An option that reads the clock is no reason to refuse a build. It gets a key under which
    /// nothing is ever stored.
    pub fn invocation(&self) -> Invocation {
        let mut invocation = self.request.invocation();
        for word in &mut invocation.words {
            if matches!(word, Word::Text(text) if reads_clock(text)) {
                *word = Word::Text("the clock".into());
            }
        }
        invocation
    }
}

fn reads_clock(option: &[u8]) -> bool {
    CLOCK_MACROS.iter().any(|name| option.contains_str(name))
}

pub async fn compile(
    daemon: &Arc<Daemon>,
    request: &Arc<Request>,
    plan: &Arc<Plan>,
    dialogue: &Dialogue,
) -> Result<Compiled, Status> {
    let reuse = if request.preferences.cold { Reuse::Stages } else { Reuse::StagesAndProcesses };
    run(daemon, request, plan, dialogue, reuse).await
}

/// For a recheck, which must owe nothing to earlier runs.
pub async fn compile_afresh(
    daemon: &Arc<Daemon>,
    request: &Arc<Request>,
    plan: &Arc<Plan>,
    dialogue: &Dialogue,
) -> Result<Compiled, Status> {
    run(daemon, request, plan, dialogue, Reuse::Nothing).await
}

async fn run(
    daemon: &Arc<Daemon>,
    request: &Arc<Request>,
    plan: &Arc<Plan>,
    dialogue: &Dialogue,
    reuse: Reuse,
) -> Result<Compiled, Status> {
    let (request, plan, dialogue) = (request.clone(), plan.clone(), dialogue.clone());
    let build = move |daemon: &Daemon| {
        let (mut files, started) = (ClientFiles::new(&request, &dialogue), Instant::now());
        let workbench = Workbench {
            daemon,
            caller: &request.caller,
            kit: &plan.kit,
            limits: request.limits,
            reuse,
            user_files: Mutex::new(&mut files),
            was_resident: false.into(),
        };
        let run = shadercache_pipeline::build(&plan.request, &workbench);
        daemon.statistics.compiled(workbench.was_resident.into_inner());
        if run.status != 0 && daemon.toolbox.has_changed(&plan.kit) {
            // The key names the old tool, so the request has to be made anew.
            return Err(Status::aborted("a tool was replaced while it ran"));
        }
        let mut report = files.into_report(run, started.elapsed());
        if request.job.args.iter().any(|arg| reads_clock(arg)) {
            report.not_stored = NotStored::Clock.to_string();
        }
        Ok(report)
    };
    Ok(Compiled { report: daemon.on_a_core(build).await??, is_delivered: false })
}
