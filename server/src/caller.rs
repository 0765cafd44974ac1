//! Who a request comes from.

use bstr::BString;
use shadercache_farm::tokens::{Grant, scoped};
use shadercache_key::Digest;
use tonic::{Request, Status};

pub use shadercache_proto::Role;

/// Put into each request's extensions by the listener that took it.
#[derive(Clone, Debug)]
pub struct Caller {
    pub role: Role,
    pub namespace: String,
    /// Recorded as the producer of what it stores.
    pub name: String,
    /// Whether it is the daemon's own user, on the Unix socket.
    pub is_local: bool,
}

impl Caller {
    pub fn local() -> Self {
        Self { role: Role::Write, namespace: String::new(), name: "local".into(), is_local: true }
    }

    pub fn of_grant(grant: &Grant) -> Self {
        let Grant { role, namespace, name, .. } = grant.clone();
        Self { role, namespace, name, is_local: false }
    }

    /// The same caller as `NAME@HOST`. The host is its own claim.
    pub fn on_host(&self, host: &str) -> Self {
        let host: String = host.chars().filter(char::is_ascii_graphic).take(64).collect();
        Self { name: format!("{}@{host}", self.name), ..self.clone() }
    }

    pub fn of<T>(request: &Request<T>) -> Result<Self, Status> {
        request.extensions().get().cloned().ok_or_else(|| Status::unauthenticated("no caller"))
    }

    pub fn require(&self, role: Role) -> Result<(), Status> {
        match self.role >= role {
            true => Ok(()),
            false => Err(Status::permission_denied(
                format!("this needs the role {role:?}").to_lowercase(),
            )),
        }
    }

    pub fn require_local(&self) -> Result<(), Status> {
        match self.is_local {
            true => Ok(()),
            false => Err(Status::permission_denied("only the daemon's own user may do this")),
        }
    }

    /// The key under which this caller's namespace keeps `key`.
    pub fn scoped(&self, key: Digest) -> Digest {
        scoped(&self.namespace, key)
    }

    /// Keeps namespaces on resident compilers of their own, where one job could spoil the next.
    pub fn resident_class(&self, class: &[BString]) -> Vec<BString> {
        [class, &[self.namespace.as_str().into()]].concat()
    }
}
