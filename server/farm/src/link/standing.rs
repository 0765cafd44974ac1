//! What a farm has told a workstation. It is kept on disk, so purges hold while the farm is down.

use crate::now_micros;
use crate::purges::{self, Purges};
use shadercache_proto::{Role, Welcome};
use std::path::Path;

#[derive(Default)]
pub struct Standing {
    pub welcome: Welcome,
    purges: Purges,
    /// How far the farm's clock is ahead of ours, in microseconds.
    clock_lead: i64,
}

impl Standing {
    pub(super) fn new(welcome: Welcome) -> Self {
        let clock_lead = welcome.now_micros.wrapping_sub(now_micros()) as i64;
        Self { purges: welcome.purges.iter().collect(), clock_lead, welcome }
    }

    pub(super) fn load(file: &Path) -> Self {
        Self { clock_lead: 0, ..Self::new(purges::load(file).unwrap_or_default()) }
    }

    pub(super) fn save_if_new(&self, before: &Self, file: &Path) {
        let (new, old) = (&self.welcome, &before.welcome);
        if (new.role, &new.purges) != (old.role, &old.purges)
            && let Err(error) = purges::save(file, new)
        {
            tracing::warn!("cannot save the farm's purges in {}: {error}", file.display());
        }
    }

    pub fn may(&self, role: Role) -> bool {
        self.welcome.role() >= role
    }

    /// For an entry that came from the farm.
    pub fn purged(&self, key: &[u8], producer: &str, created_micros: u64) -> bool {
        self.purges.cover(key, producer, created_micros)
    }

    /// For an entry that this machine made, and stamped by its own clock.
    pub fn purged_own(&self, key: &[u8], host: &str, created_micros: u64) -> bool {
        !self.welcome.purges.is_empty() && {
            let producer = format!("{}@{host}", self.welcome.name);
            self.purged(key, &producer, created_micros.saturating_add_signed(self.clock_lead))
        }
    }
}
