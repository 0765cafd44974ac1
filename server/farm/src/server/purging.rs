//! A replica's part in a purge: making the rule, and counting what it would void.

use super::activity::Count;
use super::replica::Replica;
use super::tokens::Tokens;
use crate::purges::{Purges, now_micros, token_name};
use shadercache_engine::{Caller, blocking, scoped};
use shadercache_model::{Digest, Entry, EntryKind, RequestError, printable};
use shadercache_proto::purge_rule::Target;
use shadercache_proto::{PurgeCount, PurgeQuestion, PurgeRule, micros};
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

/// Nothing lists a producer's entries, so the whole store is gone through, for at most this long.
const COUNTING_TIME: Duration = Duration::from_secs(20);

/// A purge that has been checked.
struct Purge {
    rule: PurgeRule,
    victim: Victim,
}

enum Victim {
    Key(Digest),
    Producer(String),
}

impl Purge {
    fn new(caller: &Caller, mut rule: PurgeRule) -> Result<Self, RequestError> {
        let victim = match &rule.target {
            Some(Target::Key(key)) => Digest::from_slice(key).map(Victim::Key),
            Some(Target::Producer(name)) if !name.is_empty() && *name == printable(name) => {
                Some(Victim::Producer(name.clone()))
            }
            _ => None,
        };
        let invalid = |why: &str| RequestError::Invalid(why.into());
        let victim = victim.ok_or_else(|| invalid("a purge needs a key or a producer"))?;
        let now = now_micros();
        if rule.until_micros == 0 || rule.until_micros > now {
            rule.until_micros = now;
        }
        if rule.since_micros > rule.until_micros {
            return Err(invalid("the purge would start after its end, or in the future"));
        }
        rule.namespace.clone_from(&caller.namespace);
        Ok(Self { rule, victim })
    }
}

pub async fn purge(
    replica: &Replica,
    caller: &Caller,
    asked: PurgeRule,
) -> Result<PurgeRule, RequestError> {
    let is_for_all_time = (asked.since_micros, asked.until_micros) == (0, 0);
    let Purge { rule, victim } = Purge::new(caller, asked)?;
    let (target, key, producer) = match &victim {
        Victim::Key(key) => ("key", Some(key.to_string()), None),
        Victim::Producer(name) => ("producer", None, Some(name)),
    };
    let time = |micros| humantime::format_rfc3339(UNIX_EPOCH + Duration::from_micros(micros));
    let since = (rule.since_micros > 0).then(|| time(rule.since_micros).to_string());
    let (by, namespace, until) =
        (&caller.name, &caller.namespace, time(rule.until_micros).to_string());
    tracing::warn!(by, namespace, key, producer, since, until, "a purge");
    replica.activity.count(namespace, Count::Purge { target }, 1);
    if let (Victim::Key(key), true) = (victim, is_for_all_time) {
        replica.store.remove(&caller.scoped(key), None);
    }
    let only_here = |why: &dyn std::fmt::Display| {
        RequestError::Unavailable(format!("the purge holds on one replica only so far, as {why}"))
    };
    replica.ledger.add(vec![rule.clone()]).map_err(|error| only_here(&error))?;
    if let Some(storage) = &replica.storage {
        storage.sync().await.map_err(|error| only_here(&error))?;
    }
    Ok(rule)
}

pub async fn count(
    replica: &Arc<Replica>,
    tokens: &Tokens,
    caller: &Caller,
    question: PurgeQuestion,
) -> Result<PurgeCount, RequestError> {
    let purge = Purge::new(caller, question.rule.unwrap_or_default())?;
    let others = replica.roster.others().await;
    let replicas = 1 + others.iter().filter(|report| report.is_running()).count() as u32;
    let mut count = PurgeCount { replicas, ..PurgeCount::default() };
    if question.counted.contains(&replica.roster.id) {
        return Ok(count);
    }
    count.counted.push(replica.roster.id);
    // A stored key does not show its namespace, so the token file has to.
    if let Victim::Producer(producer) = &purge.victim {
        let mut namesakes = tokens.all();
        namesakes.retain(|listed| listed.grant.name == token_name(producer));
        let ours = namesakes.iter().filter(|it| it.grant.namespace == caller.namespace).count();
        if ours == 0 && !namesakes.is_empty() {
            return Ok(count);
        }
        count.may_be_fewer = ours < namesakes.len();
    }
    let (replica, share) = (replica.clone(), replica.shares.of(caller));
    let _turn = share.turns.acquire().await;
    blocking(move || count_stored(&replica, &purge, count)).await
}

fn count_stored(replica: &Replica, purge: &Purge, mut count: PurgeCount) -> PurgeCount {
    let (began, namespace) = (Instant::now(), &purge.rule.namespace);
    let (plain_key, entries): (_, Box<dyn Iterator<Item = Entry>>) = match purge.victim {
        Victim::Key(key) => {
            (key, Box::new(replica.store.entries(&scoped(namespace, key)).into_iter()))
        }
        Victim::Producer(_) => {
            let kinds = [EntryKind::Compiled, EntryKind::Caller].into_iter();
            (Digest::default(), Box::new(kinds.flat_map(|kind| replica.store.scan(kind))))
        }
    };
    let new = Purges::from_iter([&purge.rule]);
    for Entry { key, producer, created, .. } in entries {
        let is_void = replica.ledger.covers(namespace, key, &producer, micros(created));
        count.entries += u64::from(!is_void && new.cover(&plain_key.0, &producer, micros(created)));
        if began.elapsed() > COUNTING_TIME {
            return PurgeCount { may_be_more: true, ..count };
        }
    }
    count
}
