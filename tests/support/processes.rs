//! The processes that a test has caused.

use super::Project;
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::time::{Duration, Instant};

impl Project {
    /// Starts the daemon if none runs.
    pub fn daemon_pid(&self) -> u32 {
        self.counter("daemon_pid") as u32
    }
}

pub fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: Vec<_> = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    lists
        .iter()
        .flat_map(|list| list.split_whitespace())
        .map(|child| child.parse().unwrap())
        .collect()
}

/// A zombie does not count.
pub fn is_running(pid: u32) -> bool {
    // The first thread may be a zombie while others still hold the sockets open.
    thread_states(pid).any(|state| state != 'Z')
}

/// Returns once every thread has stopped. Until then one of them may still answer a request.
pub fn freeze(pid: u32) {
    signal(pid, Signal::STOP);
    wait_until("the stop", || thread_states(pid).all(|state| state == 'T'));
}

fn thread_states(pid: u32) -> impl Iterator<Item = char> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.filter_map(|thread| {
        let stat = fs::read_to_string(thread.path().join("stat")).ok()?;
        stat.rsplit_once(") ")?.1.chars().next()
    })
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
