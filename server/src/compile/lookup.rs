//! Replays the stored traces against the client's files, waiting for an equal compile if one runs.

use super::dialogue::Dialogue;
use super::request::Request;
use crate::cache::Traces;
use crate::daemon::Daemon;
use crate::flight::{Flight, Seat};
use prost::Message;
use shadercache_proto::{Run, StoredResult};
use shadercache_store::Entry;
use std::sync::Arc;
use tonic::Status;

/// Requests with one key may need different headers. They do not queue up behind each other for
/// longer than this.
const MAX_WAITS: usize = 4;

pub enum Found {
    Hit(Box<Hit>),
    /// With the flight that equal requests wait for, unless this one has given up on waiting.
    Nothing(Option<Flight>),
}

pub struct Hit {
    pub entry: Entry,
    /// With the caller's own paths.
    pub run: Run,
}

pub async fn find_or_lead(
    daemon: &Daemon,
    request: &Request,
    dialogue: &Dialogue,
) -> Result<Found, Status> {
    let mut waits = 0;
    loop {
        let traces = daemon.cache.traces(&request.key);
        if let Some(hit) = find(daemon, request, &traces, dialogue).await? {
            return Ok(Found::Hit(Box::new(hit)));
        }
        match daemon.flights.join(request.key) {
            // Another compile may have landed during the lookup.
            Seat::Leader(_) if has_news(&traces, &daemon.cache.traces(&request.key)) => {}
            Seat::Leader(flight) => return Ok(Found::Nothing(Some(flight))),
            Seat::Follower(landing) => {
                waits += 1;
                let landed = tokio::time::timeout(request.limits.compile_time(), landing.wait());
                if waits > MAX_WAITS || landed.await.is_err() {
                    return Ok(Found::Nothing(None));
                }
            }
        }
    }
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
fn has_news(before: &Traces, now: &Traces) -> bool {
    let is_known =
        |new: &Entry| before.iter().any(|(_, old)| (old.id, old.created) == (new.id, new.created));
    !Arc::ptr_eq(before, now) && !now.iter().all(|(_, entry)| is_known(entry))
}
