//! A workstation's storage services: one tier for each address and credentials that callers have used.

use super::tier::{Storage, User};
use crate::known_purges::KnownPurges;
use crate::outbox::Stuck;
use futures_util::future::join_all;
use parking_lot::Mutex;
use shadercache_engine::{Distance, Engine};
use shadercache_model::StorageAccess;
use shadercache_settings::DEFAULT_NAMESPACE;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::AbortHandle;

/// Jobs may each bring credentials of their own, so tiers do not stay for ever.
const UNUSED_TIME: Duration = Duration::from_secs(3600);

pub struct Storages {
    engine: Arc<Engine>,
    purges: Arc<KnownPurges>,
    open: Mutex<HashMap<StorageAccess, Open>>,
}

struct Open {
    storage: Arc<Storage>,
    task: AbortHandle,
    used: Instant,
}

impl Storages {
    pub fn new(engine: Arc<Engine>, purges: Arc<KnownPurges>) -> Self {
        Self { engine, purges, open: Mutex::default() }
    }

    pub fn get(&self, given: &StorageAccess) -> Arc<Storage> {
        let mut open = self.open.lock();
        if let Some(known) = open.get_mut(given) {
            known.used = Instant::now();
            return known.storage.clone();
        }
        let spent = open.extract_if(|_, open| open.used.elapsed() > UNUSED_TIME);
        spent.for_each(|(_, spent)| spent.task.abort());
        let mut access = given.clone();
        if access.namespaces.is_empty() {
            access.namespaces.push(DEFAULT_NAMESPACE.into());
        }
        let origin = Storage::origin_of(&access);
        let distance = Distance::new(access.timeout);
        let user = User::Workstation { host: self.purges.host.clone(), distance };
        let ledger = self.purges.storage_ledger(&origin);
        let storage = Arc::new(Storage::new(&access, user, self.engine.clone(), ledger));
        storage.outbox.keep_in(&self.purges.backlogs, &origin);
        let task = tokio::spawn(storage.clone().run()).abort_handle();
        open.insert(given.clone(), Open { storage: storage.clone(), task, used: Instant::now() });
        storage
    }

    pub async fn flush(&self) -> Result<(), Stuck> {
        let all: Vec<_> = self.open.lock().values().map(|open| open.storage.clone()).collect();
        join_all(all.iter().map(|storage| storage.flush())).await.into_iter().collect()
    }
}
