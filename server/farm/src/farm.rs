//! The daemon's part in farms: as a workstation that uses them, as a replica of one, or both.

use crate::client::remote::RemoteExecutor;
use crate::client::uplink::{Uplink, Uplinks};
use crate::executor::job::{Executors, ServiceExecutor};
use crate::known_purges::KnownPurges;
use crate::outbox::Stuck;
use crate::server::replica::Replica;
use crate::storage::pool::Storages;
use shadercache_actions::{Compile, Compilers, Plan, Programs};
use shadercache_engine::{Caller, Context, Executor, Reuse};
use shadercache_model::Preferences;
use std::sync::Arc;

pub struct Farm {
    pub(crate) uplinks: Arc<Uplinks>,
    pub(crate) storages: Storages,
    pub(crate) executors: Executors,
    /// Set if the daemon listens on TCP or has `--shared-store`.
    replica: Option<Arc<Replica>>,
}

impl Farm {
    pub fn new(
        compilers: Arc<Compilers>,
        purges: Arc<KnownPurges>,
        replica: Option<Arc<Replica>>,
    ) -> Self {
        let (engine, executors) = (compilers.engine.clone(), Executors::new(compilers));
        let storages = Storages::new(engine.clone(), purges.clone());
        Self { uplinks: Arc::new(Uplinks::new(engine, purges)), storages, executors, replica }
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
            context.limits = given.limits;
            context.recheck = given.recheck;
            context.read_only = given.read_only;
            context.reuse = if given.cold { Reuse::Results } else { Reuse::All };
        }
        if let Some(uplink) = self.uplink(&context.caller, given) {
            // A new link hears of purges before the first local hit.
            uplink.link.ready().await;
            context.shared = vec![uplink];
        }
        if let Some(access) = given.storage.as_ref().filter(|_| context.caller.is_local()) {
            context.shared.push(self.storages.get(access));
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
    pub fn remote_executors(
        &self,
        caller: &Caller,
        given: &Preferences,
        plan: &Plan,
    ) -> Vec<Box<dyn Executor<Compile>>> {
        let mut executors: Vec<Box<dyn Executor<Compile>>> = Vec::new();
        if given.farm.as_ref().is_some_and(|farm| farm.remote_compile)
            && let Some(uplink) = self.uplink(caller, given)
        {
            executors.push(Box::new(RemoteExecutor::new(uplink, given.remote_first)));
        }
        // The tools of occ's pipelines do not travel.
        let is_launch = matches!(plan, Plan::Own);
        if let Some(access) = given.executor.as_ref().filter(|_| is_launch && caller.is_local()) {
            executors.push(Box::new(ServiceExecutor::new(
                self.executors.get(access),
                given.remote_first,
            )));
        }
        executors
    }

    /// Waits for everything that is on its way to a farm or a storage service.
    pub async fn flush(&self) -> Result<(), Stuck> {
        let (to_farms, to_storage) = tokio::join!(self.uplinks.flush(), self.storages.flush());
        if let Some(replica) = &self.replica {
            replica.flush().await?;
        }
        to_farms.and(to_storage)
    }

    /// A network peer cannot make the daemon connect anywhere.
    fn uplink(&self, caller: &Caller, given: &Preferences) -> Option<Arc<Uplink>> {
        Some(self.uplinks.get(given.farm.as_ref().filter(|_| caller.is_local())?))
    }
}
