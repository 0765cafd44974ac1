//! Conversions for the statistics.

use crate::generated as wire;
use crate::stored::Stored;
use bytes::Bytes;
use prost::Message;
use shadercache_model::Statistics;

macro_rules! conversions {
    ($($field:ident),*) => {
        /// The fields that describe the store and the daemon stay empty.
        impl From<Statistics> for wire::Statistics {
            fn from(counted: Statistics) -> Self {
                let resident_compiles = counted.warm_compiles;
                Self { $($field: counted.$field,)* resident_compiles, ..Self::default() }
            }
        }

        impl From<wire::Statistics> for Statistics {
            fn from(counted: wire::Statistics) -> Self {
                Self { $($field: counted.$field,)* warm_compiles: counted.resident_compiles }
            }
        }
    };
}

conversions!(
    hits,
    misses,
    uncacheable,
    compiles,
    saved_micros,
    rechecks,
    recheck_failures,
    stages_run,
    stages_reused,
    cutoffs,
    cutoff_micros,
    uncacheable_reasons,
    not_stored_reasons
);

impl Stored for Statistics {
    fn encode(self) -> Bytes {
        wire::Statistics::from(self).encode_to_vec().into()
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        wire::Statistics::decode(bytes).ok().map(Self::from)
    }
}
