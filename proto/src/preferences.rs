//! Conversions for the caller's settings.

use crate::generated as wire;
use shadercache_model::{
    Certificates, ExecutorAccess, FarmAccess, Limits, Preferences, StorageAccess,
};
use std::time::Duration;

impl From<Preferences> for wire::Preferences {
    fn from(preferences: Preferences) -> Self {
        Self {
            max_size: preferences.max_size,
            limits: Some(preferences.limits.into()),
            recheck: preferences.recheck,
            cold: preferences.cold,
            read_only: preferences.read_only,
            remote_first: preferences.remote_first,
            farm: preferences.farm.map(Into::into),
            storage: preferences.storage.map(Into::into),
            executor: preferences.executor.map(Into::into),
        }
    }
}

impl From<wire::Preferences> for Preferences {
    fn from(preferences: wire::Preferences) -> Self {
        Self {
            max_size: preferences.max_size,
            limits: preferences.limits.map_or(Limits::DEFAULT, Limits::from),
            recheck: preferences.recheck,
            cold: preferences.cold,
            read_only: preferences.read_only,
            remote_first: preferences.remote_first,
            farm: preferences.farm.map(Into::into),
            storage: preferences.storage.map(Into::into),
            executor: preferences.executor.map(Into::into),
        }
    }
}

/// For the way to a service. On the wire, its certificates stand among its other fields.
macro_rules! access {
    ($name:ident: $($field:ident),* $(; $timeout:ident as $millis:ident)?) => {
        impl From<$name> for wire::$name {
            fn from(access: $name) -> Self {
                let Certificates { ca, certificate, private_key } = access.certificates;
                Self {
                    $($field: access.$field,)*
                    $($millis: access.$timeout.as_millis().try_into().unwrap_or(u32::MAX),)?
                    ca,
                    certificate,
                    private_key,
                    unusable: access.unusable.unwrap_or_default(),
                }
            }
        }

        impl From<wire::$name> for $name {
            fn from(access: wire::$name) -> Self {
                let wire::$name { ca, certificate, private_key, .. } = access;
                Self {
                    $($field: access.$field,)*
                    $($timeout: Duration::from_millis(access.$millis.into()),)?
                    certificates: Certificates { ca, certificate, private_key },
                    unusable: Some(access.unusable).filter(|why| !why.is_empty()),
                }
            }
        }
    };
}

access!(FarmAccess: url, token, remote_compile; timeout as timeout_millis);
access!(StorageAccess: url, token, namespaces, variables, read_only; timeout as timeout_millis);
access!(ExecutorAccess: url, headers, properties);
