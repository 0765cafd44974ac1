//! Sheds what a daemon inherits from the client that happened to start it.
#![allow(unsafe_code)]

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Call it first, before any descriptor is opened or thread started. The client has already
/// cleared the environment and left its folder.
pub fn shed() {
    // This fails only for a group leader, which a client's child is not.
    let _ = rustix::process::setsid();
    // SAFETY: nothing in this process owns a descriptor above 2 yet, and no handler is installed.
    // A build that waits for the end of one of its pipes would otherwise wait for the daemon.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        for signal in [libc::SIGCHLD, libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
            libc::signal(signal, libc::SIG_DFL);
        }
    }
    for resource in [Resource::As, Resource::Cpu, Resource::Data, Resource::Fsize] {
        raise_limit(resource);
    }
}

/// Raises a soft limit to its hard one, where that is allowed.
pub fn raise_limit(resource: Resource) {
    let maximum = getrlimit(resource).maximum;
    let _ = setrlimit(resource, Rlimit { current: maximum, maximum });
}
