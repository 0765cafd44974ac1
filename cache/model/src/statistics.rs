//! The numbers behind `stats`.

use std::collections::BTreeMap;

/// Each request is one hit, one miss or one uncacheable call. A stage or a remainder is no request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// The requests that were served a stored result, from whichever tier.
    pub hits: u64,
    /// The requests that were not.
    pub misses: u64,
    /// The commands that ran unchanged.
    pub uncacheable: u64,
    /// The requests for which this machine ran a compiler.
    pub compiles: u64,
    /// Those of the compiles that ran on a persistent worker or a fork server.
    pub warm_compiles: u64,
    /// The compile time of the results that were served as hits.
    pub saved_micros: u64,
    /// Why commands ran unchanged.
    pub uncacheable_reasons: BTreeMap<String, u64>,
    /// Why misses were not stored.
    pub not_stored_reasons: BTreeMap<String, u64>,
    /// The hits that were computed again and compared.
    pub rechecks: u64,
    /// Those of the rechecks that differed.
    pub recheck_failures: u64,
    /// The stages of pipelines that ran.
    pub stages_run: u64,
    /// The stages whose result was known.
    pub stages_reused: u64,
    /// How often a miss reused the remainder of an earlier compile.
    pub cutoffs: u64,
    /// The time that those remainders had taken.
    pub cutoff_micros: u64,
}
