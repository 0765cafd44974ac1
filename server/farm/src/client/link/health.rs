//! Whether a farm is believed to be up.
//!
//! One failed call ends that belief, and it is a background task that finds out when the farm is
//! back. How long a build waits for a farm that is up is the engine's decision.

use super::error::LinkError;
use shadercache_engine::Distance;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// The first attempt is under way.
    Connecting,
    Up,
    Down(LinkError),
}

pub struct Health {
    pub state: watch::Sender<State>,
    /// The most that a failing farm may cost.
    pub timeout: Duration,
    pub distance: Arc<Distance>,
}

impl Health {
    pub fn new(timeout: Duration) -> Self {
        let distance = Arc::new(Distance::new(timeout));
        Self { state: watch::Sender::new(State::Connecting), timeout, distance }
    }

    pub fn too_slow(&self) -> LinkError {
        LinkError::TooSlow(self.timeout)
    }

    /// Returns when the first attempt has come to a verdict.
    pub async fn settled(&self) {
        drop(self.state.subscribe().wait_for(|state| *state != State::Connecting).await);
    }

    pub fn is_down(&self) -> bool {
        matches!(*self.state.borrow(), State::Down(_))
    }

    /// Returns whether that is news.
    pub fn set_up(&self) -> bool {
        self.distance.note_heard();
        self.state.send_replace(State::Up) != State::Up
    }

    /// Returns whether that is news.
    pub fn set_down(&self, why: &LinkError) -> bool {
        !matches!(self.state.send_replace(State::Down(why.clone())), State::Down(_))
    }
}
