//! The prefetch list. It is an ordinary entry, so every tier can hold it.
//!
//! `list = (key:32 id:32)*`, in the order of first use.

use crate::action::Action;
use crate::context::Caller;
use crate::tier::{Candidate, Tier};
use bytes::Bytes;
use futures_util::future::join_all;
use shadercache_key::KeyBuilder;
use shadercache_model::{Digest, Entry, EntryKind};
use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

/// A smaller build would gain too little.
pub(crate) const MIN_ENTRIES: usize = 32;
/// A larger build has several lists.
pub(crate) const MAX_ENTRIES: usize = 16_384;
const NAME_BYTES: usize = 64;
/// Builds start their first commands in no fixed order, so a list is stored under several.
const COMMANDS: usize = 8;
/// For so long, an incremental build does not replace the list of a whole one.
pub(crate) const PROTECTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// An entry's key and id.
pub(super) type Name = (Digest, Digest);

/// What a build has used so far.
#[derive(Default)]
pub(super) struct Usage {
    commands: Vec<Digest>,
    toolchains: HashMap<Digest, Bytes>,
    names: Vec<Name>,
    seen: HashSet<Name>,
    /// Whether the lists that the build has read lack any of the names.
    has_news: bool,
}

impl Usage {
    pub fn add(&mut self, action: &impl Action, id: Digest, is_listed: bool, is_hit: bool) {
        let name = (action.key(), id);
        if !self.seen.insert(name) {
            return;
        }
        self.names.push(name);
        self.has_news |= !is_listed;
        if !is_hit {
            self.toolchains.extend(action.describe_toolchain());
        }
        if self.commands.len() < COMMANDS {
            self.commands.push(action.command_key());
        }
    }

    pub fn is_full(&self) -> bool {
        self.names.len() == MAX_ENTRIES
    }

    pub fn take(&mut self) -> Self {
        std::mem::take(self)
    }

    pub async fn save(&self, local: &dyn Tier, tier: &dyn Tier) {
        if self.has_news && self.names.len() >= MIN_ENTRIES {
            let list: Bytes =
                self.names.iter().flat_map(|(key, id)| [key.0, id.0]).flatten().collect();
            join_all(self.commands.iter().map(|&it| self.save_under(it, &list, local, tier))).await;
            for (&key, description) in &self.toolchains {
                share(key, "toolchain description", description, local, tier).await;
            }
        }
    }

    async fn save_under(&self, command: Digest, list: &Bytes, local: &dyn Tier, tier: &dyn Tier) {
        if let Some(old) = find(tier, command).await
            && let Some(names) = read(tier, &old).await
        {
            let is_young = !old.entry.created.elapsed().is_ok_and(|age| age > PROTECTION);
            let is_covered =
                names.iter().filter(|it| self.seen.contains(it)).count() == self.seen.len();
            if is_young && (is_covered || names.len() > 2 * self.names.len()) {
                return;
            }
        }
        share(key_of(command), "prefetch list", list, local, tier).await;
    }
}

async fn share(key: Digest, label: &str, content: &Bytes, local: &dyn Tier, tier: &dyn Tier) {
    let entry = Entry {
        key,
        id: Digest::of(&[]),
        kind: EntryKind::Caller,
        manifest: Bytes::new(),
        result: Digest::of(content),
        producer: Caller::local().name,
        label: label.into(),
        compile_micros: 0,
        created: SystemTime::now(),
        origin: tier.origin().into(),
    };
    // A tier sends on what it finds in the local one. No build depends on this entry.
    if local.put(&entry, content).await.is_ok() {
        let _ = tier.put(&entry, content).await;
    }
}

fn key_of(command: Digest) -> Digest {
    KeyBuilder::new("prefetch list").field(command).finish()
}

/// The list of the last build that started with this command.
pub(super) async fn find(tier: &dyn Tier, command: Digest) -> Option<Candidate> {
    let found = tier.lookup(key_of(command), &[]).await?;
    found.manifest.iter().next().map(|(_, candidate)| candidate.clone())
}

pub(super) async fn read(tier: &dyn Tier, list: &Candidate) -> Option<Vec<Name>> {
    let bytes = tier.fetch(list, (MAX_ENTRIES * NAME_BYTES) as u64).await?;
    let name = |name: &[u8]| {
        let (key, id) = name.split_at(NAME_BYTES / 2);
        Digest::from_slice(key).zip(Digest::from_slice(id))
    };
    bytes.chunks_exact(NAME_BYTES).map(name).collect()
}
