//! The options that make the daemon a replica.

use super::activity::Activity;
use super::ledger::Ledger;
use super::listener::{ListenOptions, Listener};
use super::port::Port;
use super::replica::Replica;
use super::roster::Roster;
use super::shares::{ShareOptions, Shares};
use super::upstream::Upstream;
use crate::client::uplink::Uplinks;
use crate::known_purges::KnownPurges;
use crate::storage::address::Address;
use crate::storage::error::StorageError;
use crate::storage::tier::{Storage, User};
use anyhow::{Context, Result, bail, ensure};
use quick_cache::sync::Cache as Memory;
use shadercache_actions::{Compilers, ListedToolchains};
use shadercache_engine::{BySize, Shutdown};
use shadercache_model::StorageAccess;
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
    /// The storage service of all replicas, such as s3://BUCKET/PREFIX?region=REGION
    #[arg(long, value_name = "URL")]
    shared_store: Option<String>,

    /// A farm behind this one. SHADERCACHE_TOKEN and the TLS settings are used for it
    #[arg(long, value_name = "URL", requires = "listen")]
    upstream: Option<String>,

    /// A compiler or tool that peers may have run, in a sandbox. Repeat it for each
    #[arg(long, value_name = "[NAME=]PATH", requires = "listen")]
    toolchain: Vec<String>,

    /// This replica's name on the status page [default: HOST:PORT]
    #[arg(long, value_name = "NAME", requires = "listen")]
    name: Option<String>,

    #[command(flatten)]
    shares: ShareOptions,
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
        purges: &Arc<KnownPurges>,
        shutdown: Shutdown,
    ) -> Result<(Arc<Replica>, Option<Port>)> {
        let listener = Listener::open(&self.listen).await?;
        let file = settings.dir.join("purges");
        let (ledger, is_damaged) = Ledger::open(file.clone());
        let ledger = purges.ledger.get_or_init(|| ledger.into()).clone();
        let (engine, mut activity) = (compilers.engine.clone(), Activity::default());
        let storage = self.storage_access()?.map(|access| {
            let mut storage = Storage::new(&access, User::Replica, engine.clone(), ledger.clone());
            storage.reads = activity.totals.bucket_reads.clone();
            storage.outbox.keep_in(&purges.backlogs, "shared-store");
            Arc::new(storage)
        });
        let is_synced = match &storage {
            None => false,
            Some(storage) => match storage.sync().await {
                Err(why @ StorageError::Settings(_)) => bail!("--shared-store is unusable: {why}"),
                // A failure is logged, and the replica starts on its own disk.
                synced => synced.is_ok(),
            },
        };
        ensure!(
            is_synced || !is_damaged,
            "{} is damaged, so purged results could be served: remove it, and repeat the purges",
            file.display()
        );
        let mut upstream = None;
        if let Some(url) = &self.upstream {
            let access = Settings::load_with("SERVER", url)?.preferences.farm;
            let uplink =
                Uplinks::new(engine, purges.clone()).get(&access.context("--upstream is empty")?);
            uplink.link.probe().await;
            let opened = upstream.insert(Arc::new(Upstream::new(uplink, ledger.clone()))).clone();
            opened.outbox.keep_in(&purges.backlogs, "upstream");
            tokio::spawn(async move { opened.run().await });
        }
        if let Some(storage) = &storage {
            tokio::spawn(storage.clone().run());
        }
        let port = listener.as_ref().map(Listener::port).transpose()?;
        let name = self.name.clone().or(port.map(|port| format!("{}:{port}", purges.host)));
        let (roster, histories) =
            Roster::open(settings.dir.join("activity"), name, storage.clone());
        activity.restore(histories);
        let replica = Arc::new(Replica {
            toolchains: ListedToolchains::identify(&self.toolchain, &compilers.workers.runner)?
                .into(),
            compilers,
            store,
            shutdown,
            limits: settings.limits(),
            ledger,
            storage,
            upstream,
            activity,
            roster,
            shares: Shares::new(&self.shares, settings.limits()),
            claims: Default::default(),
            sources: Memory::with_weighter(SOURCE_FILES, SOURCE_MEMORY, BySize),
            presence: Arc::default(),
        });
        tokio::spawn(replica.toolchains.clone().follow(replica.compilers.workers.clone()));
        Ok((replica.clone(), listener.map(|listener| Port { replica, listener })))
    }

    /// With the credentials of the daemon's own environment.
    fn storage_access(&self) -> Result<Option<StorageAccess>> {
        let Some(url) = &self.shared_store else { return Ok(None) };
        let access = Settings::load_with("STORAGE", url)?.preferences.storage.unwrap_or_default();
        let address = Address::parse(&access).context("--shared-store is unusable")?;
        ensure!(
            !address.has_secret_in_url(),
            "--shared-store shows in process lists, so it takes no secret; set AWS_ACCESS_KEY_ID \
             and AWS_SECRET_ACCESS_KEY, their like for your cloud, or SHADERCACHE_STORAGE_TOKEN"
        );
        Ok(Some(access))
    }
}
