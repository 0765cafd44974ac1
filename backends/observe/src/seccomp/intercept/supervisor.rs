//! Starts a program under the filter, and passes its stopped calls to a [`Handler`].

use super::call::{Call, Notification};
use super::listener::{Listener, Reply, block_signals};
use crate::watchdog::Watchdog;
use rustix::fs::Access;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, WaitId, WaitIdOptions, pidfd_open, waitid};
use rustix::thread::gettid;
use shadercache_engine::RecordError;
use shadercache_model::Limits;
use shadercache_platform::process::{
    WATCH_INTERVAL, end_with_parent, keep_status, kill_tree, readable,
};
use std::io;
use std::os::fd::AsFd;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::mpsc;

pub trait Handler {
    type Error: From<RecordError>;

    /// Whether the program is to behave as if nobody watched it. Then more calls are stopped, a
    /// call that a signal breaks off is an error, and processes that outlive the program, such as
    /// a compile server, go on working.
    const IS_TRANSPARENT: bool = false;

    /// An error ends the program.
    fn call(&mut self, call: &Call) -> Result<Reply, Self::Error>;

    /// Called now and then, even if the program makes no call.
    fn tick(&mut self) -> Result<(), Self::Error>;

    /// The program has ended. `has_survivors` finds out whether any of its processes goes on.
    fn ended(&mut self, _has_survivors: impl FnOnce() -> bool) {}
}

/// Runs the command to its end. `restrict` runs on the thread that starts it, and what it sets up
/// is inherited. The command must not need to open anything, as `Stdio::null` does.
pub fn run<H: Handler>(
    mut command: Command,
    restrict: impl FnOnce() -> io::Result<()> + Send,
    limits: Limits,
    handler: &mut H,
) -> Result<ExitStatus, H::Error> {
    let system = |error| H::Error::from(RecordError::System(error));
    // Until its first `execve` is answered, the child holds all our descriptors, the listener too.
    // If we were killed just then, it would wait for ever, and keep our locks and sockets.
    end_with_parent(&mut command);
    keep_status(&mut command);
    let ((give_listener, take_listener), (give_child, take_child)) =
        (mpsc::sync_channel(1), mpsc::sync_channel(1));
    let progress = &Progress::default();
    std::thread::scope(|scope| {
        // A filter cannot be removed, but it covers only the thread that installs it and its children.
        let start = move || {
            restrict()?;
            let _ = give_listener.send((Listener::install(H::IS_TRANSPARENT)?, gettid()));
            let _told_at_the_end = Ending(progress);
            let child = command.spawn()?;
            block_signals();
            progress.pid.store(child.id(), Ordering::SeqCst);
            wake_listener();
            // The child is reaped later, so that its id stays ours for as long as we might kill it.
            let waited = wait_for_exit(&child).inspect_err(|_| kill_tree(child.id()));
            let _ = give_child.send(child);
            waited
        };
        let starter = std::thread::Builder::new().spawn_scoped(scope, start).map_err(system)?;
        let (mut served, mut status) = (Ok(()), Err(io::ErrorKind::NotFound.into()));
        // The listener is gone before the join, since the thread may make calls on its way out.
        if let Ok((listener, starter)) = take_listener.recv() {
            served = serve(&listener, starter, progress, limits, handler);
            status = take_child.try_recv().map_or(status, |mut child: Child| child.wait());
            let is_starter = |it: &Notification| Pid::from_raw(it.pid as i32) == Some(starter);
            handler.ended(|| listener.has_survivors(is_starter));
            if H::IS_TRANSPARENT {
                listener.leave_to_caretaker();
            }
        }
        let started = starter.join().unwrap_or_else(|_| Err(io::Error::other("a thread panicked")));
        served.and(started.and(status).map_err(system))
    })
}

#[derive(Default)]
struct Progress {
    /// Zero until the program has started.
    pid: AtomicU32,
    has_ended: AtomicBool,
}

/// The listener waits for nothing but stopped calls, which saves a system call on each. So the
/// starting thread, which is under the filter too, gets its attention by making one.
fn wake_listener() {
    let _ = retry_on_intr(|| rustix::fs::access(c"", Access::EXISTS));
}

struct Ending<'a>(&'a Progress);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.has_ended.store(true, Ordering::SeqCst);
        wake_listener();
    }
}

fn wait_for_exit(child: &Child) -> io::Result<()> {
    let pid = Pid::from_child(child);
    if let Ok(process) = pidfd_open(pid, PidfdFlags::empty()) {
        while readable([process.as_fd()])? == [false] {
            wake_listener();
        }
        return Ok(());
    }
    // The program runs already, so the lack of a descriptor must not end it.
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    while waitid(WaitId::Pid(pid), options)?.is_none() {
        std::thread::sleep(WATCH_INTERVAL / 10);
        wake_listener();
    }
    Ok(())
}

/// Returns only once the program has ended. After an error it is killed, and its calls fail.
fn serve<H: Handler>(
    listener: &Listener,
    starter: Pid,
    progress: &Progress,
    limits: Limits,
    handler: &mut H,
) -> Result<(), H::Error> {
    let system = |error| H::Error::from(RecordError::System(error));
    let mut watchdog = Watchdog::new(limits);
    let (mut outcome, mut has_executed) = (Ok(()), false);
    let is_starter = |stopped: &Notification| Pid::from_raw(stopped.pid as i32) == Some(starter);
    loop {
        let Some(mut stopped) = listener.next() else { continue };
        let executes = libc::c_long::from(stopped.data.nr) == libc::SYS_execve;
        // The starting thread now frees memory, and glibc may open a file while it holds the
        // allocator's lock. Until that is over, the handler must not run: it could need the lock.
        let waits_for_starter = has_executed && !executes && !is_starter(&stopped);
        while waits_for_starter && progress.pid.load(Ordering::SeqCst) == 0 {
            match listener.next() {
                Some(own) if is_starter(&own) => drop(listener.reply(&own, Reply::Continue)),
                again => stopped = again.unwrap_or(stopped),
            }
        }
        has_executed |= executes;
        let is_starter = is_starter(&stopped);
        if H::IS_TRANSPARENT {
            outcome = outcome.and_then(|()| listener.require_all_answered().map_err(system));
        }
        if is_starter && progress.has_ended.load(Ordering::SeqCst) {
            let replied = listener.reply(&stopped, Reply::Continue);
            return outcome.and(replied.map_err(system));
        }
        let pid = progress.pid.load(Ordering::SeqCst);
        let mut reply = Reply::Fail(Errno::CANCELED);
        if !is_starter {
            outcome = outcome
                .and_then(|()| handler.call(&Call::decode(&stopped)))
                .map(|given| reply = given);
        } else if pid != 0 {
            outcome = outcome
                .and_then(|()| {
                    watchdog.check(pid).map_err(|limit| RecordError::Limit(limit).into())
                })
                .and_then(|()| handler.tick());
        } else {
            reply = Reply::Continue;
        }
        if outcome.is_err() && pid != 0 {
            kill_tree(pid);
        }
        let replied = listener.reply(&stopped, reply);
        outcome = outcome.and(replied.map_err(system));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Read;
    use std::process::Stdio;
    use std::time::Duration;

    const ROLE: &str = "SHADERCACHE_TEST_DYING_TRACER";

    struct Dying;

    impl Handler for Dying {
        type Error = RecordError;

        fn call(&mut self, _: &Call) -> Result<Reply, RecordError> {
            std::process::exit(9)
        }

        fn tick(&mut self) -> Result<(), RecordError> {
            Ok(())
        }
    }

    /// The test runs itself as the tracer. Its pipe closes once no child holds it.
    #[test]
    fn a_child_that_waits_for_its_first_answer_ends_with_the_tracer() {
        if std::env::var_os(ROLE).is_some() {
            run(Command::new("/bin/true"), || Ok(()), Limits::DEFAULT, &mut Dying).unwrap();
        }
        let mut tracer = Command::new(std::env::current_exe().unwrap());
        tracer.arg("a_child_that_waits_for_its_first_answer").env(ROLE, "1");
        let mut tracer = tracer.stdout(Stdio::piped()).spawn().unwrap();
        let (mut pipe, (closed, closing)) = (tracer.stdout.take().unwrap(), mpsc::channel());
        std::thread::spawn(move || closed.send(pipe.read_to_end(&mut Vec::new()).is_ok()));
        assert_eq!(tracer.wait().unwrap().code(), Some(9));
        assert_eq!(closing.recv_timeout(Duration::from_secs(30)), Ok(true));
    }
}
