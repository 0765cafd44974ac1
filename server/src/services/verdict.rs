//! How the services for calls from memory answer a request that has no result.

use shadercache_model::RequestError;
use shadercache_proto::Verdict;

pub fn verdict_of(error: &RequestError) -> Verdict {
    match error {
        RequestError::Absent => Verdict::Absent,
        RequestError::Invalid(_) => Verdict::Invalid,
        RequestError::Denied(_) => Verdict::Denied,
        _ => Verdict::Failed,
    }
}
