//! What a daemon keeps of the client that started it, because no process can shed it: a low
//! priority and hard limits. macOS has no public call that tells of a sandbox.

use crate::unix::limits::resources;

pub use crate::types::Comparison;

pub struct Conditions;

impl Conditions {
    /// Those of a daemon that is starting, encoded.
    pub fn of_daemon() -> Vec<u8> {
        postcard::to_stdvec(&resources()).unwrap_or_default()
    }

    /// Compares this process with a daemon. Conditions that cannot be read count as equal.
    pub fn compare_with(encoded: &[u8], _daemon_pid: Option<u32>) -> Comparison {
        let daemon: Vec<u64> = postcard::from_bytes(encoded).unwrap_or_default();
        let pairs = Vec::from_iter(resources().into_iter().zip(daemon));
        let has_more_resources = pairs.iter().any(|(own, its)| own > its);
        let is_freer = has_more_resources && pairs.iter().all(|(own, its)| own >= its);
        Comparison { is_freer, has_more_resources }
    }
}
