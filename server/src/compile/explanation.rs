//! Notes what is known of a miss while it is known.

use super::request::Request;
use crate::cache::Traces;
use crate::daemon::Daemon;
use bytes::Bytes;
use shadercache_command::explain::absolute;
use shadercache_proto::{Miss, Observation};
use std::cmp::Reverse;

/// `traces` are those that did not hold, and `observations` what the compiler found instead.
pub fn causes(request: &Request, traces: &Traces, observations: &[Observation]) -> Vec<String> {
    let mut stored: Vec<_> = traces.iter().collect();
    stored.sort_by_key(|(_, entry)| Reverse(entry.created));
    let traces: Vec<_> = stored.into_iter().map(|(trace, _)| trace).collect();
    request.job.causes(&traces, observations)
}

pub fn note(daemon: &Daemon, request: &Request, causes: Vec<String>, not_stored: String) {
    if request.caller.is_local {
        let first_digest = Bytes::from_owner(request.key);
        let mut described = request.job.describe(&request.sources);
        if request.plan.is_some() {
            let here = |path: &Bytes| absolute(&request.job.working_folder, path);
            described.outputs = request.begin.outputs.iter().map(here).collect();
        }
        let miss = Miss { first_digest, causes, not_stored, ..described };
        daemon.journal.note(miss, daemon.cache.store.max_size());
    }
}
