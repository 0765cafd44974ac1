//! One replica of a farm: its own store in front of the object store that all replicas share.

use super::tier::{self, Tier, Whence, created_micros, keep, shared_entry};
use super::toolchains::Toolchains;
use crate::cache::BySize;
use crate::daemon::Daemon;
use bytes::Bytes;
use quick_cache::sync::Cache as Memory;
use shadercache_farm::activity::Activity;
use shadercache_farm::bucket::Bucket;
use shadercache_farm::ledger::Ledger;
use shadercache_farm::monitor::{BucketVitals, Monitored, Vitals};
use shadercache_farm::outbox::{Name, Outbox};
use shadercache_key::Digest;
use shadercache_proto::{Candidates, Limits, Parcel, SharedEntry, Usage};
use shadercache_store::Entry;
use std::sync::Arc;

const SOURCE_MEMORY: u64 = 512 << 20;
const SOURCE_FILES: usize = 50_000;

pub struct Replica {
    pub daemon: Arc<Daemon>,
    /// The operator's, which hold for every network peer.
    pub limits: Limits,
    pub ledger: Ledger,
    pub bucket: Option<Bucket>,
    /// Entries on their way to the bucket.
    pub outbox: Outbox,
    pub toolchains: Toolchains,
    pub activity: Activity,
    /// The files of remote compiles, by namespace and ticket. They never reach a disk.
    pub sources: Memory<Digest, Bytes, BySize>,
    /// Each connected workstation holds a clone.
    pub presence: Arc<()>,
}

impl Replica {
    pub fn new(
        daemon: Arc<Daemon>,
        limits: Limits,
        ledger: Ledger,
        bucket: Option<Bucket>,
        toolchains: Toolchains,
    ) -> Self {
        Self {
            daemon,
            limits,
            ledger,
            bucket,
            outbox: Outbox::default(),
            toolchains,
            activity: Activity::default(),
            sources: Memory::with_weighter(SOURCE_FILES, SOURCE_MEMORY, BySize),
            presence: Arc::default(),
        }
    }

    pub fn namespace(self: &Arc<Self>, name: &str) -> Namespace {
        Namespace { replica: self.clone(), name: name.into() }
    }

    /// Keeps the object store and this replica in step for as long as it is polled.
    pub async fn run(self: Arc<Self>) {
        let Some(bucket) = &self.bucket else { return };
        let send = async |(key, id): Name| {
            if bucket.trouble().is_some() {
                bucket.sync(&self.ledger).await.map_err(|error| error.to_string())?;
            }
            let Some((entry, packed)) = tier::load(&self.daemon, key, id).await else {
                return Ok(());
            };
            bucket.put(&shared_entry(&entry), packed).await.map_err(|error| error.to_string())
        };
        tokio::join!(bucket.keep_in_sync(&self.ledger, &self.outbox), self.outbox.run(&send));
    }
}

impl Monitored for Replica {
    fn vitals(&self) -> Vitals {
        let (store, load) = (&self.daemon.cache.store, self.daemon.load());
        let usage = store.usage();
        Vitals {
            compiles: self.daemon.statistics.read(false).compiles,
            queued: load.queued,
            busy_workers: load.running,
            workers: load.cores,
            entries: usage.entries,
            bytes: usage.bytes,
            max_bytes: store.max_size(),
            workstations: Arc::strong_count(&self.presence) as u64 - 1,
            bucket: self.bucket.as_ref().map(|bucket| BucketVitals {
                trouble: bucket.trouble().map(|trouble| trouble.to_string()),
                errors: bucket.errors(),
                waiting: self.outbox.waiting() as u64,
            }),
        }
    }

    fn activity(&self) -> &Activity {
        &self.activity
    }
}

/// A replica as the callers of one namespace see it.
#[derive(Clone)]
pub struct Namespace {
    pub replica: Arc<Replica>,
    pub name: String,
}

impl Namespace {
    /// Those on this replica's own disk, newest first.
    pub fn entries(&self, key: Digest) -> Vec<Entry> {
        let traces = self.replica.daemon.cache.traces(&key);
        let all = traces.iter().map(|(_, entry)| entry);
        let mut entries: Vec<_> = all.filter(|entry| self.admits(entry)).cloned().collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.created));
        entries
    }

    /// The result of an entry, from this replica's disk or else from the object store.
    pub async fn result_of(&self, key: Digest, id: Digest) -> Option<Bytes> {
        let Replica { daemon, limits, bucket, .. } = &*self.replica;
        let own = self.entries(key).into_iter().find(|entry| entry.id == id);
        if let Some(result) = own.and_then(|own| daemon.cache.result(&own, limits.result_bytes)) {
            return Some(result);
        }
        let entry = bucket.as_ref()?.entry(key, id).await.ok()?;
        self.pull(key, entry.filter(|entry| !self.is_purged(key, entry))?).await
    }

    /// Copies an entry of the object store to this replica's disk, and returns its result.
    pub async fn pull(&self, key: Digest, entry: SharedEntry) -> Option<Bytes> {
        let parcel = Parcel { entry: Some(entry), packed: Bytes::new() };
        let result = self.result(key, &parcel, self.replica.limits.result_bytes).await?;
        keep(&self.replica.daemon, key, parcel.entry.as_ref()?, result.clone(), "").await?;
        Some(result)
    }

    fn is_purged(&self, key: Digest, entry: &SharedEntry) -> bool {
        self.replica.ledger.covers(&self.name, key, &entry.producer, entry.created_micros)
    }

    fn record(&self, usage: Usage) {
        self.replica.activity.record_usage(&self.name, &usage);
    }
}

#[tonic::async_trait]
impl Tier for Namespace {
    fn admits(&self, entry: &Entry) -> bool {
        let Replica { daemon, ledger, .. } = &*self.replica;
        let is_purged =
            ledger.covers(&self.name, entry.key, &entry.producer, created_micros(entry));
        if is_purged {
            daemon.cache.store.remove(&entry.key, Some(&entry.id));
        }
        !is_purged
    }

    async fn candidates(&self, key: Digest, known: &[Digest]) -> Option<Candidates> {
        let bucket = self.replica.bucket.as_ref()?;
        let mut parcels = Vec::new();
        for entry in bucket.entries(key, known).await.ok()? {
            match self.is_purged(key, &entry) {
                // If this fails, the rule still holds.
                true => drop(bucket.remove(key, Digest::of(&entry.trace)).await),
                false => parcels.push(Parcel { entry: Some(entry), packed: Bytes::new() }),
            }
        }
        Some(Candidates { parcels, more: false })
    }

    async fn result(&self, _: Digest, candidate: &Parcel, limit: u64) -> Option<Bytes> {
        let result = self.replica.bucket.as_ref()?.result(candidate.entry.as_ref()?, limit).await;
        result.ok()?.inspect(|_| _ = self.replica.activity.totals.bucket_reads.inc())
    }

    fn publish(&self, entry: &Entry) {
        self.replica.activity.record_entry(&self.name, entry.key, &shared_entry(entry));
        if self.replica.bucket.is_some() {
            self.replica.outbox.push((entry.key, entry.id));
        }
    }

    fn note_hit(&self, entry: &Entry, _: Whence) {
        self.record(Usage { hits: 1, saved_micros: entry.compile_micros, ..Usage::default() });
    }

    fn note_miss(&self) {
        self.record(Usage { misses: 1, ..Usage::default() });
    }
}
