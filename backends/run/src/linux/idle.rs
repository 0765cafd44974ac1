//! Processes that wait for work: how many are kept, and for how long.

use crate::task::Tool;
use parking_lot::Mutex;
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
use shadercache_model::Digest;
use shadercache_platform::as_path;
use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(120);

/// A process keeps the mounts of its program and libraries busy. This is long enough to bridge the
/// gaps within a build, and short enough for an SDK to be unmounted after it.
const TIMEOUT_ON_OTHER_MOUNT: Duration = Duration::from_secs(3);

/// Knows the mounts that are busy anyway: the system's, and those that the daemon itself uses.
#[derive(Clone, Default)]
pub struct IdleTimeouts {
    busy_mounts: Vec<u64>,
}

impl IdleTimeouts {
    pub fn new(cache_folder: &Path) -> Self {
        let system = ["/", "/usr", "/proc/self/exe"].map(Path::new);
        Self {
            busy_mounts: system.into_iter().chain([cache_folder]).filter_map(mount_of).collect(),
        }
    }

    pub fn of(&self, tool: &Tool) -> Duration {
        let mut mounts =
            tool.toolchain().parts.iter().filter_map(|part| mount_of(as_path(&part.path)));
        if mounts.all(|mount| self.busy_mounts.contains(&mount)) {
            TIMEOUT
        } else {
            TIMEOUT_ON_OTHER_MOUNT
        }
    }
}

fn mount_of(path: &Path) -> Option<u64> {
    statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID).ok().map(|found| found.stx_mnt_id)
}

/// A process with what it is good for.
pub struct Idle<T> {
    pub process: T,
    /// See [`Tool::process_key`].
    pub tool: Digest,
    /// Tells apart the processes of one tool that cannot take each other's jobs.
    pub class: Digest,
    pub timeout: Duration,
}

/// Past its capacity, it drops the process that has waited longest.
pub struct IdleList<T> {
    /// The last one used comes last.
    waiting: Mutex<Vec<(Idle<T>, Instant)>>,
    capacity: usize,
}

impl<T> IdleList<T> {
    pub fn new(capacity: usize) -> Self {
        Self { waiting: Mutex::default(), capacity }
    }

    pub fn put(&self, idle: Idle<T>) {
        let mut waiting = self.waiting.lock();
        waiting.push((idle, Instant::now()));
        let surplus = (waiting.len() > self.capacity).then(|| waiting.remove(0));
        // Ending a process takes a moment, in which others should not wait.
        drop(waiting);
        drop(surplus);
    }

    pub fn take(&self, tool: Digest, class: Digest) -> Option<Idle<T>> {
        let mut waiting = self.waiting.lock();
        let index =
            waiting.iter().rposition(|(idle, _)| idle.tool == tool && idle.class == class)?;
        Some(waiting.remove(index).0)
    }

    /// For a process that serves many at once. It stays in the list, and counts as just used.
    pub fn share(&self, tool: Digest) -> Option<T>
    where
        T: Clone,
    {
        let mut waiting = self.waiting.lock();
        let index = waiting.iter().rposition(|(idle, _)| idle.tool == tool)?;
        let (idle, _) = waiting.remove(index);
        let shared = idle.process.clone();
        waiting.push((idle, Instant::now()));
        Some(shared)
    }

    pub fn retire_expired(&self) {
        self.retire_if(|idle, since| since.elapsed() >= idle.timeout);
    }

    /// The processes of each that waits, and since when it does.
    pub fn processes(&self, pids: impl Fn(&T) -> Vec<u32>) -> Vec<(Instant, Vec<u32>)> {
        self.waiting.lock().iter().map(|(idle, since)| (*since, pids(&idle.process))).collect()
    }

    pub fn retire_waiting_since(&self, latest: Instant) {
        self.retire_if(|_, since| since <= latest);
    }

    pub fn retire_all(&self) {
        self.retire_if(|_, _| true);
    }

    pub fn retire(&self, tool: &Tool) {
        let tool = tool.process_key();
        self.retire_if(|idle, _| idle.tool == tool);
    }

    fn retire_if(&self, is_due: impl Fn(&Idle<T>, Instant) -> bool) {
        let retired: Vec<_> =
            self.waiting.lock().extract_if(.., |(idle, since)| is_due(idle, *since)).collect();
        drop(retired);
    }
}

/// Keeps those that were used last within `max_bytes`, and returns since when the newest of the
/// others has waited. A process that several of them name counts once.
pub fn first_too_many(
    mut waiting: Vec<(Instant, Vec<u32>)>,
    max_bytes: u64,
    bytes_of: impl Fn(u32) -> u64,
) -> Option<Instant> {
    waiting.sort_unstable_by(|a, b| b.cmp(a));
    let mut counted = HashSet::new();
    let mut total = 0;
    waiting.into_iter().find_map(|(since, pids)| {
        total += pids.into_iter().filter(|pid| counted.insert(*pid)).map(&bytes_of).sum::<u64>();
        (total > max_bytes).then_some(since)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn idle(name: &'static str, timeout: Duration) -> Idle<&'static str> {
        Idle { process: name, tool: Digest::of(name.as_bytes()), class: Digest::default(), timeout }
    }

    fn names(list: &IdleList<&'static str>) -> Vec<&'static str> {
        list.waiting.lock().iter().map(|(idle, _)| idle.process).collect()
    }

    #[test]
    fn a_full_list_drops_the_process_that_has_waited_longest() {
        let list = IdleList::new(2);
        list.put(idle("first", TIMEOUT));
        list.put(idle("second", TIMEOUT));
        assert_eq!(list.share(Digest::of(b"first")), Some("first"));
        list.put(idle("third", TIMEOUT));
        assert_eq!(names(&list), ["first", "third"]);
    }

    #[test]
    fn the_memory_limit_keeps_the_latest_and_counts_a_shared_parent_once() {
        let now = Instant::now();
        let at = |seconds| now + Duration::from_secs(seconds);
        let waiting = vec![(at(1), vec![1, 100]), (at(3), vec![3, 100]), (at(2), vec![2, 100])];
        let first = |max_bytes| first_too_many(waiting.clone(), max_bytes, u64::from);
        assert_eq!([106, 105, 104, 102].map(first), [None, Some(at(1)), Some(at(2)), Some(at(3))]);
    }

    #[test]
    fn each_process_expires_after_its_own_timeout() {
        let list = IdleList::new(2);
        list.put(idle("lasting", TIMEOUT));
        list.put(idle("brief", Duration::ZERO));
        list.retire_expired();
        assert_eq!(names(&list), ["lasting"]);
    }
}
