//! Every purge that this daemon has heard of, in this life or an earlier one.

use crate::client::handshake::SavedHandshake;
use crate::server::ledger::Ledger;
use parking_lot::RwLock;
use shadercache_engine::{Caller, PurgeRules};
use shadercache_model::{Contributor, Digest, Entry, EntryKind};
use shadercache_proto::micros;
use shadercache_settings::Places;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// With a host after it, the producer of an entry that was made there and exported. The name of a
/// token has no spaces.
const EXPORTED: &str = "local on ";

pub struct KnownPurges {
    /// This machine, as farms record it.
    pub(crate) host: String,
    /// Set on a replica.
    pub(crate) ledger: OnceLock<Arc<Ledger>>,
    folder: PathBuf,
    /// By origin.
    handshakes: RwLock<HashMap<String, Arc<SavedHandshake>>>,
}

impl KnownPurges {
    /// A cache that is mounted read-only has a second private folder, and the purges of both hold.
    pub fn load(places: &Places) -> Self {
        let [own, folder] = [&Places::new(&places.dir), places].map(|it| it.private.join("farms"));
        let files = [&folder, &own].into_iter().flat_map(std::fs::read_dir).flatten().flatten();
        let saved = files.filter_map(|file| {
            let handshake = SavedHandshake::load(file.path());
            let has_purges = !handshake.current().welcome.purges.is_empty();
            has_purges.then_some((file.file_name().into_string().ok()?, Arc::new(handshake)))
        });
        let (host, handshakes) =
            (shadercache_platform::process::host_name(), RwLock::new(saved.collect()));
        Self { host, ledger: OnceLock::new(), folder, handshakes }
    }

    /// Nothing for a purged entry. One that was made here is marked with this host, so that a later
    /// purge of the host finds it.
    pub fn for_export(&self, mut entry: Entry) -> Option<Entry> {
        if self.cover("", &entry) {
            return None;
        }
        if Caller::is_local_name(&entry.producer) {
            entry.producer = format!("{EXPORTED}{}", self.host);
        }
        Some(entry)
    }

    /// What the farm and token of this origin have said.
    pub(crate) fn handshake(&self, origin: &str) -> Arc<SavedHandshake> {
        let load = || Arc::new(SavedHandshake::load(self.folder.join(origin)));
        self.handshakes.write().entry(origin.into()).or_insert_with(load).clone()
    }
}

impl PurgeRules for KnownPurges {
    fn cover(&self, namespace: &str, entry: &Entry) -> bool {
        let (key, created) = (entry.key, micros(entry.created));
        let is_remainder = entry.kind == EntryKind::Cutoff;
        if !namespace.is_empty() {
            return self.ledger.get().is_some_and(|ledger| {
                ledger.covers(namespace, key, &entry.producer, created)
                    || (is_remainder && ledger.covers_remainders(namespace, created))
            });
        }
        let covers = |saved: &Arc<SavedHandshake>| {
            if is_remainder && saved.current().purged_remainders(created, is_made_here(entry)) {
                true
            } else if let Some(host) = entry.producer.strip_prefix(EXPORTED) {
                saved.current().purged_imported(&key.0, host, created)
            } else if is_made_here(entry) {
                saved.current().purged_own(&key.0, &self.host, created)
            } else {
                saved.current().purged(&key.0, &entry.producer, created)
            }
        };
        let handshakes = self.handshakes.read();
        match entry.origin.as_str() {
            // It may have been uploaded to any of them.
            "" => handshakes.values().any(covers),
            origin => handshakes.get(origin).is_some_and(covers),
        }
    }

    fn cover_contributor(&self, namespace: &str, contributor: &Contributor) -> bool {
        let Contributor { producer, created_micros } = contributor;
        let no_key = Digest::default();
        if !namespace.is_empty() {
            let ledger = self.ledger.get();
            return ledger
                .is_some_and(|it| it.covers(namespace, no_key, producer, *created_micros));
        }
        let handshakes = self.handshakes.read();
        handshakes.values().any(|it| it.current().purged(&no_key.0, producer, *created_micros))
    }
}

pub(crate) fn is_made_here(entry: &Entry) -> bool {
    let is_imported = entry.producer.starts_with(EXPORTED);
    !is_imported && (entry.origin.is_empty() || Caller::is_local_name(&entry.producer))
}
