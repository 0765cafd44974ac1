//! Which entries a caller may be served. An entry is refused unless a rule here admits it.

use crate::context::Context;
use shadercache_model::{Contributor, Entry};

/// Every purge that this daemon has heard of, whichever farm or token a caller has set.
pub trait PurgeRules: Send + Sync {
    /// Whether a purge voids the entry, which lies in `namespace`.
    fn cover(&self, namespace: &str, entry: &Entry) -> bool;

    /// Whether a purge voids what was built on that contribution.
    fn cover_contributor(&self, namespace: &str, contributor: &Contributor) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    Admitted,
    /// It is void for every caller, and can go.
    Purged,
    /// It came from, or is meant for, a tier that this caller does not use.
    Foreign,
}

pub(crate) fn judge(purges: &dyn PurgeRules, context: &Context, entry: &Entry) -> Admission {
    if purges.cover(&context.caller.namespace, entry) {
        return Admission::Purged;
    }
    let is_untied = entry.origin.is_empty();
    if is_untied || context.shared.iter().any(|tier| tier.vouches_for(&entry.origin)) {
        return Admission::Admitted;
    }
    Admission::Foreign
}
