//! Looks for a result behind the local store, and keeps what it finds.

use super::gate::Gate;
use super::public::Public;
use crate::compile::dialogue::Dialogue;
use crate::compile::lookup::Hit;
use crate::compile::request::Request;
use crate::daemon::Daemon;
use crate::farm::keep;
use bstr::ByteSlice;
use prost::Message;
use shadercache_command::TraceSet;
use shadercache_key::Digest;
use shadercache_proto::{Kind, Parcel, State, StoredResult, Trace};
use std::collections::HashSet;
use std::sync::Arc;
use tonic::Status;

const MAX_LOOKUPS: usize = 4;
/// A compile in which more differs is another shader, not an edit.
const MAX_BLAMED_FILES: usize = 8;

pub async fn find(
    daemon: &Arc<Daemon>,
    request: &Request,
    dialogue: &Dialogue,
) -> Result<Option<Hit>, Status> {
    let (mut known, mut changes) = (Vec::new(), Vec::new());
    for _ in 0..MAX_LOOKUPS {
        let Some(found) = request.tier.candidates(request.key, &known).await else { break };
        let entries = found.parcels.iter().filter_map(|parcel| parcel.entry.as_ref());
        known.extend(entries.map(|entry| Digest::of(&entry.trace)));
        match try_parcels(daemon, request, dialogue, found.parcels).await? {
            Ok(hit) => return Ok(Some(hit)),
            Err(changed) if changes.is_empty() => changes = changed,
            Err(_) => {}
        }
        if !found.more {
            break;
        }
    }
    request.tier.note_changes(changes);
    Ok(None)
}

/// The hit among the parcels, or else the files that differ from the nearest one's.
pub async fn try_parcels(
    daemon: &Arc<Daemon>,
    request: &Request,
    dialogue: &Dialogue,
    parcels: Vec<Parcel>,
) -> Result<Result<Hit, Vec<String>>, Status> {
    let decoded =
        |parcel: Parcel| Some((Trace::decode(parcel.entry.as_ref()?.trace.clone()).ok()?, parcel));
    let traces: TraceSet<Parcel> = parcels.into_iter().filter_map(decoded).collect();
    let mut replay = traces.replay(&request.job, &request.sources);
    let mut answers = Vec::new();
    if !replay.questions.is_empty() {
        answers = gate(request, dialogue).ask(std::mem::take(&mut replay.questions)).await?;
        replay.answer(answers.clone());
    }
    let matches: Vec<_> = replay.matches().collect();
    for (trace, parcel) in matches {
        if let Some(hit) = take(daemon, request, trace, parcel).await {
            return Ok(Ok(hit));
        }
    }
    Ok(Err(changed_files(&traces, answers.iter().chain(&request.sources))))
}

pub fn gate<'a>(request: &Request, dialogue: &'a Dialogue) -> Gate<'a> {
    let job = &request.job;
    let mut gate = Gate::new(dialogue, &job.invocation, &job.working_folder, request.limits);
    gate.public = Public::with_compiler_of(job);
    gate
}

async fn take(
    daemon: &Arc<Daemon>,
    request: &Request,
    trace: &Trace,
    parcel: &Parcel,
) -> Option<Hit> {
    let Request { tier, key, limits, job, .. } = request;
    let result = tier.result(*key, parcel, limits.result_bytes).await?;
    let run = job.render(trace, &StoredResult::decode(result.clone()).ok()?)?;
    let entry = keep(daemon, *key, parcel.entry.as_ref()?, result, tier.origin()).await?;
    Some(Hit { entry, run })
}

fn changed_files<'a>(
    traces: &TraceSet<Parcel>,
    present: impl Iterator<Item = &'a State>,
) -> Vec<String> {
    let present: HashSet<_> = present.map(|state| &state.digest).collect();
    let changed_in = |(trace, _): (&Trace, _)| -> Vec<String> {
        let files = trace.steps.iter().filter(|step| step.kind() == Kind::File);
        let changed =
            files.filter(|step| !step.digest.is_empty() && !present.contains(&step.digest));
        let names = changed
            .map(|step| step.name.trim_start_with(|c| c == '/' && step.anchor > 0).to_str_lossy());
        names.map(String::from).collect()
    };
    let nearest = traces.iter().map(changed_in).min_by_key(Vec::len);
    nearest.filter(|files| files.len() <= MAX_BLAMED_FILES).unwrap_or_default()
}
