//! What a running process uses. A process that has ended uses nothing.

use std::fs;
use std::time::Duration;

pub use crate::types::Usage;

impl Usage {
    pub fn of(pid: u32) -> Self {
        let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
        let stat = String::from_utf8_lossy(&stat);
        let after_name = stat.rsplit(')').next().unwrap_or_default();
        let fields: Vec<&str> = after_name.split_whitespace().collect();
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| fields.get(number - 3).copied().unwrap_or_default();
        let count = |number: usize| field(number).parse::<u64>().unwrap_or(0);
        let ticks: u64 = (14..=17).map(count).sum();
        Self {
            cpu_time: Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()),
            resident_bytes: count(24) * rustix::param::page_size() as u64,
            is_runnable: field(3) == "R",
        }
    }
}

/// Its share of the memory that it uses. Mapped files are left out, as the system can drop them.
/// The kernel walks all pages for this, so ask only when the resident size gives cause.
pub fn own_bytes(pid: u32) -> u64 {
    let Ok(sizes) = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")) else {
        return Usage::of(pid).resident_bytes;
    };
    let kibibytes = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["Pss_Anon:" | "Pss_Shmem:", size, _] => size.parse::<u64>().ok(),
        _ => None,
    };
    sizes.lines().filter_map(kibibytes).sum::<u64>() * 1024
}
