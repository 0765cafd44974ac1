//! Holds a running compile to its limits.

use shadercache_model::{LimitExceeded, Limits};
use shadercache_platform::process::{WATCH_INTERVAL, resident_bytes, tree};
use std::time::Instant;

/// Holds a running compile to its limits of time and memory.
pub struct Watchdog {
    limits: Limits,
    started: Instant,
    checked: Instant,
}

impl Watchdog {
    pub fn new(limits: Limits) -> Self {
        let now = Instant::now();
        Self { limits, started: now, checked: now }
    }

    pub fn is_due(&self) -> bool {
        self.checked.elapsed() >= WATCH_INTERVAL
    }

    /// Cheap to call often.
    pub fn check(&mut self, pid: u32) -> Result<(), LimitExceeded> {
        if !self.is_due() {
            return Ok(());
        }
        self.checked = Instant::now();
        if self.started.elapsed() > self.limits.compile_time() {
            return Err(LimitExceeded::Time(self.limits.compile_time()));
        }
        if tree(pid).into_iter().map(resident_bytes).sum::<u64>() > self.limits.compile_memory_bytes
        {
            return Err(LimitExceeded::Memory(self.limits.compile_memory_bytes));
        }
        Ok(())
    }
}
