//! Who asks, and under which settings.

use crate::priority::SharedPriority;
use crate::tier::Tier;
use shadercache_key::KeyBuilder;
use shadercache_model::{Digest, Limits, Priority, RequestError, Role};
use std::sync::Arc;

/// The producer of what the daemon's own user stores.
const LOCAL_NAME: &str = "local";
const MAX_HOST_CHARS: usize = 64;

/// Everything about a request but its action.
#[derive(Clone)]
pub struct Context {
    /// Who asks.
    pub caller: Caller,
    /// The caller's own, or for a network peer the operator's.
    pub limits: Limits,
    /// The share of hits, from 0 to 1, that is computed again and compared.
    pub recheck: f64,
    /// What may be taken over from earlier requests.
    pub reuse: Reuse,
    /// Whether nothing is to be stored, here or in a shared tier.
    pub read_only: bool,
    /// The tiers behind the local one, in the order in which they are asked.
    pub shared: Vec<Arc<dyn Tier>>,
    /// Its place in the queue for a core.
    pub priority: SharedPriority,
}

impl Context {
    /// The default settings, with no shared tier.
    pub fn new(caller: Caller) -> Self {
        Self {
            caller,
            limits: Limits::DEFAULT,
            recheck: 0.0,
            reuse: Reuse::All,
            read_only: false,
            shared: Vec::new(),
            priority: Priority::Normal.into(),
        }
    }

    /// A network peer may only step back, or it could keep all others waiting.
    pub fn with_priority(self, wanted: Priority) -> Self {
        let priority = if self.caller.is_local() { wanted } else { wanted.min(Priority::Normal) };
        Self { priority: priority.into(), ..self }
    }
}

/// What a request may take over from earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    /// For a recheck, which must owe nothing to earlier runs.
    Nothing,
    /// Stored results, but no running process.
    Results,
    /// Stored results, persistent workers and fork servers.
    All,
}

/// Who a request comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    /// What it may do.
    pub role: Role,
    /// The daemon's own user has the empty namespace, which no token can have.
    pub namespace: String,
    /// It is recorded as the producer of what it stores.
    pub name: String,
}

impl Caller {
    /// The daemon's own user, on the local socket.
    pub fn local() -> Self {
        Self { role: Role::Write, namespace: String::new(), name: LOCAL_NAME.into() }
    }

    /// The holder of a token.
    pub fn peer(role: Role, namespace: &str, name: &str) -> Self {
        Self { role, namespace: namespace.into(), name: name.into() }
    }

    /// Whether it is the daemon's own user.
    pub fn is_local(&self) -> bool {
        self.namespace.is_empty()
    }

    /// Whether an entry's producer is the user of the daemon that stores it.
    pub fn is_local_name(producer: &str) -> bool {
        producer == LOCAL_NAME
    }

    /// The same caller as `NAME@HOST`. The host is its own claim.
    pub fn on_host(&self, host: &str) -> Self {
        let host = host.chars().filter(char::is_ascii_graphic).take(MAX_HOST_CHARS);
        Self { name: format!("{}@{}", self.name, String::from_iter(host)), ..self.clone() }
    }

    /// Fails unless it has at least this role.
    pub fn require(&self, role: Role) -> Result<(), RequestError> {
        if self.role < role {
            return Err(RequestError::Denied(format!("this needs the role {}", role.name())));
        }
        Ok(())
    }

    /// The key under which this caller's namespace keeps `key`.
    pub fn scoped(&self, key: Digest) -> Digest {
        scoped(&self.namespace, key)
    }
}

/// The key under which a namespace keeps `key`.
pub fn scoped(namespace: &str, key: Digest) -> Digest {
    if namespace.is_empty() {
        return key;
    }
    KeyBuilder::new("namespace").field(namespace).field(key).finish()
}
