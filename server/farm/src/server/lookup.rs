//! A replica's answer to a lookup or a fetch: from its own disk, and else from the tiers behind it.

use super::replica::Replica;
use crate::packing::pack;
use bytes::Bytes;
use futures_util::future::join_all;
use shadercache_engine::{Candidate, Context, request_id};
use shadercache_model::Digest;
use shadercache_proto::{Candidates, LookupRequest, Parcel, SharedEntry};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

/// Also the most that is sent along with a lookup, where it may turn out to be the wrong result.
pub const PIECE_BYTES: usize = 256 << 10;
const CANDIDATE_BYTES: usize = 2 << 20;

/// There is a context for each namespace that the caller reads.
pub async fn look_up(
    replica: &Arc<Replica>,
    contexts: &[Context],
    plain_key: Digest,
    request: &LookupRequest,
) -> Candidates {
    let lookups = contexts.iter().map(|context| look_in(replica, context, plain_key, request));
    let mut all = Candidates::default();
    for found in join_all(lookups).await {
        all.parcels.extend(found.parcels);
        all.more |= found.more;
    }
    fit(all)
}

pub async fn fetch(
    replica: &Replica,
    contexts: &[Context],
    plain_key: Digest,
    id: Digest,
) -> Option<Bytes> {
    let (engine, limit) = (replica.engine(), replica.limits.result_bytes);
    for context in contexts {
        if let Some(own) = replica.own_entry(context, context.caller.scoped(plain_key), id).await
            && let Some(result) = engine.local().fetch(&own, limit).await
        {
            replica.renew(&own.entry);
            return Some(result);
        }
    }
    for context in contexts {
        for tier in replica.tiers_behind(&context.caller, plain_key) {
            let found =
                engine.entries(context, &*tier, context.caller.scoped(plain_key), &[]).await;
            if let Some(wanted) = found.iter().find(|it| it.entry.id == id)
                && let Some(result) = engine.pull(&*tier, wanted, limit).await
            {
                replica.renew(&wanted.entry);
                return Some(result);
            }
        }
    }
    None
}

/// The tiers behind are asked only if the replica has nothing, or the caller could use none of it.
async fn look_in(
    replica: &Arc<Replica>,
    context: &Context,
    plain_key: Digest,
    request: &LookupRequest,
) -> Candidates {
    let key = context.caller.scoped(plain_key);
    let mut known: Vec<_> = request.known.iter().filter_map(|id| Digest::from_slice(id)).collect();
    let mut found = replica.own_entries(context, key, &known).await;
    let mut first_result = None;
    if let Some(first) = found.first() {
        replica.renew(&first.entry);
        first_result = replica.engine().local().fetch(first, PIECE_BYTES as u64).await;
    }
    let behind = replica.tiers_behind(&context.caller, plain_key);
    let (has_own, is_first_try) = (!found.is_empty(), request.known.is_empty());
    let mut more = !behind.is_empty();
    if more && !(has_own && is_first_try) {
        known.extend(found.iter().map(|own| own.entry.id));
        let (answer, answered) = oneshot::channel();
        let (replica, context) = (replica.clone(), context.clone());
        // It goes on when the caller has left, so that the next one finds the result here.
        let reading = tokio::spawn(request_id::scope(request_id::current(), async move {
            let (engine, mut tiers) = (replica.engine(), behind.iter());
            let (mut shared, mut first) = (Vec::new(), None);
            while (shared.is_empty() || !is_first_try)
                && let Some(tier) = tiers.next()
            {
                let entries = engine.entries(&context, &**tier, key, &known).await;
                known.extend(entries.iter().map(|it| it.entry.id));
                first = first.or(entries.first().map(|candidate| (tier, candidate.clone())));
                shared.extend(entries);
            }
            drop(answer.send((shared, tiers.len() > 0)));
            let (tier, first) = first.filter(|_| !has_own)?;
            let result = engine.pull(&**tier, &first, replica.limits.result_bytes).await?;
            replica.renew(&first.entry);
            Some(result)
        }));
        // A slow tier must not make the workstation give up on the whole farm.
        let wait = Duration::from_millis(request.patience_millis.into()).mul_f64(0.7);
        let deadline = Instant::now() + wait;
        let answered = timeout_at(deadline, answered).await.ok().and_then(Result::ok);
        let shared;
        (shared, more) = answered.unwrap_or_default();
        if !has_own && !shared.is_empty() {
            first_result = timeout_at(deadline, reading).await.ok().and_then(Result::ok).flatten();
        }
        found.extend(shared);
    }
    let sent =
        |it: &Candidate| Parcel { entry: Some(SharedEntry::from(&it.entry)), packed: Bytes::new() };
    let mut parcels: Vec<_> = found.iter().map(sent).collect();
    let first_result = first_result.filter(|result| result.len() <= PIECE_BYTES);
    if let Some((first, result)) = parcels.first_mut().zip(first_result) {
        first.packed = pack(&result).unwrap_or_default();
    }
    Candidates { parcels, more, ..Candidates::default() }
}

/// Leaves what would make the answer slow for the next lookup.
fn fit(mut candidates: Candidates) -> Candidates {
    let mut bytes = 0;
    let last = candidates.parcels.iter().position(|parcel| {
        bytes += prost::Message::encoded_len(parcel);
        bytes > CANDIDATE_BYTES
    });
    if let Some(last) = last {
        candidates.parcels.truncate(last + 1);
        candidates.more = true;
    }
    candidates
}
