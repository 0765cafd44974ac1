//! Turns the child of any client into a daemon like every other, and tells it when to end.
#![allow(unsafe_code)]

use super::kernel::daemonize::{last_signal, reset_scheduling};
use super::kernel::files::OWN_DESCRIPTORS;
use super::limits::USUAL_STACK_BYTES;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::fs::{self, File};
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::time::Duration;
use tokio::signal::unix::{Signal, SignalKind, signal};

const UNLIMITED: Rlimit = Rlimit { current: None, maximum: None };
/// macOS has no hard limit on descriptors, but may refuse a soft one above this.
const MACOS_OPEN_MAX: u64 = 10240;
const OWN_LIMITS: [Resource; 6] = [
    Resource::As,
    Resource::Cpu,
    Resource::Data,
    Resource::Fsize,
    Resource::Nofile,
    Resource::Nproc,
];

/// Starts a daemon, and waits until it calls [`detach`] or ends. Returns what it printed.
pub fn start(mut command: Command, timeout: Duration) -> io::Result<Vec<u8>> {
    let (mut printed, theirs) = io::pipe()?;
    command.env_clear().current_dir("/").stdin(Stdio::null());
    // OpenDAL has no option for this, and would speak a protocol that GitHub has retired.
    command.env("ACTIONS_CACHE_SERVICE_V2", "true");
    let mut child = command.stdout(theirs.try_clone()?).stderr(theirs).spawn()?;
    drop(command);
    // A host that outlives the daemon is not to keep a zombie.
    let _ = std::thread::Builder::new().stack_size(64 << 10).spawn(move || child.wait());
    let timeout = Timespec::try_from(timeout).ok();
    let mut message = Vec::new();
    let mut piece = [0; 1024];
    while poll(&mut [PollFd::new(&printed, PollFlags::IN)], timeout.as_ref()) != Ok(0)
        && let Ok(length @ 1..) = printed.read(&mut piece)
    {
        message.extend(&piece[..length]);
    }
    Ok(message)
}

/// Sheds all that it can of what this process inherited. The rest is its
/// [`crate::conditions::Conditions`]. Call it before any descriptor is opened or thread started.
pub fn shed() {
    // This fails only for a group leader, which a client's child is not.
    let _ = rustix::process::setsid();
    close_descriptors();
    reset_signals();
    OWN_LIMITS.into_iter().for_each(raise_limit);
    // The compilers that it runs would overflow a smaller stack.
    let maximum = getrlimit(Resource::Stack).maximum;
    let current = Some(USUAL_STACK_BYTES.min(maximum.unwrap_or(u64::MAX)));
    let _ = setrlimit(Resource::Stack, Rlimit { current, maximum });
    reset_scheduling();
}

/// What every daemon needs, one in the foreground too.
pub fn prepare() {
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
    raise_limit(Resource::Nofile);
}

/// Lets go of the standard streams, which tells the client that the daemon is ready.
pub fn detach() -> io::Result<()> {
    let nowhere = File::options().write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdout(&nowhere)?;
    Ok(rustix::stdio::dup2_stderr(&nowhere)?)
}

/// A build that waits for the end of one of its pipes would otherwise wait for the daemon. Some
/// containers refuse `close_range`, and some have no /proc.
fn close_descriptors() {
    let open: Vec<i32> = match fs::read_dir(OWN_DESCRIPTORS) {
        Ok(list) => list.flatten().filter_map(|it| it.file_name().to_str()?.parse().ok()).collect(),
        Err(_) => (0..1 << 16).collect(),
    };
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: nothing in this process owns a descriptor above 2 yet.
        unsafe { libc::close(descriptor) };
    }
}

/// Rust's own start has SIGPIPE ignored, and that stays.
fn reset_signals() {
    // SAFETY: zeroes are a valid `sigaction` and an empty set. No handler is installed or removed.
    unsafe {
        for number in (1..=last_signal()).filter(|&number| number != libc::SIGPIPE) {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(number, std::ptr::null(), &mut action);
            if action.sa_sigaction == libc::SIG_IGN {
                libc::signal(number, libc::SIG_DFL);
            }
        }
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
    }
}

/// Only root can lift a hard limit.
fn raise_limit(resource: Resource) {
    let maximum = getrlimit(resource).maximum;
    let raised = setrlimit(resource, UNLIMITED)
        .or_else(|_| setrlimit(resource, Rlimit { current: maximum, maximum }));
    if raised.is_err() && resource == Resource::Nofile {
        let _ = setrlimit(resource, Rlimit { current: Some(MACOS_OPEN_MAX), maximum });
    }
}

/// The signals that ask a daemon to end.
pub struct ShutdownSignals([Signal; 3]);

impl ShutdownSignals {
    /// Call it within a runtime.
    pub fn catch() -> io::Result<Self> {
        // Under a limit on the size of files, a write is to fail as on a full disk.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        let [terminate, interrupt, quit] =
            [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::quit()].map(signal);
        Ok(Self([terminate?, interrupt?, quit?]))
    }

    /// Keeps the signal that asks other servers to reload from ending this one.
    pub fn survive_reload(&self) -> io::Result<()> {
        signal(SignalKind::hangup()).map(drop)
    }

    /// Returns the signal's name.
    pub async fn next(&mut self) -> &'static str {
        let [terminate, interrupt, quit] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
            _ = quit.recv() => "SIGQUIT",
        }
    }
}
