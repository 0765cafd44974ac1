//! The sealed file in which the counters outlive the daemon.

use parking_lot::Mutex;
use prost::Message;
use shadercache_engine::Statistics;
use shadercache_model::{seal, unseal};
use shadercache_proto as wire;
use std::path::PathBuf;

pub struct StatisticsFile {
    file: PathBuf,
    saved: Mutex<Statistics>,
}

impl StatisticsFile {
    pub fn open(file: PathBuf) -> Self {
        let bytes = std::fs::read(&file).unwrap_or_default();
        let saved = unseal(&bytes).and_then(|body| wire::Statistics::decode(body).ok());
        Self { file, saved: Mutex::new(from_wire(saved.unwrap_or_default())) }
    }

    pub fn saved(&self) -> Statistics {
        self.saved.lock().clone()
    }

    /// Does nothing if nothing changed. After a failure, the next call tries again.
    pub fn save(&self, counted: Statistics) {
        let mut saved = self.saved.lock();
        if counted != *saved {
            let new = self.file.with_extension("new");
            let written = std::fs::write(&new, seal(&to_wire(counted.clone()).encode_to_vec()));
            if written.and_then(|()| std::fs::rename(&new, &self.file)).is_ok() {
                *saved = counted;
            }
        }
    }
}

macro_rules! conversions {
    ($($field:ident),*) => {
        /// The fields that describe the store and the daemon stay empty.
        pub fn to_wire(counted: Statistics) -> wire::Statistics {
            wire::Statistics {
                $($field: counted.$field,)*
                resident_compiles: counted.warm_compiles,
                ..wire::Statistics::default()
            }
        }

        fn from_wire(counted: wire::Statistics) -> Statistics {
            Statistics { $($field: counted.$field,)* warm_compiles: counted.resident_compiles }
        }
    };
}

conversions!(
    hits,
    misses,
    uncacheable,
    compiles,
    saved_micros,
    uncacheable_reasons,
    not_stored_reasons,
    rechecks,
    recheck_failures,
    stages_run,
    stages_reused
);
