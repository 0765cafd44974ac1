//! Stores a compile, and notes why it was a miss.

use super::explanation;
use super::request::Request;
use crate::daemon::Daemon;
use prost::Message;
use shadercache_key::Digest;
use shadercache_proto::Report;
use shadercache_store::{NewEntry, Shelf};

/// Returns the id of the new entry.
pub fn keep_miss(daemon: &Daemon, request: &Request, report: &Report) -> Option<Digest> {
    let causes =
        explanation::causes(request, &daemon.cache.traces(&request.key), &report.observations);
    let stored = store(daemon, request, report);
    explanation::note(daemon, request, causes, stored.clone().err().unwrap_or_default());
    stored.ok()
}

/// The error says why it is not stored.
pub fn store(daemon: &Daemon, request: &Request, report: &Report) -> Result<Digest, String> {
    let recorded = match &report.run {
        _ if !report.not_stored.is_empty() => Err(report.not_stored.clone()),
        Some(run) if run.status == 0 => {
            request.job.record(&request.sources, run, report).map_err(|why| why.to_string())
        }
        _ => Err("the compile failed".into()),
    };
    let stored = recorded.and_then(|(trace, result)| {
        let entry = daemon.cache.put(NewEntry {
            key: request.key,
            shelf: Shelf::Compiled,
            trace: &trace.encode_to_vec(),
            result: &result.encode_to_vec(),
            producer: &request.caller.name,
            label: &request.job.label().to_string(),
            compile_micros: report.compile_micros,
        });
        entry.ok_or_else(|| "the store cannot be written".into())
    });
    match &stored {
        Ok(entry) => request.tier.publish(entry),
        Err(reason) => daemon.statistics.not_stored(reason),
    }
    stored.map(|entry| entry.id)
}
