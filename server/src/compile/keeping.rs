//! Stores a compile, and notes why it was a miss.

use super::explanation;
use super::request::Request;
use crate::daemon::Daemon;
use prost::Message;
use shadercache_key::Digest;
use shadercache_proto::Report;
use shadercache_store::{NewEntry, Shelf};
use std::sync::Arc;
use tonic::Status;

/// Returns the id of the new entry.
pub async fn keep_miss(
    daemon: &Arc<Daemon>,
    request: &Arc<Request>,
    report: Report,
) -> Result<Option<Digest>, Status> {
    let (request, bytes) = (request.clone(), report.encoded_len());
    let keep = move |daemon: &Daemon| {
        let traces = daemon.cache.traces(&request.key);
        let causes = explanation::causes(&request, &traces, &report.observations);
        let stored = store(daemon, &request, &report);
        explanation::note(daemon, &request, causes, stored.clone().err().unwrap_or_default());
        stored.ok()
    };
    daemon.storing(bytes, keep).await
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
