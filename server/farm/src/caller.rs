//! Who a gRPC call comes from. The listener that took it has put that into its extensions.

use shadercache_engine::Caller;
use tonic::{Request, Status};

pub fn caller_of<T>(call: &Request<T>) -> Result<Caller, Status> {
    call.extensions().get().cloned().ok_or_else(|| Status::unauthenticated("no caller"))
}

/// Returns the message of a call that only the daemon's own user may make.
pub fn require_local<T>(call: Request<T>) -> Result<T, Status> {
    if !caller_of(&call)?.is_local() {
        return Err(Status::permission_denied("only the daemon's own user may do this"));
    }
    Ok(call.into_inner())
}
