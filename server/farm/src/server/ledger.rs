//! Purge rules by namespace: on this machine's disk, and merged with a storage service's.

use crate::purges::{self, Purges};
use bytes::Bytes;
use parking_lot::RwLock;
use prost::Message;
use shadercache_engine::scoped;
use shadercache_key::Digest;
use shadercache_proto::purge_rule::Target;
use shadercache_proto::{PurgeRule, PurgeRules};
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::PathBuf;
use tokio::sync::watch;

pub struct Ledger {
    file: PathBuf,
    book: RwLock<Book>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct Book {
    rules: BTreeMap<Digest, PurgeRule>,
    by_namespace: HashMap<String, Purges>,
}

impl Book {
    fn add(&mut self, rule: PurgeRule) {
        let purges = self.by_namespace.entry(rule.namespace.clone()).or_default();
        purges.add(&rule);
        // A rule may name a key as workstations know it, or as replicas store it.
        if let Some(Target::Key(key)) = &rule.target
            && let Some(key) = Digest::from_slice(key)
        {
            let target = Some(Target::Key(Bytes::from_owner(scoped(&rule.namespace, key))));
            purges.add(&PurgeRule { target, ..rule.clone() });
        }
        self.rules.insert(Digest::of(&rule.encode_to_vec()), rule);
    }
}

impl Ledger {
    /// Also returns whether rules were lost to damage.
    pub fn open(file: PathBuf) -> (Self, bool) {
        let (mut book, saved) = (Book::default(), purges::load::<PurgeRules>(&file));
        let is_damaged = saved.is_none();
        saved.unwrap_or_default().rules.into_iter().for_each(|rule| book.add(rule));
        (Self { file, book: RwLock::new(book), changes: watch::Sender::new(()) }, is_damaged)
    }

    /// The rules hold from now on even if they cannot be saved.
    pub fn add(&self, rules: Vec<PurgeRule>) -> io::Result<()> {
        if rules.is_empty() {
            return Ok(());
        }
        let mut book = self.book.write();
        rules.into_iter().for_each(|rule| book.add(rule));
        self.changes.send_replace(());
        purges::save(&self.file, &PurgeRules { rules: book.rules.values().cloned().collect() })
    }

    pub fn covers(&self, namespace: &str, key: Digest, producer: &str, created: u64) -> bool {
        let book = self.book.read();
        let purges = book.by_namespace.get(namespace);
        purges.is_some_and(|purges| purges.cover(&key.0, producer, created))
    }

    pub fn covers_remainders(&self, namespace: &str, created: u64) -> bool {
        let book = self.book.read();
        book.by_namespace.get(namespace).is_some_and(|purges| purges.cover_remainders(created))
    }

    /// For a workstation, whose keys have no namespace in them.
    pub fn any_namespace(&self, covers: impl Fn(&str, &Purges) -> bool) -> bool {
        self.book.read().by_namespace.iter().any(|(namespace, purges)| covers(namespace, purges))
    }

    pub fn of_namespace(&self, namespace: &str) -> Vec<PurgeRule> {
        let book = self.book.read();
        book.rules.values().filter(|rule| rule.namespace == namespace).cloned().collect()
    }

    /// Every rule, under the digest of its encoding.
    pub(crate) fn all(&self) -> BTreeMap<Digest, PurgeRule> {
        self.book.read().rules.clone()
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }
}
