//! The daemon's part in a farm: as a workstation that has one above it, or as a replica of one.
//!
//! Either way a request has at most one [`Tier`] behind the local store.

mod network;
mod replica;
mod service;
mod tier;
mod toolchains;
mod uplink;
mod uplink_service;

pub use network::{FarmOptions, join};
pub use replica::{Namespace, Replica};
pub use tier::{Tier, Whence, keep, pull, shared_entry};
pub use uplink::Uplink;
pub use uplink_service::UplinkService;

use crate::caller::Caller;
use crate::daemon::Daemon;
use parking_lot::RwLock;
use shadercache_farm::outbox::Stuck;
use shadercache_proto::{Build, Preferences};
use std::sync::Arc;
use tonic::Status;

pub struct Farm {
    uplinks: uplink::Uplinks,
    /// Set if the daemon listens on TCP or has an object store.
    replica: RwLock<Option<Arc<Replica>>>,
}

impl Farm {
    pub fn new(private_folder: &std::path::Path) -> Self {
        let uplinks = uplink::Uplinks::new(private_folder.join("farms"));
        Self { uplinks, replica: RwLock::default() }
    }

    pub fn replica(&self) -> Option<Arc<Replica>> {
        self.replica.read().clone()
    }

    /// Waits for everything that is on its way to a farm or an object store.
    pub async fn flush(&self) -> Result<(), Stuck> {
        let to_farms = self.uplinks.flush().await;
        let Some(replica) = self.replica() else { return to_farms };
        replica.outbox.flush().await.and(to_farms)
    }

    /// Tiers hold the daemon, which could otherwise never be dropped.
    pub fn close(&self) {
        self.uplinks.close();
        self.replica.write().take();
    }
}

impl Daemon {
    /// A network peer's own settings count for nothing: the operator's limits hold.
    pub fn preferences_of(&self, caller: &Caller, given: Option<Preferences>) -> Preferences {
        if caller.is_local {
            return given.unwrap_or_default();
        }
        Preferences { limits: self.farm.replica().map(|it| it.limits), ..Preferences::default() }
    }

    /// Where a pipeline's tools are found. A network peer gets those that the operator listed.
    pub fn tool_search(&self, caller: &Caller, given: Build) -> Result<Build, Status> {
        if caller.is_local {
            return Ok(given);
        }
        let replica = self.farm.replica().ok_or_else(|| Status::unavailable("stopping"))?;
        replica.toolchains.search().map_err(Status::failed_precondition)
    }

    /// The link to a local caller's own farm. A network peer cannot make the daemon connect.
    pub fn uplink(self: &Arc<Self>, caller: &Caller, given: &Preferences) -> Option<Arc<Uplink>> {
        let access = given.farm.as_ref().filter(|_| caller.is_local)?;
        Some(self.farm.uplinks.get(self, access))
    }

    pub async fn tier(self: &Arc<Self>, caller: &Caller, given: &Preferences) -> Arc<dyn Tier> {
        if let Some(uplink) = self.uplink(caller, given) {
            // A new link hears of purges before the first local hit.
            uplink.link.ready().await;
            return uplink;
        }
        match self.farm.replica() {
            Some(replica) => Arc::new(replica.namespace(&caller.namespace)),
            None => Arc::new(tier::Nothing),
        }
    }
}
