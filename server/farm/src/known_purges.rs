//! Every purge that this daemon or an earlier one has heard of.

use crate::client::handshake::{Handshake, SavedHandshake};
use crate::server::ledger::Ledger;
use parking_lot::RwLock;
use shadercache_engine::{Caller, PurgeRules, scoped};
use shadercache_model::{Contributor, Digest, Entry, EntryKind};
use shadercache_proto::micros;
use shadercache_settings::Places;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// With a host after it, the producer of an entry that was made there and exported. The name of a
/// token has no spaces.
const EXPORTED: &str = "local on ";
/// Stands for a token's name in the producer of what a workstation uploads to a storage service.
pub(crate) const STORAGE_PRODUCER: &str = "storage";
const FARMS: &str = "farms";
const STORAGE: &str = "storage";

pub struct KnownPurges {
    /// This machine, as farms record it.
    pub(crate) host: String,
    /// Set on a replica.
    pub(crate) ledger: OnceLock<Arc<Ledger>>,
    /// The folder of the outboxes' files.
    pub(crate) backlogs: PathBuf,
    private: PathBuf,
    /// By origin.
    handshakes: RwLock<HashMap<String, Arc<SavedHandshake>>>,
    /// Those of storage services, by origin.
    storage_ledgers: RwLock<HashMap<String, Arc<Ledger>>>,
}

impl KnownPurges {
    /// A cache that is mounted read-only has a second private folder, and the purges of both hold.
    pub fn load(places: &Places) -> Self {
        let files_in = |folder| {
            let folders = [places, &Places::new(&places.dir)].map(|it| it.private.join(folder));
            let files = folders.into_iter().flat_map(std::fs::read_dir).flatten();
            files.flatten().filter_map(|it| Some((it.file_name().into_string().ok()?, it.path())))
        };
        let handshakes = files_in(FARMS)
            .map(|(origin, file)| (origin, Arc::new(SavedHandshake::load(file))))
            .filter(|(_, saved)| !saved.current().welcome.purges.is_empty());
        let ledgers = files_in(STORAGE).map(|(origin, file)| (origin, Ledger::open(file).0.into()));
        Self {
            host: shadercache_platform::process::host_name(),
            ledger: OnceLock::new(),
            backlogs: places.backlogs(),
            private: places.private.clone(),
            handshakes: RwLock::new(handshakes.collect()),
            storage_ledgers: RwLock::new(ledgers.collect()),
        }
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
        if let Some(known) = self.handshakes.read().get(origin) {
            return known.clone();
        }
        // The origin of an imported entry may be any text.
        let name = origin.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let load = || Arc::new(SavedHandshake::load(self.private.join(FARMS).join(name)));
        self.handshakes.write().entry(origin.into()).or_insert_with(load).clone()
    }

    /// The purges that the storage service of this origin holds.
    pub(crate) fn storage_ledger(&self, origin: &str) -> Arc<Ledger> {
        let open = || Arc::new(Ledger::open(self.private.join(STORAGE).join(origin)).0);
        self.storage_ledgers.write().entry(origin.into()).or_insert_with(open).clone()
    }

    fn farms_cover(&self, entry: &Entry) -> bool {
        let (key, created) = (entry.key, micros(entry.created));
        let covers = |heard: Arc<Handshake>| {
            if is_remainder(entry) && heard.purged_remainders(created, is_made_here(entry)) {
                true
            } else if let Some(host) = entry.producer.strip_prefix(EXPORTED) {
                heard.purged_imported(&key.0, host, created)
            } else if is_made_here(entry) {
                heard.purged_own(&key.0, &self.host, created)
            } else {
                heard.purged(&key.0, &entry.producer, created)
            }
        };
        if entry.origin.is_empty() {
            // It may have been uploaded to any of them.
            return self.handshakes.read().values().map(|saved| saved.current()).any(covers);
        }
        // The token that it came with may be out of use, and so hear of no new purge.
        let own = self.handshake(&entry.origin).current();
        let handshakes = self.handshakes.read();
        let heard = handshakes.values().map(|saved| saved.current());
        heard.filter(|other| other.reads_the_same_as(&own)).any(covers) || covers(own)
    }

    fn storage_covers(&self, entry: &Entry) -> bool {
        let covers = |ledger: &Arc<Ledger>| {
            let own_host = is_made_here(entry).then_some(self.host.as_str());
            let host = entry.producer.strip_prefix(EXPORTED).or(own_host);
            let own = host.map(|host| format!("{STORAGE_PRODUCER}@{host}"));
            let producer = own.as_ref().unwrap_or(&entry.producer);
            let created = micros(entry.created);
            ledger.any_namespace(|namespace, purges| {
                purges.cover(&scoped(namespace, entry.key).0, producer, created)
                    || (is_remainder(entry) && purges.cover_remainders(created))
            })
        };
        let ledgers = self.storage_ledgers.read();
        match entry.origin.as_str() {
            "" => ledgers.values().any(covers),
            origin => ledgers.get(origin).is_some_and(covers),
        }
    }
}

impl PurgeRules for KnownPurges {
    fn cover(&self, namespace: &str, entry: &Entry) -> bool {
        if namespace.is_empty() {
            return self.farms_cover(entry) || self.storage_covers(entry);
        }
        let created = micros(entry.created);
        self.ledger.get().is_some_and(|ledger| {
            ledger.covers(namespace, entry.key, &entry.producer, created)
                || (is_remainder(entry) && ledger.covers_remainders(namespace, created))
        })
    }

    fn cover_contributor(&self, namespace: &str, contributor: &Contributor) -> bool {
        let Contributor { producer, created_micros } = contributor;
        let no_key = Digest::default();
        if !namespace.is_empty() {
            let ledger = self.ledger.get();
            return ledger
                .is_some_and(|it| it.covers(namespace, no_key, producer, *created_micros));
        }
        let covers = |ledger: &Arc<Ledger>| {
            ledger.any_namespace(|_, purges| purges.cover(&no_key.0, producer, *created_micros))
        };
        if self.storage_ledgers.read().values().any(covers) {
            return true;
        }
        let handshakes = self.handshakes.read();
        handshakes.values().any(|it| it.current().purged(&no_key.0, producer, *created_micros))
    }
}

fn is_remainder(entry: &Entry) -> bool {
    entry.kind == EntryKind::Cutoff
}

pub(crate) fn is_made_here(entry: &Entry) -> bool {
    let is_imported = entry.producer.starts_with(EXPORTED);
    !is_imported && (entry.origin.is_empty() || Caller::is_local_name(&entry.producer))
}
