//! Who a request comes from.

use shadercache_key::{Digest, KeyBuilder};
use tonic::{Request, Status};

/// Each role includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    #[expect(dead_code, reason = "only tokens have it")]
    Read,
    Compile,
    Write,
}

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
        match self.namespace.as_str() {
            "" => key,
            namespace => KeyBuilder::new("namespace").field(namespace).field(key).finish(),
        }
    }
}
