//! Ends a library's call early: when it is cancelled, or at its deadline.

use parking_lot::Mutex;
use shadercache_platform::local_socket::Stream;
use std::sync::Arc;
use std::time::Instant;

/// Why a call ends early.
pub enum Stopped {
    Cancelled,
    TimedOut,
}

#[derive(Default)]
pub struct Stop {
    pub deadline: Option<Instant>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_cancelled: bool,
    socket: Option<Arc<Stream>>,
}

impl Stop {
    pub fn at(deadline: Option<Instant>) -> Self {
        Self { deadline, ..Self::default() }
    }

    /// Closing the socket wakes the call's thread, and withdraws its request from the daemon.
    pub fn cancel(&self) {
        let mut state = self.state.lock();
        state.is_cancelled = true;
        state.socket.take().inspect(|socket| socket.shut_down());
    }

    /// Names the socket on which the call waits from now on.
    pub fn wait_on(&self, socket: Option<Arc<Stream>>) -> Result<(), Stopped> {
        self.state.lock().socket = socket;
        self.check()
    }

    pub fn check(&self) -> Result<(), Stopped> {
        if self.state.lock().is_cancelled {
            Err(Stopped::Cancelled)
        } else if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Err(Stopped::TimedOut)
        } else {
            Ok(())
        }
    }
}
