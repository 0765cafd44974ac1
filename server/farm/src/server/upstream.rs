//! The farm behind a replica, as an office has its studio's. It serves one namespace: that of the
//! replica's token there.

use super::ledger::Ledger;
use crate::client::link::LinkError;
use crate::client::uplink::Uplink;
use crate::outbox::{Name, Outbox};
use crate::packing::load_packed;
use bytes::Bytes;
use shadercache_actions::candidates_of;
use shadercache_engine::{Caller, Candidate, Candidates, Context, Tier, async_trait};
use shadercache_model::{Digest, Entry, Role};
use shadercache_proto::{Parcel, PurgeRule, SharedEntry};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

const PURGE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Upstream {
    /// Its keys are the workstations' own, as the farm folds in the namespace itself.
    pub outbox: Outbox,
    uplink: Arc<Uplink>,
    ledger: Arc<Ledger>,
    purges_taken: AtomicUsize,
}

impl Upstream {
    pub fn new(uplink: Arc<Uplink>, ledger: Arc<Ledger>) -> Self {
        Self { outbox: Outbox::default(), uplink, ledger, purges_taken: AtomicUsize::new(0) }
    }

    /// The tier for one key of a workstation's, if the farm is this caller's.
    pub fn tier(self: &Arc<Self>, caller: &Caller, plain_key: Digest) -> Option<Arc<dyn Tier>> {
        let is_served = self.uplink.link.handshake().welcome.namespace == caller.namespace;
        is_served.then(|| Arc::new(UpstreamTier { upstream: self.clone(), plain_key }) as _)
    }

    /// Passes a new entry on, if the token there may write.
    pub fn forward(&self, caller: &Caller, plain_key: Digest, id: Digest) {
        let handshake = self.uplink.link.handshake();
        let namespace = &handshake.welcome.namespace;
        if namespace.is_empty() || (*namespace == caller.namespace && handshake.may(Role::Write)) {
            self.outbox.push((plain_key, id));
        }
    }

    pub async fn run(&self) {
        let follow_purges = async {
            loop {
                self.take_purges();
                tokio::time::sleep(PURGE_INTERVAL).await;
            }
        };
        tokio::join!(follow_purges, self.outbox.run(|name| self.send(name)));
    }

    /// From the ledger they reach this replica's store and its workstations.
    fn take_purges(&self) {
        let handshake = self.uplink.link.handshake();
        let (rules, namespace) = (&handshake.welcome.purges, &handshake.welcome.namespace);
        if self.purges_taken.load(Relaxed) == rules.len() {
            return;
        }
        let ours = |rule: &PurgeRule| PurgeRule { namespace: namespace.clone(), ..rule.clone() };
        if let Err(error) = self.ledger.add(rules.iter().map(ours).collect()) {
            tracing::warn!("cannot save the purges: {error}");
        }
        self.purges_taken.store(rules.len(), Relaxed);
    }

    async fn send(&self, (plain_key, id): Name) -> Result<(), LinkError> {
        let Uplink { link, engine, host, .. } = &*self.uplink;
        link.greet().await?;
        self.take_purges();
        let handshake = link.handshake();
        let context = Context::new(Caller::peer(Role::Read, &handshake.welcome.namespace, ""));
        if context.caller.is_local() || !handshake.may(Role::Write) {
            return Ok(());
        }
        let loaded = load_packed(engine.local(), context.caller.scoped(plain_key), id).await;
        let admitted = loaded.filter(|(entry, _)| engine.admits(&context, engine.local(), entry));
        let Some((entry, packed)) = admitted else { return Ok(()) };
        let entry = Entry { key: plain_key, producer: host.clone(), ..entry };
        link.upload(plain_key, Parcel { entry: Some(SharedEntry::from(&entry)), packed }).await
    }
}

/// A namespace cannot be taken out of a key again, so each request brings its plain one.
struct UpstreamTier {
    upstream: Arc<Upstream>,
    plain_key: Digest,
}

#[async_trait]
impl Tier for UpstreamTier {
    async fn lookup(&self, key: Digest, known: &[Digest]) -> Option<Candidates> {
        let found = self.upstream.uplink.lookup(self.plain_key, known).await?;
        self.upstream.take_purges();
        let ours = |(_, theirs): (_, &Candidate)| Candidate {
            entry: Entry { key, origin: String::new(), ..theirs.entry.clone() },
            packed: theirs.packed.clone(),
        };
        Some(candidates_of(found.manifest.iter().map(ours), found.more))
    }

    async fn fetch(&self, candidate: &Candidate, max_bytes: u64) -> Option<Bytes> {
        let mut theirs = candidate.clone();
        theirs.entry.key = self.plain_key;
        self.upstream.uplink.fetch(&theirs, max_bytes).await
    }

    async fn put(&self, entry: &Entry, _: &Bytes) -> std::io::Result<()> {
        self.upstream.outbox.push((self.plain_key, entry.id));
        Ok(())
    }
}
