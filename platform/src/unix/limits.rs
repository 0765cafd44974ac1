//! The priority and the hard limits of this process.

use rustix::process::{Resource, getpriority_process, getrlimit};

pub(crate) const USUAL_STACK_BYTES: u64 = 8 << 20;

/// Each limit, with the value above which a daemon gains nothing.
const LIMITS: [(Resource, u64); 7] = [
    (Resource::As, u64::MAX),
    (Resource::Cpu, u64::MAX),
    (Resource::Data, u64::MAX),
    (Resource::Fsize, u64::MAX),
    (Resource::Nofile, 4096),
    (Resource::Nproc, 4096),
    (Resource::Stack, USUAL_STACK_BYTES),
];

/// More is better: the priority from 1 to 20, and then the limits. A daemon gives up any priority
/// above the usual one.
pub(crate) fn resources() -> Vec<u64> {
    let limit = |(resource, enough): (Resource, u64)| {
        getrlimit(resource).maximum.map_or(enough, |maximum| maximum.min(enough))
    };
    let priority = 20 - getpriority_process(None).unwrap_or(0).clamp(0, 19) as u64;
    [priority].into_iter().chain(LIMITS.map(limit)).collect()
}
