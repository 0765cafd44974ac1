//! What a running process uses. A process that has ended uses nothing.
#![allow(unsafe_code)]

use super::process::task_info;
use std::ffi::c_int;
use std::time::Duration;

pub use crate::types::Usage;

unsafe extern "C" {
    /// Gives the numerator and the denominator that turn ticks into nanoseconds.
    safe fn mach_timebase_info(ratio: &mut [u32; 2]) -> c_int;
}

impl Usage {
    pub fn of(pid: u32) -> Self {
        let Some(used) = resource_usage(pid) else { return Self::default() };
        let of_children = used.ri_child_user_time + used.ri_child_system_time;
        let ticks = used.ri_user_time + used.ri_system_time + of_children;
        let mut ratio = [1, 1];
        mach_timebase_info(&mut ratio);
        Self {
            cpu_time: Duration::from_nanos(ticks) * ratio[0] / ratio[1],
            resident_bytes: used.ri_resident_size,
            is_runnable: task_info(pid).is_some_and(|task| task.pti_numrunning > 0),
        }
    }
}

/// The memory that the system charges to it. Mapped files are left out, as it can drop them.
pub fn own_bytes(pid: u32) -> u64 {
    resource_usage(pid).map_or(0, |used| used.ri_phys_footprint)
}

fn resource_usage(pid: u32) -> Option<libc::rusage_info_v2> {
    // SAFETY: the structure holds only integers, and is the one of this flavour.
    unsafe {
        let mut used: libc::rusage_info_v2 = std::mem::zeroed();
        let place = (&raw mut used).cast();
        (libc::proc_pid_rusage(pid as c_int, libc::RUSAGE_INFO_V2, place) == 0).then_some(used)
    }
}
