//! What a running process uses. A process that has ended uses nothing.

use super::api::owned;
use std::os::windows::io::AsRawHandle;
use std::time::Duration;
use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::{
    GetProcessTimes, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION,
};

pub use crate::types::Usage;

/// The times in the kernel and in the program, and the sizes. What cannot be had stays zero.
fn counters(pid: u32) -> ([FILETIME; 2], PROCESS_MEMORY_COUNTERS) {
    let [mut started, mut ended, mut kernel, mut user] = [FILETIME::default(); 4];
    let mut sizes = PROCESS_MEMORY_COUNTERS::default();
    let size = size_of_val(&sizes) as u32;
    // SAFETY: the handle is new, and the calls fill in those structures.
    unsafe {
        if let Ok(process) = owned(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, pid)) {
            let process = process.as_raw_handle();
            GetProcessTimes(process, &mut started, &mut ended, &mut kernel, &mut user);
            K32GetProcessMemoryInfo(process, &mut sizes, size);
        }
    }
    ([kernel, user], sizes)
}

impl Usage {
    /// The system does not tell whether a process waits for a core.
    pub fn of(pid: u32) -> Self {
        let (times, sizes) = counters(pid);
        let ticks =
            |time: &FILETIME| u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime);
        Self {
            cpu_time: Duration::from_nanos(times.iter().map(ticks).sum::<u64>() * 100),
            resident_bytes: sizes.WorkingSetSize as u64,
            is_runnable: false,
        }
    }
}

/// The memory that it shares with no other process and no file.
pub fn own_bytes(pid: u32) -> u64 {
    counters(pid).1.PagefileUsage as u64
}
