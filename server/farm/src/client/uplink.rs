//! A workstation's farms: one tier for each pair of address and token that its callers have used.

use super::link::{Link, LinkError};
use crate::known_purges::{KnownPurges, is_made_here};
use crate::offer::PrefetchHints;
use crate::outbox::{Name, Stuck};
use crate::packing::{load_packed, unpack_checked};
use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use quick_cache::sync::Cache as Memory;
use shadercache_actions::candidates_of;
use shadercache_engine::{
    Caller, Candidate, Candidates, Claim, Context, Distance, Engine, Event, Subject, Tier,
    async_trait,
};
use shadercache_model::{Digest, Entry, EntryKind, FarmAccess, Role};
use shadercache_proto::{Parcel, SharedEntry};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::AbortHandle;

/// Jobs may each bring a token of their own, so links do not stay for ever.
const UNUSED_LINK_TIME: Duration = Duration::from_secs(3600);
const REMEMBERED_UPLOADS: usize = 20_000;

pub struct Uplinks {
    engine: Arc<Engine>,
    purges: Arc<KnownPurges>,
    open: Mutex<HashMap<FarmAccess, Open>>,
}

struct Open {
    uplink: Arc<Uplink>,
    task: AbortHandle,
    used: Instant,
}

pub struct Uplink {
    pub link: Link,
    pub engine: Arc<Engine>,
    /// This machine, as the farm records it.
    pub host: String,
    pub prefetch_hints: PrefetchHints,
    published: Memory<Name, ()>,
    purges: Arc<KnownPurges>,
}

impl Uplinks {
    pub fn new(engine: Arc<Engine>, purges: Arc<KnownPurges>) -> Self {
        Self { engine, purges, open: Mutex::default() }
    }

    pub fn get(&self, access: &FarmAccess) -> Arc<Uplink> {
        let access = FarmAccess { remote_compile: false, ..access.clone() };
        let mut open = self.open.lock();
        if let Some(known) = open.get_mut(&access) {
            known.used = Instant::now();
            return known.uplink.clone();
        }
        let is_spent = |_: &FarmAccess, open: &mut Open| {
            // This table and the link's own task hold it; a third would be a running request.
            Arc::strong_count(&open.uplink) <= 2 && open.used.elapsed() > UNUSED_LINK_TIME
        };
        open.extract_if(is_spent).for_each(|(_, spent)| spent.task.abort());
        let uplink = Arc::new(Uplink {
            link: Link::new(&access, |origin| self.purges.handshake(origin)),
            engine: self.engine.clone(),
            host: self.purges.host.clone(),
            prefetch_hints: PrefetchHints::default(),
            published: Memory::new(REMEMBERED_UPLOADS),
            purges: self.purges.clone(),
        });
        let farm = || Digest::of(access.url.as_bytes()).to_string();
        self.purges.handshake(uplink.origin()).farm.get_or_init(farm);
        uplink.link.outbox.keep_in(&self.purges.backlogs, uplink.origin());
        let task = tokio::spawn(uplink.clone().run()).abort_handle();
        open.insert(access, Open { uplink: uplink.clone(), task, used: Instant::now() });
        uplink
    }

    pub async fn flush(&self) -> Result<(), Stuck> {
        let all: Vec<_> = self.open.lock().values().map(|open| open.uplink.clone()).collect();
        join_all(all.iter().map(|uplink| uplink.flush())).await.into_iter().collect()
    }
}

impl Uplink {
    pub async fn flush(&self) -> Result<(), Stuck> {
        if self.link.may_come_to_write() {
            self.engine.save_prefetch_list(self).await;
        }
        tokio::join!(self.link.outbox.flush(), self.link.tell()).0
    }

    /// What the farm sent under `key`, as the engine takes it.
    pub fn candidates(&self, key: Digest, sent: Vec<Parcel>, more: bool) -> Candidates {
        let candidate = |Parcel { entry, packed }| {
            Some(Candidate { entry: entry?.into_entry(key, self.origin())?, packed })
        };
        candidates_of(sent.into_iter().filter_map(candidate), more)
    }

    /// A compile is right for any farm. A value that a harness put is meant only for its own.
    fn may_upload(&self, entry: &Entry) -> bool {
        let origin = if entry.kind == EntryKind::Caller { self.origin() } else { "" };
        entry.origin == origin && is_made_here(entry)
    }

    fn publish(&self, entry: &Entry) {
        if self.link.may_come_to_write() {
            self.published.insert((entry.key, entry.id), ());
            self.link.outbox.push((entry.key, entry.id));
        }
    }

    async fn run(self: Arc<Self>) {
        tokio::join!(self.link.run(), self.link.outbox.run(|name| self.upload(name)));
    }

    async fn upload(self: &Arc<Self>, (key, id): Name) -> Result<(), LinkError> {
        // Neither the role nor the purges are sure before the farm has answered.
        self.link.greet().await?;
        if !self.link.handshake().may(Role::Write) {
            self.link.note_cannot_write();
            return Ok(());
        }
        let context = Context { shared: vec![self.clone()], ..Context::new(Caller::local()) };
        let is_ours = |(entry, _): &(Entry, Bytes)| {
            self.may_upload(entry) && self.engine.admits(&context, self.engine.local(), entry)
        };
        let loaded = load_packed(self.engine.local(), key, id).await;
        let Some((entry, packed)) = loaded.filter(is_ours) else { return Ok(()) };
        let entry = SharedEntry { producer: self.host.clone(), ..SharedEntry::from(&entry) };
        self.link.upload(key, Parcel { entry: Some(entry), packed }).await
    }
}

#[async_trait]
impl Tier for Uplink {
    fn origin(&self) -> &str {
        &self.link.origin
    }

    fn distance(&self) -> Option<&Distance> {
        Some(self.link.distance())
    }

    /// A token that replaces another keeps the entries of their namespace.
    fn vouches_for(&self, origin: &str) -> bool {
        origin == self.origin()
            || (self.link.trouble() != Some(LinkError::Token)
                && self
                    .link
                    .handshake()
                    .reads_the_same_as(&self.purges.handshake(origin).current()))
    }

    async fn lookup(&self, key: Digest, known: &[Digest]) -> Option<Candidates> {
        let found = self.link.lookup(key, known).await?;
        tracing::debug!(entries = found.parcels.len(), "asked the farm");
        Some(self.candidates(key, found.parcels, found.more))
    }

    async fn fetch(
        &self,
        Candidate { entry, packed }: &Candidate,
        max_bytes: u64,
    ) -> Option<Bytes> {
        let mut packed = packed.clone();
        if packed.is_empty() {
            packed = self.link.fetch(entry.key, entry.id, max_bytes).await?;
        }
        let result = unpack_checked(entry.result, packed, max_bytes).await;
        result.inspect_err(|error| tracing::warn!("the farm sent a bad result: {error}")).ok()
    }

    async fn put(&self, entry: &Entry, _: &Bytes) -> std::io::Result<()> {
        if !self.link.may_come_to_write() && entry.kind == EntryKind::Compiled {
            self.link.note_cannot_write();
        }
        self.publish(entry);
        Ok(())
    }

    async fn claim(&self, key: Digest, will_publish: bool) -> Claim {
        self.link.claim(key, will_publish).await.unwrap_or(Claim::Unheard)
    }

    fn note(&self, event: Event) {
        match event {
            Event::Hit(_) => self.link.count(|status| status.hits += 1),
            // It may have been compiled before this machine had a farm, or while that was down.
            Event::HitElsewhere(entry) => {
                let is_shareable = entry.kind == EntryKind::Compiled && self.may_upload(entry);
                if is_shareable && self.published.get(&(entry.key, entry.id)).is_none() {
                    self.publish(entry);
                }
            }
            Event::Miss | Event::Changed(_) => {}
        }
    }

    fn count(&self, subject: Subject, event: Event) {
        self.link.untold.count(subject, event);
    }
}
