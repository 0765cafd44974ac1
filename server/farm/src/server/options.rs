//! The options that make the daemon a replica.

use super::activity::Activity;
use super::bucket::Bucket;
use super::ledger::Ledger;
use super::listener::{ListenOptions, Listener};
use super::port::Port;
use super::replica::Replica;
use crate::known_purges::KnownPurges;
use crate::outbox::Outbox;
use anyhow::{Result, ensure};
use quick_cache::sync::Cache as Memory;
use shadercache_actions::{Compilers, ListedToolchains};
use shadercache_engine::{BySize, Shutdown};
use shadercache_settings::Settings;
use shadercache_store::Store;
use std::sync::Arc;

const SOURCE_MEMORY: u64 = 512 << 20;
const SOURCE_FILES: usize = 50_000;

#[derive(clap::Args)]
#[command(next_help_heading = "As a farm")]
pub struct FarmOptions {
    #[command(flatten)]
    listen: ListenOptions,
    /// The object store of all replicas, such as s3://BUCKET/PREFIX?region=REGION
    #[arg(long, value_name = "URL")]
    shared_store: Option<String>,

    /// A compiler or tool that peers may have run, in a sandbox. Repeat it for each
    #[arg(long, value_name = "[NAME=]PATH", requires = "listen")]
    toolchain: Vec<String>,
}

impl FarmOptions {
    pub fn is_replica(&self) -> bool {
        self.listen.listen.is_some() || self.shared_store.is_some()
    }

    /// Starts the replica, and returns it with its port if it has one.
    pub async fn open(
        &self,
        settings: &Settings,
        compilers: Arc<Compilers>,
        store: Arc<Store>,
        purges: &KnownPurges,
        shutdown: Shutdown,
    ) -> Result<(Arc<Replica>, Option<Port>)> {
        let listener = Listener::open(&self.listen).await?;
        let bucket = self.shared_store.as_deref().map(Bucket::open).transpose()?;
        let file = settings.dir.join("purges");
        let (ledger, is_damaged) = Ledger::open(file.clone());
        // A failure is logged, and the replica starts on its own disk.
        let is_synced = match &bucket {
            Some(bucket) => bucket.sync(&ledger).await.is_ok(),
            None => false,
        };
        ensure!(
            is_synced || !is_damaged,
            "{} is damaged, so purged results could be served: remove it, and repeat the purges",
            file.display()
        );
        let replica = Arc::new(Replica {
            toolchains: ListedToolchains::identify(&self.toolchain, &compilers.workers.runner)?
                .into(),
            compilers,
            store,
            shutdown,
            limits: settings.limits(),
            ledger: purges.ledger.get_or_init(|| ledger.into()).clone(),
            bucket,
            outbox: Outbox::default(),
            activity: Activity::default(),
            sources: Memory::with_weighter(SOURCE_FILES, SOURCE_MEMORY, BySize),
            presence: Arc::default(),
        });
        tokio::spawn(replica.clone().run());
        Ok((replica.clone(), listener.map(|listener| Port { replica, listener })))
    }
}
