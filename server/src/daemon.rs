//! What all requests share.

use crate::cache::Cache;
use crate::caller::Caller;
use crate::farm::Farm;
use crate::flight::Flights;
use crate::journal::Journal;
use crate::life::Life;
use crate::spares::Spares;
use crate::statistics::Recorder;
use crate::toolbox::Toolbox;
use anyhow::Result;
use shadercache_proto::Preferences;
use shadercache_run::Runner;
use shadercache_settings::{Places, Settings};
use std::sync::Arc;
use tokio::sync::Semaphore;
use tonic::Status;

const MAX_QUEUED_COMPILES: usize = 4096;
/// Storing less takes about as long as handing it to another thread.
const QUICK_PUT_BYTES: usize = 16 << 10;

pub struct Daemon {
    pub cache: Cache,
    pub farm: Farm,
    pub flights: Flights,
    pub journal: Journal,
    pub runner: Runner,
    pub spares: Spares,
    pub toolbox: Toolbox,
    pub statistics: Recorder,
    pub life: Life,
    pub places: Places,
    /// One permit for each core.
    cores: Arc<Semaphore>,
    /// One permit for each compile that may wait for a core.
    queue: Semaphore,
    core_count: usize,
}

/// How busy the cores are.
pub struct Load {
    pub cores: u64,
    pub running: u64,
    pub queued: u64,
}

impl Daemon {
    pub fn open(settings: &Settings, is_replaceable: bool) -> Result<Self> {
        let places = settings.places();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            cache: Cache::open(&places.store(), settings.preferences.max_size)?,
            farm: Farm::new(&places.private),
            flights: Flights::default(),
            journal: Journal::new(&places.private),
            runner: Runner::new(&places.private, cores),
            spares: Spares::new(&places.private),
            toolbox: Toolbox::new(&places.private),
            statistics: Recorder::open(places.private.join("statistics")),
            life: Life::new(is_replaceable),
            places,
            queue: Semaphore::new(MAX_QUEUED_COMPILES),
            cores: Arc::new(Semaphore::new(cores)),
            core_count: cores,
        })
    }

    /// A local caller's settings hold for the store from now on. A replica keeps its operator's.
    pub fn adopt(&self, caller: &Caller, preferences: &Preferences) {
        if caller.is_local && preferences.max_size > 0 && self.farm.replica().is_none() {
            self.cache.store.set_max_size(preferences.max_size);
        }
    }

    /// Runs compilers on a thread of their own, once a core is free.
    pub async fn on_a_core<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let queued = self.queue.try_acquire().map_err(|_| {
            Status::unavailable(format!(
                "the queue is at its limit of {MAX_QUEUED_COMPILES} compiles"
            ))
        })?;
        let permit = self
            .cores
            .clone()
            .acquire_owned()
            .await
            .map_err(|_| Status::unavailable("stopping"))?;
        drop(queued);
        self.blocking(move |daemon| {
            let _permit = permit;
            work(daemon)
        })
        .await
    }

    pub fn load(&self) -> Load {
        let running = self.core_count - self.cores.available_permits();
        let queued = MAX_QUEUED_COMPILES - self.queue.available_permits();
        Load { cores: self.core_count as u64, running: running as u64, queued: queued as u64 }
    }

    /// For work that puts this many bytes into the store.
    pub async fn storing<T: Send + 'static>(
        self: &Arc<Self>,
        bytes: usize,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, Status> {
        match bytes < QUICK_PUT_BYTES && self.cache.store.is_at_ease() {
            true => Ok(work(self)),
            false => self.blocking(work).await,
        }
    }

    /// For work that would hold up other requests.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let (daemon, _busy) = (self.clone(), self.life.busy());
        let done = tokio::task::spawn_blocking(move || work(&daemon)).await;
        done.map_err(|error| Status::internal(error.to_string()))
    }
}
