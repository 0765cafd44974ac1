//! Holds a running compile to its limits of time and memory.

use shadercache_model::{LimitExceeded, Limits};
use shadercache_platform::process::{WATCH_INTERVAL, kill_tree, tree};
use shadercache_platform::usage::{Usage, own_bytes};
use std::io;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

/// A low limit of CPU time is no reason to end a compiler that waits for a slow disk.
const SHORTEST_SLEEP_TIMEOUT: Duration = Duration::from_secs(10);

/// The ways to wait with a timeout are among the calls that a sandbox may refuse.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Measures what a process tree uses. Waiting does not count as time, but a tree that does nothing
/// at all for as long as the time limit has hung.
pub struct Watchdog {
    limits: Limits,
    sleep_timeout: Duration,
    checked: Instant,
    /// The tree's CPU time at the last check. A persistent worker comes with that of earlier jobs.
    last_total: Option<Duration>,
    cpu_time: Duration,
    asleep: Duration,
    was_too_large: bool,
}

impl Watchdog {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            sleep_timeout: limits.compile_time().max(SHORTEST_SLEEP_TIMEOUT),
            checked: Instant::now(),
            last_total: None,
            cpu_time: Duration::ZERO,
            asleep: Duration::ZERO,
            was_too_large: false,
        }
    }

    pub fn is_due(&self) -> bool {
        self.checked.elapsed() >= WATCH_INTERVAL
    }

    /// Cheap to call often.
    pub fn check(&mut self, pid: u32) -> Result<(), LimitExceeded> {
        if !self.is_due() {
            return Ok(());
        }
        let pids = tree(pid);
        let usages: Vec<Usage> = pids.iter().copied().map(Usage::of).collect();
        self.check_time(&usages)?;
        self.check_memory(&pids, &usages)
    }

    /// Waits for the child, and calls `check` now and then. After an error its tree is killed.
    pub fn wait<E: From<LimitExceeded> + From<io::Error>>(
        mut self,
        child: &mut Child,
        check: impl Fn() -> Result<(), E>,
    ) -> Result<ExitStatus, E> {
        let mut watch = || loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            if self.is_due() {
                check()?;
                self.check(child.id())?;
            }
            std::thread::sleep(POLL_INTERVAL);
        };
        watch().inspect_err(|_| {
            kill_tree(child.id());
            let _ = child.wait();
        })
    }

    fn check_time(&mut self, usages: &[Usage]) -> Result<(), LimitExceeded> {
        // After a longer gap it was this process that was stopped or busy.
        let watched = self.checked.elapsed().min(2 * WATCH_INTERVAL);
        self.checked = Instant::now();
        let total: Duration = usages.iter().map(|usage| usage.cpu_time).sum();
        // A child that ends during a check is missed once, and must not count twice afterwards.
        let before = self.last_total.unwrap_or(total);
        self.last_total = Some(total.max(before));
        self.cpu_time += total.saturating_sub(before);
        let is_working = total > before || usages.iter().any(|usage| usage.is_runnable);
        self.asleep = if is_working { Duration::ZERO } else { self.asleep + watched };
        if self.cpu_time > self.limits.compile_time() {
            return Err(LimitExceeded::Time(self.limits.compile_time()));
        }
        if self.asleep > self.sleep_timeout {
            return Err(LimitExceeded::Asleep(self.sleep_timeout));
        }
        Ok(())
    }

    fn check_memory(&mut self, pids: &[u32], usages: &[Usage]) -> Result<(), LimitExceeded> {
        let limit = self.limits.compile_memory_bytes;
        let is_too_large = usages.iter().map(|usage| usage.resident_bytes).sum::<u64>() > limit
            && pids.iter().copied().map(own_bytes).sum::<u64>() > limit;
        // For a moment after `vfork`, two processes report the same memory.
        let is_sure = std::mem::replace(&mut self.was_too_large, is_too_large) || pids.len() == 1;
        if is_too_large && is_sure { Err(LimitExceeded::Memory(limit)) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    /// Watches a shell script under a time limit of 200 ms, until it ends.
    fn watch(script: &str, sleep_timeout: Duration) -> Result<(), LimitExceeded> {
        let limits = Limits { compile_millis: 200, ..Limits::DEFAULT };
        let mut watchdog = Watchdog { sleep_timeout, ..Watchdog::new(limits) };
        let mut child = Command::new("sh").args(["-c", script]).spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            if let Err(limit) = watchdog.check(child.id()) {
                kill_tree(child.id());
                child.wait().unwrap();
                return Err(limit);
            }
            std::thread::sleep(WATCH_INTERVAL);
        }
        Ok(())
    }

    #[test]
    fn waiting_is_not_time_but_a_hang_is_ended() {
        assert_eq!(watch("sleep 0.6", SHORTEST_SLEEP_TIMEOUT), Ok(()));
        let timeout = Duration::from_millis(300);
        assert_eq!(watch("sleep 60", timeout), Err(LimitExceeded::Asleep(timeout)));
    }

    #[test]
    fn the_time_of_children_counts_even_after_they_have_ended() {
        let script = "for _ in $(seq 20000); do /bin/true; done";
        let exceeded = LimitExceeded::Time(Duration::from_millis(200));
        assert_eq!(watch(script, SHORTEST_SLEEP_TIMEOUT), Err(exceeded));
    }
}
