//! One replica of a farm: its own store in front of the object store that all replicas share.

use super::activity::Activity;
use super::bucket::{Bucket, BucketError};
use super::ledger::Ledger;
use super::monitor::{BucketVitals, Monitored, Vitals};
use crate::outbox::{Name, Outbox};
use crate::packing::load_packed;
use bytes::Bytes;
use quick_cache::sync::Cache as Memory;
use shadercache_actions::{Compilers, ListedToolchains, candidates_of};
use shadercache_engine::{
    BySize, Caller, Candidate, Candidates, Context, Engine, Event, Shutdown, Tier, async_trait,
};
use shadercache_model::{Digest, Entry, Limits};
use shadercache_proto::{SharedEntry, Usage};
use shadercache_store::Store;
use std::cmp::Reverse;
use std::sync::Arc;

pub struct Replica {
    pub compilers: Arc<Compilers>,
    pub store: Arc<Store>,
    pub shutdown: Shutdown,
    /// The operator's, which hold for every network peer.
    pub limits: Limits,
    pub ledger: Arc<Ledger>,
    pub bucket: Option<Bucket>,
    /// Entries on their way to the bucket.
    pub outbox: Outbox,
    pub toolchains: Arc<ListedToolchains>,
    pub activity: Activity,
    /// The files of remote compiles, by namespace and ticket. They never reach a disk.
    pub sources: Memory<Digest, Bytes, BySize>,
    /// Each connected workstation holds a clone.
    pub presence: Arc<()>,
}

impl Replica {
    pub fn engine(&self) -> &Engine {
        &self.compilers.engine
    }

    /// The operator's settings, with the object store as the one shared tier.
    pub fn context(self: &Arc<Self>, caller: Caller) -> Context {
        let tier = BucketTier { replica: self.clone(), namespace: caller.namespace.clone() };
        Context { limits: self.limits, shared: vec![Arc::new(tier)], ..Context::new(caller) }
    }

    /// The entries on this replica's own disk but for the `known` ones, the newest first.
    pub async fn own_entries(
        &self,
        context: &Context,
        key: Digest,
        known: &[Digest],
    ) -> Vec<Candidate> {
        let mut entries = self.engine().entries(context, self.engine().local(), key, known).await;
        entries.sort_by_key(|candidate| Reverse(candidate.entry.created));
        entries
    }

    pub async fn own_entry(&self, context: &Context, key: Digest, id: Digest) -> Option<Candidate> {
        self.own_entries(context, key, &[]).await.into_iter().find(|own| own.entry.id == id)
    }

    /// The result of an entry, from this replica's disk or else from the object store.
    pub async fn result_of(&self, context: &Context, key: Digest, id: Digest) -> Option<Bytes> {
        let (engine, limit) = (self.engine(), self.limits.result_bytes);
        if let Some(own) = self.own_entry(context, key, id).await
            && let Some(result) = engine.local().fetch(&own, limit).await
        {
            return Some(result);
        }
        let entry = self.bucket.as_ref()?.entry(key, id).await.ok()??.into_entry(key, "")?;
        let tier =
            context.shared.first().filter(|tier| engine.admits(context, &***tier, &entry))?;
        engine.pull(&**tier, &entry.into(), limit).await
    }

    /// Keeps the object store and this replica in step for as long as it is polled.
    pub async fn run(self: Arc<Self>) {
        let Some(bucket) = &self.bucket else { return };
        let send = async |(key, id): Name| -> Result<(), BucketError> {
            if bucket.trouble().is_some() {
                bucket.sync(&self.ledger).await?;
            }
            match load_packed(self.engine().local(), key, id).await {
                Some((entry, packed)) => bucket.put(&SharedEntry::from(&entry), packed).await,
                None => Ok(()),
            }
        };
        tokio::join!(bucket.keep_in_sync(&self.ledger, &self.outbox), self.outbox.run(&send));
    }
}

impl Monitored for Replica {
    fn vitals(&self) -> Vitals {
        let (usage, load) = (self.store.usage(), self.compilers.workers.scheduler.load());
        Vitals {
            compiles: self.engine().counters.read(false).compiles,
            queued: load.queued,
            busy_workers: load.running,
            workers: load.cores,
            entries: usage.entries,
            bytes: usage.bytes,
            max_bytes: self.store.max_size(),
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

/// The object store, if there is one, for the callers of one namespace. It also keeps their figures.
struct BucketTier {
    replica: Arc<Replica>,
    namespace: String,
}

#[async_trait]
impl Tier for BucketTier {
    async fn lookup(&self, key: Digest, known: &[Digest]) -> Option<Candidates> {
        let found = self.replica.bucket.as_ref()?.entries(key, known).await.ok()?;
        let entries = found.into_iter().filter_map(|entry| entry.into_entry(key, ""));
        Some(candidates_of(entries.map(Candidate::from), false))
    }

    async fn fetch(&self, candidate: &Candidate, max_bytes: u64) -> Option<Bytes> {
        let bucket = self.replica.bucket.as_ref()?;
        let result = bucket.result(candidate.entry.result, max_bytes).await.ok()??;
        self.replica.activity.totals.bucket_reads.inc();
        Some(result)
    }

    async fn put(&self, entry: &Entry, _: &Bytes) -> std::io::Result<()> {
        self.replica.activity.record_entry(&self.namespace, entry.key, &entry.into());
        if self.replica.bucket.is_some() {
            self.replica.outbox.push((entry.key, entry.id));
        }
        Ok(())
    }

    fn remove(&self, entry: &Entry) {
        let (replica, key, id) = (self.replica.clone(), entry.key, entry.id);
        // If this fails, the purge's rule still holds.
        tokio::spawn(async move { replica.bucket.as_ref()?.remove(key, id).await.ok() });
    }

    fn note(&self, event: Event) {
        let usage = match event {
            Event::Hit(entry) | Event::HitElsewhere(entry) => {
                Usage { hits: 1, saved_micros: entry.compile_micros, ..Usage::default() }
            }
            Event::Miss => Usage { misses: 1, ..Usage::default() },
            Event::Changed(_) => return,
        };
        self.replica.activity.record_usage(&self.namespace, &usage);
    }
}
