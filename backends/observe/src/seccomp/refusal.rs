//! Finds out whether this process may trace another.

use super::intercept::try_listening;
use rustix::fs::OFlags;
use shadercache_platform::process::MemoryFile;
use std::io;
use std::sync::LazyLock;

/// From 2 on, Yama lets only a privileged process read its child's memory, and at 3 none.
const YAMA_SCOPE: &str = "/proc/sys/kernel/yama/ptrace_scope";

/// Why not, if it may not. The first call starts a thread, so a traced toolchain's hit avoids it.
pub fn tracing_refusal() -> Option<&'static io::Error> {
    static REFUSAL: LazyLock<Option<io::Error>> = LazyLock::new(|| try_tracing().err());
    REFUSAL.as_ref()
}

fn try_tracing() -> io::Result<()> {
    MemoryFile::new()?.reopen(OFlags::RDONLY)?;
    let scope = std::fs::read_to_string(YAMA_SCOPE).unwrap_or_default();
    if scope.trim() == "3" || (scope.trim() == "2" && !rustix::process::geteuid().is_root()) {
        return Err(io::Error::other(format!("{YAMA_SCOPE} is {}", scope.trim())));
    }
    // A filter cannot be taken off again.
    let on_a_thread = std::thread::Builder::new().spawn(try_listening)?;
    on_a_thread.join().map_err(|_| io::Error::other("a thread panicked"))?
}
