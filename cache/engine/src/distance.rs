//! Whether a request should wait for a shared tier, and for how long.

use parking_lot::Mutex;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// A tier that answers within this part of its timeout is always waited for.
const NEAR: u32 = 20;
/// One that takes more than so many timeouts is waited for only if compiles take longer still.
const FAR: u32 = 2;
/// After so many misses in a row, the next answer is expected to be one too.
const MISSES_TO_DOUBT: u32 = 2;
/// A call that is stuck while others are answered is waited for this many allowances.
const LONGEST_WAIT: u32 = 4;
/// A claim may take this part of the usual compile, or of a short one.
const CLAIM_SHARE: u32 = 10;
const SHORT_COMPILE: Duration = Duration::from_millis(20);

/// What the engine has learnt of one tier across a network. Late answers count as any other.
pub struct Distance {
    timeout: Duration,
    learnt: Mutex<Learnt>,
}

#[derive(Default)]
struct Learnt {
    /// Of the last two lookups. The shorter counts, as one may have had to connect first.
    answer_times: [Duration; 2],
    /// A moving average.
    compile_time: Duration,
    misses_in_a_row: u32,
    last_heard: Option<Instant>,
    is_overdue: bool,
    late_calls: u64,
}

impl Learnt {
    fn answer_time(&self) -> Duration {
        self.answer_times[0].min(self.answer_times[1])
    }
}

impl Distance {
    /// `timeout` is the most that the tier may cost a build by falling silent.
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, learnt: Mutex::default() }
    }

    /// How long the tier may be silent. One whose answers come near its timeout, or after it, gets
    /// its usual time and a margin.
    pub fn allowance(&self) -> Duration {
        let usual = self.learnt.lock().answer_time();
        self.limit().max(usual + self.limit().min(usual / 2))
    }

    /// A tenth is left for late timers and the way back to the client.
    fn limit(&self) -> Duration {
        self.timeout * 9 / 10
    }

    /// Whether the tier has used up its allowance and has not been heard since. No request waits
    /// for it meanwhile.
    pub fn is_overdue(&self) -> bool {
        self.learnt.lock().is_overdue
    }

    /// How often a request has waited in vain. With `zero`, counting starts again.
    pub fn late_calls(&self, zero: bool) -> u64 {
        let calls = &mut self.learnt.lock().late_calls;
        if zero { std::mem::take(calls) } else { *calls }
    }

    /// Hears that the tier is alive, as from a step in setting up its connection.
    pub fn note_heard(&self) {
        let mut learnt = self.learnt.lock();
        learnt.last_heard = Some(Instant::now());
        learnt.is_overdue = false;
    }

    /// Waits for a call until the tier is overdue.
    pub async fn wait<F: Future + Unpin>(&self, mut call: F) -> Option<F::Output> {
        if self.is_overdue() {
            return None;
        }
        let (began, allowance) = (Instant::now(), self.allowance());
        let mut deadline = began + allowance;
        loop {
            if let Ok(answer) = timeout_at(deadline, &mut call).await {
                return Some(answer);
            }
            let mut learnt = self.learnt.lock();
            // A call may be queued behind others that the tier is busy answering.
            let extended = learnt.last_heard.map_or(deadline, |heard| heard + allowance);
            let is_silent = extended <= deadline;
            if is_silent || extended > began + allowance * LONGEST_WAIT {
                learnt.is_overdue |= is_silent;
                learnt.late_calls += 1;
                return None;
            }
            deadline = extended;
        }
    }

    /// Whether a lookup is worth holding back the compile for.
    pub(crate) fn is_worth_waiting(&self) -> bool {
        let learnt = self.learnt.lock();
        let answer_time = learnt.answer_time();
        let is_near = answer_time <= self.timeout / NEAR;
        let expects_hit =
            learnt.misses_in_a_row < MISSES_TO_DOUBT && answer_time <= self.timeout * FAR;
        let expected_saving = learnt.compile_time / learnt.misses_in_a_row.saturating_add(1);
        is_near || expects_hit || expected_saving >= answer_time
    }

    /// Whether one more round trip is little beside a compile.
    pub(crate) fn is_worth_claiming(&self) -> bool {
        let learnt = self.learnt.lock();
        learnt.answer_time() * CLAIM_SHARE <= learnt.compile_time.max(SHORT_COMPILE)
    }

    /// Hears how long a call took. A tier in trouble gives no answer, and if it says so in time,
    /// waiting for it costs nothing.
    pub(crate) fn note_lookup(&self, time: Duration, is_answered: bool) {
        if is_answered {
            self.note_heard();
        }
        let mut learnt = self.learnt.lock();
        if is_answered {
            learnt.answer_times = [learnt.answer_times[1], time];
        } else if time <= self.timeout / NEAR {
            learnt.is_overdue = false;
        }
    }

    /// Hears whether the tier had a request's result, and what that takes to compile.
    pub(crate) fn note_outcome(&self, had_it: bool, compile_time: Duration) {
        let mut learnt = self.learnt.lock();
        learnt.misses_in_a_row = if had_it { 0 } else { learnt.misses_in_a_row.saturating_add(1) };
        learnt.compile_time = (learnt.compile_time * 3 + compile_time) / 4;
    }
}
