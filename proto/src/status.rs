//! Errors as gRPC carries them. Only the edges of the daemon and the client see a status.

use crate::generated as wire;
use shadercache_model::{RequestError, Role};
use tonic::{Code, Status};

pub fn to_status(error: RequestError) -> Status {
    let code = match error {
        RequestError::Withdrawn => Code::Cancelled,
        RequestError::Timeout(_) => Code::DeadlineExceeded,
        RequestError::TooLarge(_) => Code::OutOfRange,
        RequestError::Runaway(_) => Code::ResourceExhausted,
        RequestError::Unavailable(_) => Code::Unavailable,
        RequestError::Denied(_) => Code::PermissionDenied,
        RequestError::Invalid(_) => Code::InvalidArgument,
        RequestError::MissingTool(_) | RequestError::Absent => Code::NotFound,
        RequestError::Unsupported(_) => Code::FailedPrecondition,
        RequestError::Aborted(_) => Code::Aborted,
    };
    Status::new(code, error.to_string())
}

pub fn from_status(status: Status) -> RequestError {
    let message = status.message().to_owned();
    match status.code() {
        Code::DeadlineExceeded => RequestError::Timeout(message),
        Code::OutOfRange => RequestError::TooLarge(message),
        Code::ResourceExhausted => RequestError::Runaway(message),
        Code::PermissionDenied | Code::Unauthenticated => RequestError::Denied(message),
        Code::InvalidArgument => RequestError::Invalid(message),
        Code::NotFound => RequestError::MissingTool(message),
        Code::FailedPrecondition => RequestError::Unsupported(message),
        Code::Aborted => RequestError::Aborted(message),
        _ => RequestError::Unavailable(message),
    }
}

crate::convert::same_variants!(Role, wire::Role: Read, Compile, Write);
