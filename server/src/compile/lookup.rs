//! Replays the stored traces against the client's files.

use super::dialogue::Dialogue;
use super::request::Request;
use crate::cache::Traces;
use crate::daemon::Daemon;
use prost::Message;
use shadercache_proto::{Run, StoredResult};
use shadercache_store::Entry;
use std::sync::Arc;
use tonic::Status;

pub struct Hit {
    pub entry: Entry,
    /// With the caller's own paths.
    pub run: Run,
}

pub async fn find(
    daemon: &Daemon,
    request: &Request,
    traces: &Traces,
    dialogue: &Dialogue,
) -> Result<Option<Hit>, Status> {
    let mut replay = traces.replay(&request.job, &request.sources);
    if !replay.questions.is_empty() {
        let answers = dialogue.ask(std::mem::take(&mut replay.questions)).await?;
        replay.answer(answers);
    }
    Ok(replay.matches().filter(|(_, entry)| request.tier.admits(entry)).find_map(
        |(trace, entry)| {
            let result =
                StoredResult::decode(daemon.cache.result(entry, request.limits.result_bytes)?)
                    .ok()?;
            Some(Hit { entry: entry.clone(), run: request.job.render(trace, &result)? })
        },
    ))
}

/// Whether `now` has an entry that `before` lacks.
pub fn has_news(before: &Traces, now: &Traces) -> bool {
    let is_known =
        |new: &Entry| before.iter().any(|(_, old)| (old.id, old.created) == (new.id, new.created));
    !Arc::ptr_eq(before, now) && !now.iter().all(|(_, entry)| is_known(entry))
}
