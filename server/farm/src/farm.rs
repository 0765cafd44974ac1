//! The daemon's part in farms: as a workstation that uses them, as a replica of one, or both.

use crate::client::remote::RemoteExecutor;
use crate::client::uplink::{Uplink, Uplinks};
use crate::known_purges::KnownPurges;
use crate::outbox::Stuck;
use crate::server::replica::Replica;
use shadercache_actions::Programs;
use shadercache_engine::{Caller, Context, Engine, Reuse};
use shadercache_proto::{Begin, Preferences};
use std::sync::Arc;

pub struct Farm {
    pub(crate) uplinks: Arc<Uplinks>,
    /// Set if the daemon listens on TCP or has an object store.
    replica: Option<Arc<Replica>>,
}

impl Farm {
    pub fn new(
        engine: Arc<Engine>,
        purges: Arc<KnownPurges>,
        replica: Option<Arc<Replica>>,
    ) -> Self {
        Self { uplinks: Arc::new(Uplinks::new(engine, purges)), replica }
    }

    pub fn is_replica(&self) -> bool {
        self.replica.is_some()
    }

    /// A network peer's own settings count for nothing: the operator's hold.
    pub async fn context(&self, caller: Caller, given: &Preferences) -> Context {
        let mut context = match &self.replica {
            Some(replica) => replica.context(caller),
            None => Context::new(caller),
        };
        if context.caller.is_local() {
            context.limits = given.limits();
            context.recheck = given.recheck;
            context.read_only = given.read_only;
            context.reuse = if given.cold { Reuse::Results } else { Reuse::All };
        }
        if let Some(uplink) = self.uplink(&context.caller, given) {
            // A new link hears of purges before the first local hit.
            uplink.link.ready().await;
            context.shared = vec![uplink];
        }
        context
    }

    /// A network peer gets the programs that the operator listed.
    pub fn programs(&self, caller: &Caller) -> Programs {
        match &self.replica {
            Some(replica) if !caller.is_local() => Programs::Listed(replica.toolchains.clone()),
            _ => Programs::Callers,
        }
    }

    /// Source leaves the machine only through an executor that this returns.
    pub fn remote_executor(&self, caller: &Caller, begin: &Begin) -> Option<RemoteExecutor> {
        let given = begin.preferences.as_ref()?;
        given.farm.as_ref().filter(|farm| farm.remote_compile)?;
        Some(RemoteExecutor::new(self.uplink(caller, given)?, begin))
    }

    /// Waits for everything that is on its way to a farm or an object store.
    pub async fn flush(&self) -> Result<(), Stuck> {
        let to_farms = self.uplinks.flush().await;
        let Some(replica) = &self.replica else { return to_farms };
        replica.outbox.flush().await.and(to_farms)
    }

    /// A network peer cannot make the daemon connect anywhere.
    fn uplink(&self, caller: &Caller, given: &Preferences) -> Option<Arc<Uplink>> {
        Some(self.uplinks.get(given.farm.as_ref().filter(|_| caller.is_local())?))
    }
}
