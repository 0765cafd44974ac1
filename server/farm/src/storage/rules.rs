//! Purges as objects. Replicas write them, and whoever reads the service obeys them.
//!
//! ```text
//! v1/purges/all      PurgeRules, then their BLAKE3
//! v1/purges/DIGEST   one PurgeRule, for version 0.1.0
//! v1/probe           shows that version 0.1.0 has written here
//! ```
//!
//! If replicas race and a rule is lost from the list, the next one to look puts it back.

use super::error::StorageError;
use super::layout::decode;
use super::objects::Objects;
use crate::server::ledger::Ledger;
use futures_util::future::try_join_all;
use prost::Message;
use shadercache_model::{Digest, seal};
use shadercache_proto::{PurgeRule, PurgeRules};
use std::collections::HashSet;

const ALL: &str = "v1/purges/all";
const FOLDER: &str = "v1/purges/";
const OLD_PROBE: &str = "v1/probe";

/// Gives the ledger the service's rules. A workstation takes only those of its `namespaces`. A
/// replica, which names none, takes all and gives its own.
///
/// Returns whether version 0.1.0 has written here, and its objects can be listed.
pub async fn exchange(
    objects: &Objects,
    ledger: &Ledger,
    namespaces: Option<&[String]>,
) -> Result<bool, StorageError> {
    let is_replica = namespaces.is_none();
    let (all, old_probe) = tokio::try_join!(objects.read(ALL), objects.read(OLD_PROBE))?;
    let all = all.map_or(Some(PurgeRules::default()), |sealed| decode(ALL, &sealed));
    if all.is_none() && !is_replica {
        return Err(StorageError::DamagedPurges);
    }
    let theirs = HashSet::<PurgeRule>::from_iter(all.clone().unwrap_or_default().rules);
    let single = match old_probe {
        None => None,
        Some(_) => match objects.list(FOLDER).await {
            Err(StorageError::Refused(_)) => None,
            listed => Some(listed?),
        },
    };
    let ours = ledger.all();
    let unknown = single.iter().flatten().filter(|id| !ours.contains_key(id));
    let read = try_join_all(unknown.map(|&id| read_single(objects, id))).await?;
    let is_news = |rule: &PurgeRule| {
        namespaces.is_none_or(|names| names.contains(&rule.namespace))
            && !ours.contains_key(&Digest::of(&rule.encode_to_vec()))
    };
    let news = theirs.iter().cloned().chain(read.into_iter().flatten()).filter(is_news);
    if let Err(error) = ledger.add(news.collect()) {
        tracing::warn!("cannot save the purges: {error}");
    }
    if is_replica {
        let ours = ledger.all();
        if all.is_none() || ours.values().any(|rule| !theirs.contains(rule)) {
            let rules = PurgeRules { rules: ours.values().cloned().collect() };
            objects.write(ALL, seal(&rules.encode_to_vec()).into()).await?;
        }
        for (id, rule) in &ours {
            if single.as_ref().is_some_and(|listed| !listed.contains(id)) {
                objects.write(&format!("{FOLDER}{id}"), rule.encode_to_vec().into()).await?;
            }
        }
    }
    Ok(single.is_some())
}

async fn read_single(objects: &Objects, id: Digest) -> Result<Option<PurgeRule>, StorageError> {
    let record = objects.read(&format!("{FOLDER}{id}")).await?;
    let intact = record.filter(|record| Digest::of(record) == id);
    Ok(intact.and_then(|record| PurgeRule::decode(record).ok()))
}
