//! One storage service under one set of credentials.

use super::address::{Address, Service};
use super::error::StorageError;
use super::layout::Space;
use super::objects::Objects;
use super::rules;
use crate::known_purges::{STORAGE_PRODUCER, is_made_here};
use crate::outbox::{Name, Outbox, Stuck};
use crate::packing::{load_packed, unpack_checked};
use crate::purges::now_micros;
use crate::server::ledger::Ledger;
use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use quick_cache::sync::Cache as Memory;
use shadercache_actions::candidates_of;
use shadercache_engine::{
    Caller, Candidate, Candidates, Context, Distance, Engine, Event, Tier, async_trait, scoped,
};
use shadercache_model::{Digest, Entry, EntryKind, StorageAccess};
use shadercache_proto::{SharedEntry, StorageStatus, StoredEntry};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::sync::Notify;
use tokio::time::sleep;

/// An entry in use is written again when it is this old, so that an expiry rule spares it.
const RENEWAL_MICROS: u64 = 24 * 3600 * 1_000_000;
const REMEMBERED_ENTRIES: usize = 100_000;
/// How often purges are looked for: by a replica, and by a workstation while it builds.
const REPLICA_INTERVAL: Duration = Duration::from_secs(2);
const WORKSTATION_INTERVAL: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// After a write was turned down, a workstation tries no other for this long.
const REFUSAL_TIME: Duration = Duration::from_secs(60);

/// Who uses the service.
pub enum User {
    /// It writes the first of its namespaces, and reads all.
    Workstation {
        host: String,
        distance: Distance,
    },
    Replica,
}

pub struct Storage {
    pub outbox: Outbox,
    /// Counts the results that were read.
    pub reads: Counter,
    pub(super) objects: Objects,
    user: User,
    origin: String,
    namespaces: Vec<String>,
    engine: Arc<Engine>,
    ledger: Arc<Ledger>,
    has_single_entries: AtomicBool,
    /// When each entry was last written there, or queued to be.
    written: Memory<Name, u64>,
    refusal: Mutex<Option<(StorageError, Instant)>>,
    /// This daemon's own writers of one manifest take turns, by the key's first byte.
    turns: [tokio::sync::Mutex<()>; 256],
    used: Notify,
}

impl Storage {
    /// Nothing happens on the network until [`Self::run`].
    pub fn new(
        access: &StorageAccess,
        user: User,
        engine: Arc<Engine>,
        ledger: Arc<Ledger>,
    ) -> Self {
        let address = Address::parse(access);
        let (origin, namespaces) = match user {
            User::Replica => (String::new(), vec![String::new()]),
            User::Workstation { .. } => (Self::origin_of(access), access.namespaces.clone()),
        };
        Self {
            outbox: Outbox::default(),
            reads: Counter::default(),
            objects: Objects::new(address, access.timeout),
            user,
            origin,
            namespaces,
            engine,
            ledger,
            has_single_entries: AtomicBool::new(false),
            written: Memory::new(REMEMBERED_ENTRIES),
            refusal: Mutex::default(),
            turns: std::array::from_fn(|_| Default::default()),
            used: Notify::new(),
        }
    }

    /// For a workstation's tier.
    pub fn origin_of(access: &StorageAccess) -> String {
        Address::parse(access).map_or_else(|_| "unusable".into(), |address| address.origin())
    }

    /// Sends what waits and keeps in touch with the service, for as long as it is polled.
    pub async fn run(self: Arc<Self>) {
        tokio::join!(self.keep_in_touch(), self.outbox.run(|name| self.send(name)));
    }

    /// Exchanges the purges. No entry is served before this has succeeded.
    pub async fn sync(&self) -> Result<(), StorageError> {
        let namespaces = (!self.is_replica()).then_some(&self.namespaces[..]);
        let exchange = || rules::exchange(&self.objects, &self.ledger, namespaces);
        let mut exchanged = exchange().await;
        // Some servers make a bucket at the first write, and refuse to read it until then.
        if matches!(exchanged, Err(StorageError::Refused(_))) && self.write_probe().await.is_ok() {
            exchanged = exchange().await;
        }
        let has_single_entries = exchanged.inspect_err(|why| self.objects.set_down(why))?;
        self.has_single_entries.store(has_single_entries, Relaxed);
        self.objects.set_up();
        Ok(())
    }

    /// Finds out at once whether the service can be read and written.
    pub async fn probe(&self) {
        if self.sync().await.is_ok() {
            let refusal = self.write_probe().await.err();
            *self.refusal.lock() = refusal.map(|why| (why, Instant::now()));
        }
    }

    async fn write_probe(&self) -> Result<(), StorageError> {
        if !self.may_write() {
            return Err(StorageError::Settings("SHADERCACHE_READ_ONLY is set".into()));
        }
        self.objects.write(&self.space(0).probe_path(), "shadercache".into()).await
    }

    pub async fn flush(&self) -> Result<(), Stuck> {
        if self.may_write() {
            self.engine.save_prefetch_list(self).await;
        }
        self.outbox.flush().await
    }

    /// Returns whether the service is up, once the first attempt has come to a verdict.
    pub async fn ready(&self) -> bool {
        let mut trouble = self.objects.trouble.subscribe();
        let verdict = trouble.wait_for(|it| *it != Some(StorageError::Connecting)).await;
        verdict.is_ok_and(|trouble| trouble.is_none())
    }

    pub fn status(&self, zero: bool) -> StorageStatus {
        let mut counters = self.objects.counters.lock();
        let counted = if zero { std::mem::take(&mut *counters) } else { counters.clone() };
        drop(counters);
        let (trouble, refusal) =
            (self.objects.trouble.borrow().clone(), self.refusal.lock().clone());
        StorageStatus {
            url: self.objects.address.as_ref().map(|it| it.shown()).unwrap_or_default(),
            trouble: trouble.map(|why| why.to_string()).unwrap_or_default(),
            write_refusal: refusal.map(|(why, _)| why.to_string()).unwrap_or_default(),
            waiting_uploads: self.outbox.waiting() as u64,
            late_calls: self.distance().map_or(0, |distance| distance.late_calls(zero)),
            ..counted
        }
    }

    /// Sees to it that an entry in use is there, and does not expire.
    pub fn renew(&self, entry: &Entry) {
        self.used.notify_one();
        if !self.written.get(&(entry.key, entry.id)).is_some_and(|at| self.is_fresh(at)) {
            self.publish(entry);
        }
    }

    /// Merges an entry into its manifest now.
    pub async fn upload(&self, entry: &Entry, packed: Bytes) -> Result<(), StorageError> {
        self.objects.trouble.borrow().clone().map_or(Ok(()), Err)?;
        let (space, _turn) = (self.space(0), self.turns[usize::from(entry.key.0[0])].lock().await);
        let mut sent = SharedEntry::from(entry);
        sent.key = Bytes::from_owner(scoped(space.namespace, entry.key));
        if let User::Workstation { host, .. } = &self.user
            && is_made_here(entry)
        {
            sent.producer = format!("{STORAGE_PRODUCER}@{host}");
        }
        let mut entries = space.entries(entry.key).await?;
        entries.retain(|stored| !self.is_purged(space, entry.key, stored));
        let is_it =
            |it: &mut StoredEntry| it.entry.as_ref().is_some_and(|it| it.trace == sent.trace);
        let is_needless = match entries.extract_if(.., is_it).last() {
            // An entry that was made since then may be one whose stored result is gone or damaged.
            Some(StoredEntry { entry: stored, written_micros, .. }) => {
                stored.is_some_and(|stored| stored.result == sent.result)
                    && self.is_fresh(written_micros)
                    && written_micros >= sent.created_micros
            }
            // It may have come from a namespace that is only read.
            None => self.namespaces.len() > 1 && !is_made_here(entry),
        };
        if !is_needless {
            let stored = StoredEntry { entry: Some(sent), packed, ..StoredEntry::default() };
            entries.insert(0, StoredEntry { written_micros: now_micros(), ..stored });
            space.put(entry.key, entries).await?;
            self.objects.counters.lock().uploads += 1;
            *self.refusal.lock() = None;
        }
        self.written.insert((entry.key, entry.id), now_micros());
        Ok(())
    }

    fn is_replica(&self) -> bool {
        matches!(self.user, User::Replica)
    }

    fn space(&self, index: usize) -> Space<'_> {
        let has_single_entries = self.has_single_entries.load(Relaxed);
        Space { objects: &self.objects, namespace: &self.namespaces[index], has_single_entries }
    }

    fn spaces(&self) -> impl Iterator<Item = Space<'_>> {
        (0..self.namespaces.len()).map(|index| self.space(index))
    }

    fn is_down(&self) -> bool {
        !matches!(*self.objects.trouble.borrow(), None | Some(StorageError::Connecting))
    }

    /// GitHub evicts by the time of the last read.
    fn is_fresh(&self, written_micros: u64) -> bool {
        self.objects.is(Service::GitHub)
            || now_micros().saturating_sub(written_micros) < RENEWAL_MICROS
    }

    fn is_purged(&self, space: Space, key: Digest, stored: &StoredEntry) -> bool {
        let key = scoped(space.namespace, key);
        let covers = |it: &SharedEntry| {
            self.ledger.covers(space.namespace, key, &it.producer, it.created_micros)
        };
        stored.entry.as_ref().is_none_or(covers)
    }

    fn may_write(&self) -> bool {
        self.objects.address.as_ref().is_ok_and(|address| !address.access.read_only)
    }

    /// A compile is right for any tier. A value that a harness put is meant only for its own.
    fn may_upload(&self, entry: &Entry) -> bool {
        match entry.kind {
            EntryKind::Stage | EntryKind::Cts => false,
            EntryKind::Caller => entry.origin == self.origin,
            _ => entry.origin == self.origin || (entry.origin.is_empty() && is_made_here(entry)),
        }
    }

    fn publish(&self, entry: &Entry) {
        if self.may_write() && self.may_upload(entry) {
            self.written.insert((entry.key, entry.id), now_micros());
            self.outbox.push((entry.key, entry.id));
        }
    }

    /// An error means that it is worth trying again.
    async fn send(&self, (key, id): Name) -> Result<(), StorageError> {
        if !self.ready().await {
            self.sync().await?;
        }
        let loaded = load_packed(self.engine.local(), key, id).await;
        let Some((entry, packed)) = loaded.filter(|(entry, _)| self.may_upload(entry)) else {
            return Ok(());
        };
        let context = Context::new(Caller::local());
        let is_own = !self.is_replica() && entry.origin.is_empty();
        if is_own && !self.engine.admits(&context, self.engine.local(), &entry) {
            return Ok(());
        }
        let refusal = self.refusal.lock().clone().filter(|(why, _)| !why.may_pass());
        let is_refused = refusal.is_some_and(|(_, at)| at.elapsed() < REFUSAL_TIME);
        if self.is_replica() || !is_refused {
            let why = match self.upload(&entry, packed).await {
                Err(why) if !why.may_pass() && !self.is_down() => why,
                outcome => return outcome,
            };
            if self.refusal.lock().replace((why.clone(), Instant::now())).is_none() {
                tracing::warn!("the storage service turned an upload down: {why}");
            }
            // A replica's operator will mend the credentials, so it gives nothing up.
            if self.is_replica() {
                return Err(why);
            }
        }
        self.objects.counters.lock().refused_uploads += u64::from(is_own);
        Ok(())
    }

    async fn keep_in_touch(&self) {
        let interval = if self.is_replica() { REPLICA_INTERVAL } else { WORKSTATION_INTERVAL };
        let mut pause = FIRST_PAUSE;
        loop {
            let is_up = self.sync().await.is_ok();
            let next_use = async {
                if !self.is_replica() {
                    self.used.notified().await;
                }
            };
            if is_up {
                if std::mem::replace(&mut pause, FIRST_PAUSE) > FIRST_PAUSE {
                    self.outbox.hurry();
                }
                tokio::select! {
                    _ = async { tokio::join!(sleep(interval), next_use) } => {}
                    _ = async { tokio::join!(sleep(FIRST_PAUSE), self.objects.failed.notified()) } => {}
                }
            } else {
                // Spread out, or a thousand agents would come back in step.
                sleep(pause.mul_f64(0.75 + fastrand::f64() / 2.0)).await;
                pause = interval.min(pause * 2);
            }
        }
    }

    async fn candidates_in(&self, index: usize, key: Digest) -> Option<Vec<Candidate>> {
        // The first lookups do not wait with their reads until the purges are known.
        let guess = self.space(index);
        let (mut entries, is_up) = tokio::join!(guess.entries(key), self.ready());
        let space = self.space(index);
        if space.has_single_entries && !guess.has_single_entries {
            entries = space.entries(key).await;
        }
        let candidate = |stored: StoredEntry| {
            let entry = stored.entry?.into_entry(key, &self.origin)?;
            let written = if index == 0 { stored.written_micros } else { now_micros() };
            self.written.insert((key, entry.id), written);
            Some(Candidate { entry, packed: stored.packed })
        };
        let entries = entries.ok().filter(|_| is_up)?.into_iter();
        Some(entries.filter(|it| !self.is_purged(space, key, it)).filter_map(candidate).collect())
    }
}

#[async_trait]
impl Tier for Storage {
    fn origin(&self) -> &str {
        &self.origin
    }

    fn distance(&self) -> Option<&Distance> {
        match &self.user {
            User::Workstation { distance, .. } => Some(distance),
            User::Replica => None,
        }
    }

    async fn lookup(&self, key: Digest, known: &[Digest]) -> Option<Candidates> {
        if self.is_down() {
            return None;
        }
        self.used.notify_one();
        let lookups = (0..self.namespaces.len()).map(|index| self.candidates_in(index, key));
        let answers = join_all(lookups).await.into_iter().flatten();
        let mut found = answers.reduce(|first, second| [first, second].concat())?;
        found.retain(|candidate| !known.contains(&candidate.entry.id));
        tracing::debug!(entries = found.len(), "asked the storage service");
        Some(candidates_of(found, false))
    }

    async fn fetch(&self, candidate: &Candidate, max_bytes: u64) -> Option<Bytes> {
        let digest = candidate.entry.result;
        let mut copies = vec![candidate.packed.clone()];
        if candidate.packed.is_empty() && !self.is_down() {
            let reads = join_all(self.spaces().map(|space| space.result(digest))).await;
            copies = reads.into_iter().flatten().flatten().collect();
        }
        for packed in copies.into_iter().filter(|packed| !packed.is_empty()) {
            match unpack_checked(digest, packed, max_bytes).await {
                Ok(result) => {
                    self.reads.inc();
                    return Some(result);
                }
                Err(error) => tracing::warn!("the stored result {digest} is unusable: {error}"),
            }
        }
        None
    }

    async fn put(&self, entry: &Entry, _: &Bytes) -> std::io::Result<()> {
        self.publish(entry);
        Ok(())
    }

    fn note(&self, event: Event) {
        if let Event::Hit(_) = event {
            self.objects.counters.lock().hits += 1;
        }
        if let Event::Hit(entry) | Event::HitElsewhere(entry) = event {
            self.renew(entry);
        }
    }
}
