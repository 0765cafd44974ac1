//! Makes way for a fresh daemon, when a client's would serve better.

use bytes::Bytes;
use shadercache_engine::Shutdown;
use shadercache_model::RELEASE;
use shadercache_platform::conditions::Conditions;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Replacement {
    /// Absent in the foreground: nobody would start that daemon again, so it never makes way.
    pub conditions: Option<Bytes>,
    socket: PathBuf,
    shutdown: Shutdown,
    /// Each gRPC connection holds a clone.
    connections: Arc<()>,
    has_begun: AtomicBool,
}

impl Replacement {
    pub fn new(is_replaceable: bool, socket: PathBuf, shutdown: Shutdown) -> Self {
        let conditions = is_replaceable.then(|| Conditions::of_daemon().into());
        Self { conditions, socket, shutdown, connections: Arc::default(), has_begun: false.into() }
    }

    /// A gRPC connection counts as open while it holds this.
    pub fn connection(&self) -> Arc<()> {
        self.connections.clone()
    }

    /// Whether a client waits for this daemon to end.
    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Relaxed)
    }

    /// Returns whether the daemon ends. It stays while other clients have gRPC connections: a harness
    /// would fail with its connection. `own_connections` are those of the client that asks.
    pub fn make_way_for_freer_client(&self, own_connections: usize) -> bool {
        let connections = Arc::strong_count(&self.connections) - 1;
        if self.conditions.is_none() || connections > own_connections {
            return false;
        }
        if !self.shutdown.has_begun() && !self.has_begun.swap(true, Relaxed) {
            // The client connects again as soon as it has the answer.
            let _ = std::fs::remove_file(&self.socket);
            self.shutdown.begin("a client with fewer restrictions has come");
        }
        true
    }

    /// Ends for the daemon of a client of another release, if that is an upgrade or this program
    /// has been replaced. Two installations that share a cache do not take turns for ever.
    pub fn make_way_for_release(&self, release: &str) {
        let is_newer =
            || semver::Version::parse(release).ok() > semver::Version::parse(RELEASE).ok();
        let is_replaced = || !std::env::current_exe().is_ok_and(|program| program.exists());
        if self.conditions.is_some() && release != RELEASE && (is_newer() || is_replaced()) {
            self.shutdown.begin("a client of another release has come");
        }
    }
}
