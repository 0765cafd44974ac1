//! Starts and ends the one daemon of a cache folder.

use crate::instance_lock::InstanceLock;
use crate::options::Options;
use crate::parts::Parts;
use crate::services::Services;
use crate::{logging, runtime, watchdog};
use anyhow::{Context, Result};
use shadercache_platform::daemonize::{self, ShutdownSignals};
use shadercache_platform::local_socket::Listener;
use shadercache_settings::{Settings, check_max_size};
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);
/// Clients whose requests are still running after this compile by themselves. The files in
/// deploy/ wait 90 s.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(75);
/// For the requests and then for the uploads, while clients wait 8 s for the next daemon.
const MAKING_WAY_TIMEOUTS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];
/// For the last answers to leave, when a connection stays open after them.
const LINGER: Duration = Duration::from_millis(300);

/// Returns when the daemon has ended.
pub fn run(options: Options) -> Result<()> {
    let for_client = options.for_client.is_some();
    if for_client {
        daemonize::shed();
    }
    daemonize::prepare();
    let runtime = runtime::start()?;
    let signals = runtime.block_on(async { ShutdownSignals::catch() })?;
    let settings = settings(&options)?;
    let places = settings.places();
    let mut instance = InstanceLock::take(&places)?;
    if for_client {
        logging::to_file(&options.log, &places, settings.log_level);
    } else {
        logging::to_standard_error(&options.log, settings.log_level);
    }
    for name in &settings.unknown_variables {
        tracing::warn!("{name} is not a setting");
    }
    if options.farm.is_replica() {
        // Tokens and certificates reload by themselves, but habit sends this signal.
        runtime.block_on(async { signals.survive_reload() })?;
    }
    let (parts, port) = runtime.block_on(Parts::open(&settings, &options.farm, for_client))?;
    let services = runtime.block_on(Services::new(&parts, &settings));
    let listener = runtime.block_on(async { instance.listen() })?;
    if for_client {
        daemonize::detach()?;
    }
    watchdog::watch(&parts.store, runtime.handle().clone());
    let idle_time = for_client.then_some(settings.idle_time);
    let mut host = Host { parts, services, instance, idle_time, servers: JoinSet::new() };
    if let Some(port) = port {
        host.servers.spawn_on(port.serve(host.services.routes.clone()), runtime.handle());
    }
    let served = runtime.block_on(host.serve(listener, signals));

    runtime.shutdown_timeout(Duration::from_secs(2));
    host.parts.compilers.workers.runner.retire_all_workers();
    host.parts.store.flush();
    if host.instance.holds() {
        host.parts.statistics.close(&host.parts.compilers.engine.counters);
    }
    served
}

fn settings(options: &Options) -> Result<Settings> {
    let mut settings = match options.for_client.as_deref() {
        Some(&[idle_millis, max_size, ref workers @ ..]) => {
            let mut settings = Settings::in_folder(Default::default());
            settings.idle_time = Duration::from_millis(idle_millis);
            settings.preferences.max_size = check_max_size(max_size).context("max_size")?;
            // A harness may be linked to an older library, which passes neither.
            if let &[jobs, worker_memory] = workers {
                settings.jobs = Some(jobs as usize).filter(|&jobs| jobs > 0);
                settings.worker_memory = worker_memory;
            }
            settings
        }
        _ => Settings::load()?,
    };
    if options.dir.is_some() {
        settings.private.clone_from(&options.private);
    }
    settings.log_level = options.log_level.unwrap_or(settings.log_level);
    settings.dir = std::path::absolute(options.dir.as_ref().unwrap_or(&settings.dir))?;
    Ok(settings)
}

struct Host {
    parts: Parts,
    services: Services,
    instance: InstanceLock,
    /// Absent for a daemon in the foreground, which stays.
    idle_time: Option<Duration>,
    /// Each ends when the daemon is ending and its connections have closed.
    servers: JoinSet<Result<()>>,
}

impl Host {
    async fn serve(&mut self, listener: Listener, mut signals: ShutdownSignals) -> Result<()> {
        self.serve_locally(listener);
        let shutdown = self.parts.shutdown.clone();
        let mut outcome = Ok(());
        loop {
            tokio::select! {
                biased;
                () = shutdown.begun() => break,
                name = signals.next() => shutdown.begin(name),
                Some(ended) = self.servers.join_next() => {
                    outcome = ended.context("a listener failed").flatten();
                    shutdown.begin("a listener has ended");
                }
                () = sleep(UPKEEP_INTERVAL) => self.upkeep(),
            }
        }
        self.instance.stop_listening();
        tokio::select! {
            () = self.drain() => {}
            () = sleep(DRAIN_TIMEOUT) => tracing::warn!(requests = shutdown.running(), "giving up on draining"),
            name = signals.next() => tracing::info!(name, "not draining any longer"),
        }
        outcome
    }

    fn serve_locally(&mut self, listener: Listener) {
        tracing::info!(socket = ?self.parts.places.socket(), "listening");
        self.servers.spawn(self.services.clone().serve_locally(listener));
    }

    fn upkeep(&mut self) {
        if !self.instance.is_listening() {
            match self.idle_time {
                Some(_) => self.parts.shutdown.begin("its socket was removed"),
                None => self.listen_again(),
            }
            return;
        }
        if self.idle_time.is_some_and(|time| self.parts.shutdown.idle_for() > time) {
            self.parts.shutdown.begin("idle");
        }
        let _ = std::fs::remove_file(self.parts.places.unresponsive_note());
        self.parts.compilers.workers.retire_idle();
        self.parts.statistics.save(&self.parts.compilers.engine.counters);
        runtime::keep_a_blocking_thread();
        if self.parts.shutdown.idle_for() < 2 * UPKEEP_INTERVAL {
            self.parts.store.set_overhead(self.instance.disk_bytes());
        }
    }

    /// Nobody would start a daemon in the foreground again, so it outlives its folder.
    fn listen_again(&mut self) {
        match self.instance.renew() {
            Ok(listener) => self.serve_locally(listener),
            Err(error) => tracing::debug!(%error, "cannot listen again yet"),
        }
    }

    /// An idle or stopped client may never close its connection, so requests are what counts.
    async fn drain(&mut self) {
        let shutdown = &self.parts.shutdown;
        let no_request = async {
            let mut quiet_rounds = 0;
            while quiet_rounds < 10 {
                sleep(LINGER / 10).await;
                quiet_rounds = if shutdown.running() == 0 { quiet_rounds + 1 } else { 0 };
            }
        };
        let no_connection = async {
            while self.servers.join_next().await.is_some() {}
            // The launcher's own connections are no part of a gRPC server.
            while shutdown.running() > 0 {
                sleep(Duration::from_millis(2)).await;
            }
        };
        let is_making_way = self.parts.replacement.has_begun();
        let [for_requests, for_uploads] =
            if is_making_way { MAKING_WAY_TIMEOUTS } else { [DRAIN_TIMEOUT; 2] };
        tokio::select! {
            () = no_request => {}
            () = no_connection => {}
            () = sleep(for_requests) => {}
        }
        match timeout(for_uploads, self.parts.farm.flush()).await {
            Ok(Ok(_)) => {}
            Ok(Err(stuck)) => tracing::warn!("{stuck}"),
            Err(_) => tracing::warn!("giving up on the last uploads"),
        }
    }
}
