//! Compiles a share of the hits again, and evicts those that differ.

use super::dialogue::Dialogue;
use super::lookup::Hit;
use super::request::Request;
use super::{build, explanation, keeping, launch};
use crate::daemon::Daemon;
use prost::Message;
use shadercache_proto::{Lease, Outcome, Report, Run, Trace, Written};
use std::sync::Arc;
use tonic::Status;

pub fn is_due(request: &Request) -> bool {
    let share = request.preferences.recheck;
    share > 0.0 && request.caller.is_local && fastrand::f64() < share
}

/// The caller gets what the compiler gives now.
pub async fn run(
    daemon: &Arc<Daemon>,
    request: &Arc<Request>,
    dialogue: &Dialogue,
    hit: Hit,
) -> Result<Outcome, Status> {
    daemon.statistics.hit(0);
    // In a new process, so that this checks the resident compilers too.
    let compiled = match &request.plan {
        Some(plan) => build::compile_afresh(daemon, request, plan, dialogue).await?,
        None => launch::lease(daemon, request, dialogue, Lease::default()).await?,
    };
    let report = &compiled.report;
    let run = report.run.clone().filter(|_| !compiled.is_delivered);
    let trace = Trace::decode(hit.entry.trace.clone()).unwrap_or_default();
    // A file that was saved since the lookup proves nothing.
    if !report.not_stored.is_empty()
        || !request.job.differences(&trace, &report.observations).is_empty()
    {
        return Ok(Outcome { run, hit: true, ..Outcome::default() });
    }
    let difference = difference(request, &hit.run, report);
    daemon.statistics.rechecked(difference.is_some());
    let notice = difference.map(|what| {
        let notice = format!(
            "recheck of {}: {what} differs from the cached result, which was evicted",
            request.job.label()
        );
        tracing::warn!(producer = hit.entry.producer, "{notice}");
        daemon.cache.store.remove(&hit.entry.key, Some(&hit.entry.id));
        // The next lookup would fetch the farm's copy again.
        if request.preferences.farm.is_some() {
            drop(keeping::store(daemon, request, report));
        }
        explanation::note(daemon, request, vec![notice.clone()], "it failed a recheck".into());
        notice
    });
    Ok(Outcome { run, hit: true, notice: notice.unwrap_or_default(), ..Outcome::default() })
}

/// Names the first thing that differs.
fn difference(request: &Request, cached: &Run, report: &Report) -> Option<String> {
    let Some(fresh) = report.run.as_ref().filter(|run| run.status == 0) else {
        return Some("the exit status".into());
    };
    let is_in_both = |file: &&Written| cached.files.contains(file) && fresh.files.contains(file);
    if let Some(file) = cached.files.iter().chain(&fresh.files).find(|file| !is_in_both(file)) {
        let output = request.job.invocation.outputs.get(file.output as usize);
        return Some(output.map_or("an output".into(), |output| output.path.to_string()));
    }
    let streams = [
        (cached.stdout != fresh.stdout, "standard output"),
        (cached.stderr != fresh.stderr, "standard error"),
    ];
    streams.into_iter().find(|(differs, _)| *differs).map(|(_, name)| name.into())
}
