//! What a farm has told a workstation. It is kept on disk, so purges hold while the farm is down.

use crate::purges::{self, Purges, now_micros};
use parking_lot::RwLock;
use shadercache_model::Role;
use shadercache_proto::Welcome;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// The newest handshake with one farm under one token, and its file.
pub struct SavedHandshake {
    /// Stands for the address, once a link uses this token.
    pub farm: OnceLock<String>,
    file: PathBuf,
    current: RwLock<Arc<Handshake>>,
}

impl SavedHandshake {
    pub fn load(file: PathBuf) -> Self {
        let saved =
            Handshake { clock_lead: 0, ..Handshake::new(purges::load(&file).unwrap_or_default()) };
        Self { farm: OnceLock::new(), file, current: RwLock::new(saved.into()) }
    }

    pub fn current(&self) -> Arc<Handshake> {
        self.current.read().clone()
    }

    /// A purge is never taken back, but a new replica may not have heard of it yet.
    pub fn accept(&self, mut welcome: Welcome) {
        let before = &self.current().welcome;
        welcome.farm = self.farm.get().cloned().unwrap_or_default();
        welcome.has_moved = before.has_moved
            || !(before.namespace.is_empty() || scope(before).1 == scope(&welcome).1);
        if before.namespace == welcome.namespace {
            let known: HashSet<_> = before.purges.iter().collect();
            let news = welcome.purges.iter().filter(|rule| !known.contains(rule));
            welcome.purges = before.purges.iter().chain(news).cloned().collect();
        }
        if (welcome.role, &welcome.purges, scope(&welcome))
            != (before.role, &before.purges, scope(before))
            && let Err(error) = purges::save(&self.file, &welcome)
        {
            tracing::warn!("cannot save the farm's purges in {}: {error}", self.file.display());
        }
        *self.current.write() = Handshake::new(welcome).into();
    }
}

/// The farm, and the namespaces that a token reads there.
fn scope(welcome: &Welcome) -> (&str, (&str, &[String])) {
    (&welcome.farm, (&welcome.namespace, &welcome.also_reads))
}

#[derive(Default)]
pub struct Handshake {
    pub welcome: Welcome,
    purges: Purges,
    /// How far the farm's clock is ahead of ours, in microseconds.
    clock_lead: i64,
}

impl Handshake {
    fn new(welcome: Welcome) -> Self {
        let clock_lead = welcome.now_micros.wrapping_sub(now_micros()) as i64;
        Self { purges: welcome.purges.iter().collect(), clock_lead, welcome }
    }

    pub fn may(&self, role: Role) -> bool {
        Role::from(self.welcome.role()) >= role
    }

    /// Whether this token may read all that has ever come with the other one.
    pub fn reads_the_same_as(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.welcome, &other.welcome);
        !ours.farm.is_empty() && !theirs.has_moved && scope(ours) == scope(theirs)
    }

    /// For an entry that came from the farm.
    pub fn purged(&self, key: &[u8], producer: &str, created_micros: u64) -> bool {
        self.purges.cover(key, producer, created_micros)
    }

    /// For an entry that `host` made, under a token that is not known here.
    pub fn purged_imported(&self, key: &[u8], host: &str, created_micros: u64) -> bool {
        self.purges.cover_any_token(key, host, created_micros)
    }

    /// `is_own` says that the time is by this machine's clock.
    pub fn purged_remainders(&self, created_micros: u64, is_own: bool) -> bool {
        let lead = if is_own { self.clock_lead } else { 0 };
        self.purges.cover_remainders(created_micros.saturating_add_signed(lead))
    }

    /// For an entry that this machine made, and stamped by its own clock.
    pub fn purged_own(&self, key: &[u8], host: &str, created_micros: u64) -> bool {
        !self.welcome.purges.is_empty() && {
            let producer = format!("{}@{host}", self.welcome.name);
            let created = created_micros.saturating_add_signed(self.clock_lead);
            self.purges.cover_original(key, &producer, created)
        }
    }

    /// The present by the farm's clock.
    pub fn farm_micros(&self) -> u64 {
        now_micros().saturating_add_signed(self.clock_lead)
    }
}
