//! How long a build may wait for a farm.
//!
//! Builds only ever wait for a farm that is believed to be up. One failure ends that belief, and
//! it is a background task that finds out when the farm is back.

use super::error::LinkError;
use parking_lot::Mutex;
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
    /// What slow and fruitless answers have cost since the last good one.
    wasted: Mutex<Duration>,
}

impl Health {
    pub fn new(timeout: Duration) -> Self {
        Self { state: watch::Sender::new(State::Connecting), timeout, wasted: Mutex::default() }
    }

    /// How long the next call may take. A tenth is left for late timers and the way back.
    pub fn allowance(&self) -> Duration {
        (self.timeout * 9 / 10).saturating_sub(*self.wasted.lock())
    }

    pub fn is_slow(&self, answer_time: Duration) -> bool {
        answer_time > self.timeout / 2
    }

    /// Without this, a farm that answers just in time would tax every miss.
    pub fn note_answer(&self, time: Duration, fruitful: bool) {
        let mut wasted = self.wasted.lock();
        *wasted = if fruitful || !self.is_slow(time) { Duration::ZERO } else { time + *wasted };
    }

    /// Calls that waited side by side have cost the build only the longest of their waits.
    pub fn note_wait(&self, time: Duration) {
        let mut wasted = self.wasted.lock();
        *wasted = time.max(*wasted);
    }

    pub fn too_slow(&self) -> LinkError {
        LinkError::TooSlow(self.timeout)
    }

    /// Returns whether that is news.
    pub fn set_up(&self) -> bool {
        let before = self.state.send_replace(State::Up);
        if matches!(before, State::Down(_)) {
            *self.wasted.lock() = Duration::ZERO;
        }
        before != State::Up
    }

    /// Returns whether that is news.
    pub fn set_down(&self, why: &LinkError) -> bool {
        !matches!(self.state.send_replace(State::Down(why.clone())), State::Down(_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_misses_use_up_the_timeout_and_a_good_answer_restores_it() {
        let millis = Duration::from_millis;
        let health = Health::new(millis(250));
        health.note_answer(millis(200), false);
        assert_eq!(health.allowance(), millis(25));
        health.note_answer(millis(20), false);
        assert_eq!(health.allowance(), millis(225));
        health.note_answer(millis(200), true);
        assert_eq!(health.allowance(), millis(225));
    }
}
