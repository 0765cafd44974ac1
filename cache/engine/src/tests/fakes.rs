//! Tiers, executors and an action that live in memory and take their time from tokio's clock.

use crate::*;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::Shared;
use parking_lot::Mutex;
use shadercache_key::Manifest;
use shadercache_model::{
    Contributor, Digest, Entry, EntryKind, ManifestEntry, NotStored, RequestError,
};
use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;

/// Compiles `source` while a header has the given content. An output that starts with `error`
/// is a failure, and one that starts with `rejected` a failure that is remembered.
pub struct Compile {
    pub source: &'static str,
    pub header: &'static str,
}

pub fn compile(source: &'static str) -> Arc<Compile> {
    Arc::new(Compile { source, header: "header" })
}

impl Action for Compile {
    type Output = String;
    const KIND: EntryKind = EntryKind::Compiled;

    fn key(&self) -> Digest {
        Digest::of(self.source.as_bytes())
    }

    fn label(&self) -> String {
        self.source.into()
    }

    async fn matching(
        &self,
        all: &Manifest<Candidate>,
        _: Source,
    ) -> Result<Matches, RequestError> {
        let holding =
            all.iter().enumerate().filter(|(_, (_, it))| it.entry.manifest == self.header);
        let changed_files = all.iter().map(|_| "a.h".into()).take(1).collect();
        Ok(Matches { indexes: holding.map(|(index, _)| index).collect(), changed_files })
    }

    fn render(&self, _: &ManifestEntry, result: Bytes) -> Option<String> {
        String::from_utf8(result.into()).ok()
    }

    fn size(output: &String) -> usize {
        output.len()
    }

    fn record(&self, output: &String) -> Result<Record, NotStored> {
        let result = Bytes::from(output.clone());
        match output.split(' ').next() {
            Some("error") => Err(NotStored::Failed),
            Some("rejected") => Ok(Record::Rejection(result)),
            _ => Ok(Record::Entry { manifest: self.header.into(), result, compile_micros: 1000 }),
        }
    }

    fn compare(&self, _: &ManifestEntry, cached: &String, fresh: &String) -> Comparison {
        if cached == fresh { Comparison::Same } else { Comparison::Differs("the output".into()) }
    }
}

#[derive(Default)]
pub struct FakeTier {
    pub origin: &'static str,
    pub entries: Mutex<Vec<(Entry, Bytes)>>,
    pub events: Mutex<Vec<String>>,
    pub lookups: Mutex<usize>,
    /// Whether it gives one entry for each lookup.
    pub is_paged: bool,
    pub is_full: bool,
    /// Each of its entries was built on a remainder of these producers.
    pub contributors: &'static [&'static str],
    /// The compiles that a machine has claimed, each of which ends with a message or without.
    pub claims: Mutex<HashMap<Digest, Shared<oneshot::Receiver<()>>>>,
    pub claim_calls: Mutex<usize>,
}

impl FakeTier {
    pub fn count(&self) -> usize {
        self.entries.lock().len()
    }
}

#[async_trait]
impl Tier for FakeTier {
    fn origin(&self) -> &str {
        self.origin
    }

    async fn lookup(&self, key: Digest, known: &[Digest]) -> Option<Candidates> {
        *self.lookups.lock() += 1;
        let entries = self.entries.lock();
        let entries = entries.iter().rev().map(|(entry, _)| entry);
        let wanted = entries.filter(|entry| entry.key == key && !known.contains(&entry.id));
        let page = wanted.take(if self.is_paged { 1 } else { usize::MAX });
        let contributor = |&name: &&str| Contributor { producer: name.into(), created_micros: 0 };
        let contributors = self.contributors.iter().map(contributor).collect();
        let needs = ManifestEntry { contributors, ..ManifestEntry::default() };
        let manifest = page.map(|entry| (needs.clone(), entry.clone().into())).collect();
        Some(Candidates { manifest: Arc::new(manifest), more: self.is_paged })
    }

    async fn fetch(&self, candidate: &Candidate, max_bytes: u64) -> Option<Bytes> {
        let entries = self.entries.lock();
        let (_, result) = entries.iter().find(|(entry, _)| *entry == candidate.entry)?;
        let is_intact = Digest::of(result) == candidate.entry.result;
        (is_intact && result.len() as u64 <= max_bytes).then(|| result.clone())
    }

    async fn put(&self, entry: &Entry, result: &Bytes) -> io::Result<()> {
        if self.is_full {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.remove(entry);
        let origin = if self.origin.is_empty() { &entry.origin } else { self.origin };
        self.entries
            .lock()
            .push((Entry { origin: origin.into(), ..entry.clone() }, result.clone()));
        Ok(())
    }

    async fn claim(&self, key: Digest, will_publish: bool) -> Claim {
        *self.claim_calls.lock() += 1;
        let held =
            self.claims.lock().get(&key).filter(|&it| it.clone().now_or_never().is_none()).cloned();
        if let Some(held) = held {
            let _ = held.await;
            return Claim::Ended;
        }
        if !will_publish {
            return Claim::Unheard;
        }
        let (published, held) = oneshot::channel();
        self.claims.lock().insert(key, held.shared());
        Claim::Granted(published)
    }

    fn remove(&self, entry: &Entry) {
        self.entries.lock().retain(|(old, _)| (old.key, old.id) != (entry.key, entry.id));
    }

    fn note(&self, event: Event) {
        self.events.lock().push(match event {
            Event::Hit(_) => "hit".into(),
            Event::HitElsewhere(_) => "hit elsewhere".into(),
            Event::Miss => "miss".into(),
            Event::Changed([]) => return,
            Event::Changed(files) => format!("changed {}", files.concat()),
        });
    }
}

/// Takes `time`, and gives its `prefix`, the source and the header.
pub struct FakeExecutor {
    pub prefix: &'static str,
    pub time: Duration,
    pub runs: Mutex<Vec<Reuse>>,
}

impl FakeExecutor {
    pub fn new(prefix: &'static str) -> Self {
        Self { prefix, time: Duration::from_secs(1), runs: Mutex::default() }
    }

    pub fn count(&self) -> usize {
        self.runs.lock().len()
    }
}

#[async_trait]
impl Executor<Compile> for FakeExecutor {
    async fn execute(
        &self,
        _: &Context,
        action: &Arc<Compile>,
        reuse: Reuse,
    ) -> Result<Executed<String>, RequestError> {
        self.runs.lock().push(reuse);
        tokio::time::sleep(self.time).await;
        let output = format!("{} {} {}", self.prefix, action.source, action.header);
        match self.prefix {
            "decline" => Ok(Executed::Declined),
            "abort" => Err(RequestError::Aborted("it broke".into())),
            _ => Ok(Executed::Ran { output, warm: reuse == Reuse::All }),
        }
    }
}

/// Answers from a tier that the caller's lookups do not reach, or else under a key of its own.
pub struct FakeRemote<'a>(pub &'a Engine, pub Option<&'a FakeTier>);

#[async_trait]
impl Executor<Compile> for FakeRemote<'_> {
    fn is_remote(&self) -> bool {
        true
    }

    async fn execute(
        &self,
        context: &Context,
        action: &Arc<Compile>,
        _: Reuse,
    ) -> Result<Executed<String>, RequestError> {
        let Some(tier) = self.1 else {
            return Ok(Executed::Unkeyed { output: "unkeyed".into(), was_stored: false });
        };
        let found = tier.lookup(action.key(), &[]).await.unwrap();
        let hit = self.0.adopt(context, &**action, tier, &found).await?;
        Ok(hit.map_or(Executed::Declined, |hit| Executed::Adopted { hit, was_stored: false }))
    }
}

/// The labels of the entries, and the names of the contributors, that are void.
#[derive(Default)]
pub struct FakePurges(pub Mutex<Vec<&'static str>>);

impl PurgeRules for FakePurges {
    fn cover(&self, _: &str, entry: &Entry) -> bool {
        self.0.lock().contains(&entry.label.as_str())
    }

    fn cover_contributor(&self, _: &str, contributor: &Contributor) -> bool {
        self.0.lock().contains(&contributor.producer.as_str())
    }
}

/// One daemon.
pub struct Machine {
    pub engine: Engine,
    pub disk: Arc<FakeTier>,
    pub purges: Arc<FakePurges>,
    pub compiler: FakeExecutor,
}

impl Machine {
    pub fn new(prefix: &'static str) -> Self {
        Self::with_disk(prefix, FakeTier::default())
    }

    pub fn with_disk(prefix: &'static str, disk: FakeTier) -> Self {
        let (disk, purges) = (Arc::new(disk), Arc::<FakePurges>::default());
        let engine = Engine::new(disk.clone(), purges.clone(), Counters::default(), 2);
        Self { engine, disk, purges, compiler: FakeExecutor::new(prefix) }
    }

    pub async fn run(&self, context: &Context, action: &Arc<Compile>) -> Answer<String> {
        self.engine.get_or_compute(context, action, &[&self.compiler]).await.unwrap()
    }

    /// Hits, misses and compiles.
    pub fn counts(&self) -> [u64; 3] {
        let counted = self.engine.counters.read(false);
        [counted.hits, counted.misses, counted.compiles]
    }
}

pub fn local() -> Context {
    Context::new(Caller::local())
}

pub fn with_tier(tier: &Arc<FakeTier>) -> Context {
    Context { shared: vec![tier.clone()], ..local() }
}

pub fn farm(origin: &'static str) -> Arc<FakeTier> {
    Arc::new(FakeTier { origin, ..FakeTier::default() })
}
