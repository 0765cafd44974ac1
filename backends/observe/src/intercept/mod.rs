//! Runs a program and stops its whole process tree at each system call that names a path.
//!
//! This is seccomp's user notification. Unlike a preloaded library it also sees static programs and
//! the dynamic loader, and unlike ptrace it costs nothing on the other system calls.

mod call;
mod seccomp;

pub use call::{Action, Call, StatBuffer, WATCHED};
pub use seccomp::Memory;

use crate::process::{WATCH_INTERVAL, Watchdog, kill_tree};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use seccomp::Listener;
use shadercache_proto::{LimitExceeded, Limits};
use std::fs::File;
use std::io;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc;

/// What becomes of a stopped call.
pub enum Reply {
    /// The kernel carries it out.
    Continue,
    Fail(Errno),
    Return(i64),
    /// An `open` gives this file.
    File(File),
}

pub trait Handler {
    type Error: From<Stopped>;

    /// An error ends the program.
    fn call(&mut self, call: &Call) -> Result<Reply, Self::Error>;

    /// Called now and then, even if the program makes no call.
    fn tick(&mut self) -> Result<(), Self::Error>;
}

#[derive(Debug, thiserror::Error)]
pub enum Stopped {
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
    #[error(transparent)]
    System(#[from] io::Error),
}

/// Runs the command to its end. `restrict` runs on the thread that starts it, and what it sets up
/// is inherited. The command must not need to open anything, as `Stdio::null` does.
pub fn run<H: Handler>(
    mut command: Command,
    restrict: impl FnOnce() -> io::Result<()> + Send,
    limits: Limits,
    handler: &mut H,
) -> Result<ExitStatus, H::Error> {
    let system = |error| H::Error::from(Stopped::System(error));
    let (ended, ending) = io::pipe().map_err(system)?;
    let (give_listener, take_listener) = mpsc::sync_channel(1);
    let pid = &AtomicU32::new(0);
    std::thread::scope(|scope| {
        // A filter cannot be removed, but it covers only the thread that installs it and its children.
        let starter = scope.spawn(move || {
            let _closed_at_the_end = ending;
            restrict()?;
            let _ = give_listener.send(Listener::install()?);
            let child = command.spawn()?;
            pid.store(child.id(), Ordering::SeqCst);
            // The child is reaped later, so that its id stays ours for as long as we might kill it.
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            rustix::io::retry_on_intr(|| waitid(WaitId::Pid(Pid::from_child(&child)), options))?;
            Ok(child)
        });
        let served = match take_listener.recv() {
            Ok(listener) => serve(&listener, &ended, pid, limits, handler),
            Err(_) => Ok(()),
        };
        let child = starter.join().unwrap_or_else(|_| Err(io::Error::other("a thread panicked")));
        let status = child.and_then(|mut child| child.wait());
        served.and(status.map_err(system))
    })
}

/// Returns only once the program has ended. After an error it is killed, and its calls fail.
fn serve<H: Handler>(
    listener: &Listener,
    ended: &io::PipeReader,
    pid: &AtomicU32,
    limits: Limits,
    handler: &mut H,
) -> Result<(), H::Error> {
    let interval = Timespec { tv_sec: 0, tv_nsec: WATCH_INTERVAL.subsec_nanos().into() };
    let mut watchdog = Watchdog::new(limits);
    let mut outcome = Ok(());
    loop {
        let mut events = [PollFd::new(listener, PollFlags::IN), PollFd::new(ended, PollFlags::IN)];
        // An interrupted wait shows no event, as a time-out does.
        let _ = poll(&mut events, Some(&interval));
        if !events[1].revents().is_empty() {
            return outcome;
        }
        let stopped =
            events[0].revents().contains(PollFlags::IN).then(|| listener.next()).flatten();
        let mut reply = Reply::Fail(Errno::CANCELED);
        if let Some(stopped) = &stopped {
            outcome = outcome
                .and_then(|()| handler.call(&Call::decode(stopped)))
                .map(|given| reply = given);
        }
        let running = Some(pid.load(Ordering::SeqCst)).filter(|&pid| pid != 0);
        if let Some(pid) = running {
            outcome = outcome
                .and_then(|()| watchdog.check(pid).map_err(|limit| Stopped::Limit(limit).into()))
                .and_then(|()| handler.tick());
            if outcome.is_err() {
                kill_tree(pid);
            }
        }
        if let Some(stopped) = stopped {
            let replied = listener.reply(&stopped, reply);
            outcome = outcome.and(replied.map_err(|error| Stopped::System(error).into()));
        }
    }
}
