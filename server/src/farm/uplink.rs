//! A workstation's farms: one tier for each pair of address and token that its callers have used.

use super::tier::{self, Tier, Whence, created_micros, shared_entry};
use crate::caller::Caller;
use crate::daemon::Daemon;
use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use quick_cache::sync::Cache as Memory;
use shadercache_farm::link::Link;
use shadercache_farm::outbox::{Name, Stuck};
use shadercache_farm::packing::unpack_result;
use shadercache_key::Digest;
use shadercache_proto::{Candidates, FarmAccess, Parcel, Question, Role, SharedEntry};
use shadercache_store::{Entry, Shelf};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::AbortHandle;

/// Jobs may each bring a token of their own, so links do not stay for ever.
const UNUSED_LINK_TIME: Duration = Duration::from_secs(3600);
const REMEMBERED_UPLOADS: usize = 20_000;

pub struct Uplinks {
    folder: PathBuf,
    open: Mutex<HashMap<FarmAccess, Open>>,
}

struct Open {
    uplink: Arc<Uplink>,
    task: AbortHandle,
    used: Instant,
}

pub struct Uplink {
    pub link: Link,
    /// This machine, as the farm records it.
    pub host: String,
    /// What each compiler has looked at on this machine outside any build, and so will again.
    pub habits: Mutex<HashMap<String, HashSet<Question>>>,
    daemon: Arc<Daemon>,
    published: Memory<Name, ()>,
}

impl Uplinks {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, open: Mutex::default() }
    }

    pub fn get(&self, daemon: &Arc<Daemon>, access: &FarmAccess) -> Arc<Uplink> {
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
            link: Link::new(&access, &self.folder),
            host: rustix::system::uname().nodename().to_string_lossy().into(),
            habits: Mutex::default(),
            daemon: daemon.clone(),
            published: Memory::new(REMEMBERED_UPLOADS),
        });
        let task = tokio::spawn(uplink.clone().run()).abort_handle();
        open.insert(access, Open { uplink: uplink.clone(), task, used: Instant::now() });
        uplink
    }

    pub async fn flush(&self) -> Result<(), Stuck> {
        let all: Vec<_> = self.open.lock().values().map(|open| open.uplink.clone()).collect();
        join_all(all.iter().map(|uplink| uplink.flush())).await.into_iter().collect()
    }

    pub fn close(&self) {
        self.open.lock().drain().for_each(|(_, open)| open.task.abort());
    }
}

impl Uplink {
    pub async fn flush(&self) -> Result<(), Stuck> {
        tokio::join!(self.link.outbox.flush(), self.link.tell()).0
    }

    /// A compile is right for any farm. A value that a harness put is meant only for its own.
    fn may_upload(&self, entry: &Entry) -> bool {
        let origin = if entry.shelf == Shelf::Caller { self.origin() } else { "" };
        entry.origin == origin && is_made_here(entry)
    }

    async fn run(self: Arc<Self>) {
        tokio::join!(self.link.run(), self.link.outbox.run(|name| self.upload(name)));
    }

    async fn upload(&self, (key, id): Name) -> Result<(), String> {
        // Neither the role nor the purges are sure before the farm has answered.
        self.link.greet().await?;
        if !self.link.standing().may(Role::Write) {
            return Ok(());
        }
        let loaded = tier::load(&self.daemon, key, id).await;
        let is_ours = |(entry, _): &(Entry, Bytes)| self.may_upload(entry) && self.admits(entry);
        let Some((entry, packed)) = loaded.filter(is_ours) else { return Ok(()) };
        let entry = SharedEntry { producer: self.host.clone(), ..shared_entry(&entry) };
        self.link.upload(key, Parcel { entry: Some(entry), packed }).await
    }
}

#[tonic::async_trait]
impl Tier for Uplink {
    fn origin(&self) -> &str {
        &self.link.origin
    }

    fn admits(&self, entry: &Entry) -> bool {
        let (standing, key, created) = (self.link.standing(), &entry.key.0, created_micros(entry));
        // Another token fetched or put it, perhaps in a namespace that this job does not trust.
        if !entry.origin.is_empty() && entry.origin != self.origin() {
            return false;
        }
        let is_purged = match is_made_here(entry) {
            true => standing.purged_own(key, &self.host, created),
            false => standing.purged(key, &entry.producer, created),
        };
        if is_purged {
            self.daemon.cache.store.remove(&entry.key, Some(&entry.id));
        }
        !is_purged
    }

    async fn candidates(&self, key: Digest, known: &[Digest]) -> Option<Candidates> {
        let mut candidates = self.link.lookup(key, known).await?;
        // This replica may not have heard of a purge yet.
        let standing = self.link.standing();
        let is_purged = |it: &SharedEntry| standing.purged(&key.0, &it.producer, it.created_micros);
        candidates.parcels.retain(|parcel| !parcel.entry.as_ref().is_none_or(is_purged));
        Some(candidates)
    }

    async fn result(&self, key: Digest, candidate: &Parcel, limit: u64) -> Option<Bytes> {
        let entry = candidate.entry.as_ref()?;
        let packed = match candidate.packed.is_empty() {
            true => self.link.fetch(key, Digest::of(&entry.trace), limit).await?,
            false => candidate.packed.clone(),
        };
        unpack_result(entry, &packed, limit)
            .inspect_err(|error| tracing::warn!("the farm sent a bad result: {error}"))
            .ok()
    }

    fn publish(&self, entry: &Entry) {
        if self.link.may_come_to_write() {
            self.published.insert((entry.key, entry.id), ());
            self.link.outbox.push((entry.key, entry.id));
        }
    }

    fn note_hit(&self, entry: &Entry, whence: Whence) {
        if whence == Whence::Tier {
            self.link.note_hit(entry.compile_micros);
        } else if entry.shelf == Shelf::Compiled
            && self.may_upload(entry)
            && self.published.get(&(entry.key, entry.id)).is_none()
        {
            // It may have been compiled before this machine had a farm, or while that was down.
            self.publish(entry);
        }
    }

    fn note_miss(&self) {
        self.link.note_miss();
    }

    fn note_changes(&self, files: Vec<String>) {
        self.link.note_changes(files);
    }
}

fn is_made_here(entry: &Entry) -> bool {
    entry.origin.is_empty() || entry.producer == Caller::local().name
}
