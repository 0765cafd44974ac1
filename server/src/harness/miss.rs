//! A keyed plan: look it up, wait for an equal one, run it, store the reply.

use super::Refusal;
use super::execute::Execution;
use super::plan::Plan;
use crate::cache::Cache;
use crate::caller::{Caller, Role};
use crate::daemon::Daemon;
use crate::farm::{Tier, Whence, pull};
use crate::toolbox::Kit;
use bytes::Bytes;
use prost::Message;
use shadercache_key::Digest;
use shadercache_proto::{HarnessReply, Limits, PhaseTimes, Preferences, Verdict};
use shadercache_store::{NewEntry, Shelf};
use std::sync::Arc;

pub struct Request {
    pub caller: Arc<Caller>,
    pub preferences: Arc<Preferences>,
    pub tier: Arc<dyn Tier>,
    pub limits: Limits,
    pub kit: Arc<Kit>,
    pub plan: Plan,
    pub key: Digest,
}

impl Request {
    /// Counts the hit.
    pub fn recall(&self, daemon: &Daemon, whence: Whence) -> Option<HarnessReply> {
        let Daemon { cache, statistics, .. } = daemon;
        let stored = stored(cache, &*self.tier, self.key, self.limits, whence);
        let reply = HarnessReply::decode(stored.or_else(|| cache.rejection(&self.key))?).ok()?;
        statistics.hit(total_micros(&reply));
        Some(HarnessReply { hit: true, ..reply })
    }

    /// Dropping this withdraws the request.
    pub async fn answer(self, daemon: Arc<Daemon>) -> Result<HarnessReply, Refusal> {
        let recall = || self.recall(&daemon, Whence::Local);
        let flight = match daemon.flights.recall_or_lead(self.key, recall).await {
            Ok(hit) => return Ok(hit),
            Err(flight) => flight,
        };
        if pull(&daemon, &*self.tier, self.key, self.limits.result_bytes).await
            && let Some(hit) = self.recall(&daemon, Whence::Tier)
        {
            return Ok(hit);
        }
        daemon.statistics.miss();
        self.tier.note_miss();
        self.caller.require(Role::Compile)?;
        let wanted = Arc::new(());
        let watcher = Arc::downgrade(&wanted);
        let compile = move |daemon: &Daemon| {
            let is_withdrawn = &|| watcher.strong_count() == 0 && !flight.is_awaited();
            let reply = Execution::new(daemon, &self, is_withdrawn).run()?;
            self.keep(daemon, &reply);
            Ok(reply)
        };
        daemon.on_a_core(compile).await?
    }

    /// A rejection stays out of the store, but a harness's shards need not each wait for it.
    fn keep(&self, daemon: &Daemon, reply: &HarnessReply) {
        let result = reply.encode_to_vec();
        if reply.verdict() != Verdict::Ok {
            daemon.statistics.not_stored("the compile failed");
            return daemon.cache.note_rejection(self.key, result.into());
        }
        let entry = daemon.cache.put(NewEntry {
            key: self.key,
            shelf: Shelf::Compiled,
            trace: &[],
            result: &result,
            producer: &self.caller.name,
            label: self.plan.steps.first().map_or("", |step| step.input),
            compile_micros: total_micros(reply),
        });
        match entry {
            Some(entry) => self.tier.publish(&entry),
            None => daemon.statistics.not_stored("the store cannot be written"),
        }
    }
}

/// What the local store has under a harness's key, if the caller's tier lets it be served.
pub fn stored(
    cache: &Cache,
    tier: &dyn Tier,
    key: Digest,
    limits: Limits,
    whence: Whence,
) -> Option<Bytes> {
    let traces = cache.traces(&key);
    traces.iter().filter(|(_, entry)| tier.admits(entry)).find_map(|(_, entry)| {
        cache.result(entry, limits.result_bytes).inspect(|_| tier.note_hit(entry, whence))
    })
}

fn total_micros(reply: &HarnessReply) -> u64 {
    let PhaseTimes { translate_micros, strip_micros, optimize_micros, validate_micros } =
        reply.times.unwrap_or_default();
    [translate_micros, strip_micros, optimize_micros, validate_micros]
        .into_iter()
        .fold(0, u64::saturating_add)
}
