//! Figures as the status page shows them.

use crate::server::report::now_seconds;
use bytesize::ByteSize;

pub fn percent(share: f64) -> String {
    // Rounding up would show a farm with misses as perfect.
    format!("{}%", (share * 100.0).floor())
}

pub fn seconds(seconds: f64) -> String {
    match seconds {
        0.0 => "0".into(),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..120.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

pub fn whole_seconds(time: u64) -> String {
    if time < 120 { format!("{time} s") } else { seconds(time as f64) }
}

/// `moment` is in seconds since 1970.
pub fn ago(moment: u64) -> String {
    format!("{} ago", whole_seconds(now_seconds().saturating_sub(moment)))
}

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string()
}
