//! Builds the parts of a daemon. Each service takes only those that it uses.

use crate::replacement::Replacement;
use crate::statistics::StatisticsFiles;
use anyhow::Result;
use shadercache_actions::{Compilers, Journal, LocalTier, ToolResolver, Workers, open_local_tier};
use shadercache_engine::{Engine, Shutdown};
use shadercache_farm::{Farm, FarmOptions, KnownPurges, Port};
use shadercache_settings::{Places, Settings};
use shadercache_store::Store;
use std::sync::Arc;

pub struct Parts {
    pub places: Places,
    pub store: Arc<Store>,
    pub local_tier: Arc<LocalTier>,
    pub compilers: Arc<Compilers>,
    pub farm: Arc<Farm>,
    pub purges: Arc<KnownPurges>,
    pub shutdown: Shutdown,
    pub statistics: StatisticsFiles,
    pub replacement: Arc<Replacement>,
}

impl Parts {
    /// Also returns the TCP port, if the options ask for one. A daemon is replaceable if a client
    /// started it, and so would start another.
    pub async fn open(
        settings: &Settings,
        options: &FarmOptions,
        is_replaceable: bool,
    ) -> Result<(Self, Option<Port>)> {
        let places = settings.places();
        let store = Arc::new(Store::open(&places.store(), settings.preferences.max_size)?);
        let local_tier = open_local_tier(&store);
        let purges = Arc::new(KnownPurges::load(&places));
        let (statistics, counters) = StatisticsFiles::open(&places.private);
        let engine =
            Arc::new(Engine::new(local_tier.clone(), purges.clone(), counters, settings.jobs()));
        let workers =
            Arc::new(Workers::new(&places.private, settings.jobs(), settings.worker_memory));
        let compilers = Arc::new(Compilers {
            engine: engine.clone(),
            tools: Arc::new(ToolResolver::new(&places.private)),
            workers,
            journal: Arc::new(Journal::new(&places.private, store.clone())),
        });
        let shutdown = Shutdown::default();
        let replacement =
            Arc::new(Replacement::new(is_replaceable, places.socket(), shutdown.clone()));
        let (mut replica, mut port) = (None, None);
        if options.is_replica() {
            let opened =
                options.open(settings, compilers.clone(), store.clone(), &purges, shutdown.clone());
            let opened = opened.await?;
            (replica, port) = (Some(opened.0), opened.1);
        }
        let farm = Arc::new(Farm::new(compilers.clone(), purges.clone(), replica));
        Ok((
            Self {
                places,
                store,
                local_tier,
                compilers,
                farm,
                purges,
                shutdown,
                statistics,
                replacement,
            },
            port,
        ))
    }
}
