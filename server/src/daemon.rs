//! What all requests share.

use crate::cache::Cache;
use crate::caller::Caller;
use crate::flight::Flights;
use crate::journal::Journal;
use crate::statistics::Recorder;
use anyhow::Result;
use parking_lot::Mutex;
use shadercache_proto::Preferences;
use shadercache_run::Runner;
use shadercache_settings::Settings;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Notify, Semaphore};
use tonic::Status;

pub struct Daemon {
    pub cache: Cache,
    pub flights: Flights,
    pub journal: Journal,
    pub runner: Runner,
    pub statistics: Recorder,
    pub activity: Activity,
    pub stop: Notify,
    /// One permit for each core.
    cores: Arc<Semaphore>,
}

impl Daemon {
    pub fn open(settings: &Settings) -> Result<Self> {
        let places = settings.places();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            cache: Cache::open(&places.store(), settings.preferences.max_size)?,
            flights: Flights::default(),
            journal: Journal::new(&places.private),
            runner: Runner::new(&places.private, cores),
            statistics: Recorder::open(places.private.join("statistics")),
            activity: Activity(Mutex::new(Instant::now())),
            stop: Notify::new(),
            cores: Arc::new(Semaphore::new(cores)),
        })
    }

    /// A local caller's settings hold for the store from now on.
    pub fn adopt(&self, caller: &Caller, preferences: &Preferences) {
        if caller.is_local && preferences.max_size > 0 {
            self.cache.store.set_max_size(preferences.max_size);
        }
    }

    /// Runs compilers on a thread of their own, once a core is free.
    pub async fn on_a_core<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let permit = self
            .cores
            .clone()
            .acquire_owned()
            .await
            .map_err(|_| Status::unavailable("stopping"))?;
        self.blocking(move |daemon| {
            let _permit = permit;
            work(daemon)
        })
        .await
    }

    /// For work that would hold up other requests.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let daemon = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&daemon)).await;
        done.map_err(|error| Status::internal(error.to_string()))
    }

    pub fn save(&self) {
        self.statistics.save();
        self.cache.store.flush();
    }
}

/// When the daemon last had work.
pub struct Activity(Mutex<Instant>);

impl Activity {
    pub fn note(&self) {
        *self.0.lock() = Instant::now();
    }

    pub fn idle_for(&self) -> Duration {
        self.0.lock().elapsed()
    }
}
