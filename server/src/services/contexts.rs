//! Applies the settings that travel with each request.

use shadercache_engine::{Caller, Context};
use shadercache_farm::Farm;
use shadercache_model::{Preferences, RequestError};
use shadercache_settings::{Settings, check_max_size};
use shadercache_store::Store;
use std::sync::Arc;

#[derive(Clone)]
pub struct Contexts {
    pub farm: Arc<Farm>,
    pub store: Arc<Store>,
    pub own: Arc<OwnSettings>,
}

/// The daemon's own settings, for a plain gRPC caller that sends none.
pub struct OwnSettings {
    pub preferences: Preferences,
    pub ignores_runtime: bool,
}

impl From<&Settings> for OwnSettings {
    fn from(settings: &Settings) -> Self {
        // The cap stays as the last client has set it.
        let preferences = Preferences { max_size: 0, ..settings.preferences.clone() };
        Self { preferences, ignores_runtime: settings.ignores_runtime }
    }
}

impl Contexts {
    pub async fn of(&self, caller: Caller, given: &Preferences) -> Result<Context, RequestError> {
        self.apply_size_cap(&caller, given)?;
        Ok(self.farm.context(caller, given).await)
    }

    /// A local caller's cap holds for the store from now on. A replica keeps its operator's.
    pub fn apply_size_cap(&self, caller: &Caller, given: &Preferences) -> Result<(), RequestError> {
        if caller.is_local() && given.max_size > 0 && !self.farm.is_replica() {
            let invalid = |error| RequestError::Invalid(format!("max_size: {error}"));
            self.store.set_max_size(check_max_size(given.max_size).map_err(invalid)?);
        }
        Ok(())
    }
}
