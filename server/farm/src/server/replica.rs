//! One replica of a farm: its own store in front of the storage service that all replicas share.

use super::activity::Activity;
use super::claims::Claims;
use super::ledger::Ledger;
use super::report::{BucketVitals, ListedToolchain, Report, Vitals, now_seconds};
use super::roster::Roster;
use super::shares::Shares;
use super::upstream::Upstream;
use crate::outbox::Stuck;
use crate::storage::tier::Storage;
use bytes::Bytes;
use futures_util::future::join_all;
use quick_cache::sync::Cache as Memory;
use shadercache_actions::{Compilers, ListedToolchains};
use shadercache_engine::{
    BySize, Caller, Candidate, Candidates, Context, Engine, Event, Shutdown, Subject, Tier,
    async_trait,
};
use shadercache_model::{Digest, Entry, Limits, Toolchain};
use shadercache_proto::Usage;
use shadercache_store::Store;
use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often the report is saved while something happens, and how often in any case.
const REPORT_INTERVALS: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(30)];

pub struct Replica {
    pub compilers: Arc<Compilers>,
    pub store: Arc<Store>,
    pub shutdown: Shutdown,
    /// The operator's, which hold for every network peer.
    pub limits: Limits,
    pub ledger: Arc<Ledger>,
    pub storage: Option<Arc<Storage>>,
    pub upstream: Option<Arc<Upstream>>,
    pub toolchains: Arc<ListedToolchains>,
    pub activity: Activity,
    pub roster: Roster,
    pub shares: Shares,
    pub claims: Claims,
    /// The files of remote compiles, by namespace and ticket. They never reach a disk.
    pub sources: Memory<Digest, Bytes, BySize>,
    /// Each connected workstation holds a clone.
    pub presence: Arc<()>,
}

impl Replica {
    pub fn engine(&self) -> &Engine {
        &self.compilers.engine
    }

    /// The operator's settings, with the storage service as a shared tier.
    pub fn context(self: &Arc<Self>, caller: Caller) -> Context {
        let figures = Figures { replica: self.clone(), namespace: caller.namespace.clone() };
        let shared = self.storage_tier().into_iter().chain([Arc::new(figures) as _]).collect();
        Context { limits: self.limits, shared, ..Context::new(caller) }
    }

    /// Where a workstation's key is looked for after this replica's own disk, in that order.
    pub fn tiers_behind(&self, caller: &Caller, plain_key: Digest) -> Vec<Arc<dyn Tier>> {
        let upstream = self.upstream.as_ref().and_then(|farm| farm.tier(caller, plain_key));
        self.storage_tier().into_iter().chain(upstream).collect()
    }

    fn storage_tier(&self) -> Option<Arc<dyn Tier>> {
        Some(self.storage.clone()?)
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

    /// Keeps an entry that a workstation is given from expiring in the storage service.
    pub fn renew(&self, entry: &Entry) {
        if let Some(storage) = &self.storage {
            storage.renew(entry);
        }
    }

    /// Passes a new entry on to the upstream farm.
    pub fn forward(&self, caller: &Caller, plain_key: Digest, id: Digest) {
        if let Some(upstream) = &self.upstream {
            upstream.forward(caller, plain_key, id);
        }
    }

    pub async fn flush(&self) -> Result<(), Stuck> {
        let to_storage = self.storage.iter().map(|storage| &storage.outbox);
        let outboxes = to_storage.chain(self.upstream.iter().map(|upstream| &upstream.outbox));
        let sent = join_all(outboxes.map(|outbox| outbox.flush()));
        tokio::join!(sent, self.roster.publish(self.report())).0.into_iter().collect()
    }

    /// Lets a restart and the other replicas know what this one has seen.
    pub async fn keep_reporting(self: Arc<Self>) {
        let [busy_interval, idle_interval] = REPORT_INTERVALS;
        while !self.shutdown.has_begun() {
            let (report, began) = (self.report(), Instant::now());
            if let Some(trouble) = report.vitals.bucket.as_ref().and_then(|it| it.trouble.as_ref())
            {
                self.activity.record_error("", &format!("object store: {trouble}"));
            }
            let is_published = self.roster.publish(report).await;
            loop {
                tokio::time::sleep(busy_interval).await;
                if !is_published || self.activity.take_news() || began.elapsed() >= idle_interval {
                    break;
                }
            }
        }
    }

    pub fn report(&self) -> Report {
        let listed = |(name, toolchain): (&str, Toolchain)| ListedToolchain {
            name: name.into(),
            digest: format!("{:.12}", toolchain.digest),
        };
        Report {
            id: self.roster.id,
            name: self.roster.name.clone(),
            release: shadercache_model::RELEASE.into(),
            written: now_seconds(),
            uptime_seconds: self.activity.uptime().as_secs(),
            has_stopped: self.shutdown.has_begun(),
            vitals: self.vitals(),
            toolchains: self.toolchains.describe().into_iter().map(listed).collect(),
            histories: self.activity.histories(),
        }
    }

    pub fn vitals(&self) -> Vitals {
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
            bucket: self.storage.as_ref().map(|it| it.status(false)).map(|status| BucketVitals {
                trouble: [status.trouble, status.write_refusal]
                    .into_iter()
                    .find(|it| !it.is_empty()),
                errors: status.errors,
                waiting: status.waiting_uploads,
            }),
        }
    }
}

/// A tier that holds nothing, and keeps the figures of one namespace.
struct Figures {
    replica: Arc<Replica>,
    namespace: String,
}

#[async_trait]
impl Tier for Figures {
    async fn lookup(&self, _: Digest, _: &[Digest]) -> Option<Candidates> {
        None
    }

    async fn fetch(&self, _: &Candidate, _: u64) -> Option<Bytes> {
        None
    }

    async fn put(&self, entry: &Entry, _: &Bytes) -> std::io::Result<()> {
        self.replica.activity.record_entry(&self.namespace, entry.key, &entry.into());
        Ok(())
    }

    fn count(&self, subject: Subject, event: Event) {
        let usage = match event {
            Event::Hit(entry) | Event::HitElsewhere(entry) => {
                Usage { hits: 1, saved_micros: entry.compile_micros, ..Usage::default() }
            }
            Event::Miss => Usage { misses: 1, ..Usage::default() },
            Event::Changed(_) => return,
        };
        self.replica.activity.record_usage(&self.namespace, subject.compiler, &usage);
    }
}
