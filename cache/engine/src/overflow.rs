//! The choice between this machine's cores and other machines'.
//!
//! A miss takes a free core. Otherwise it waits for one, and goes out once it has waited as long as
//! going out would cost. It keeps its place in the queue meanwhile, behind all that have not gone
//! out, so a core with nothing else to do takes it back. Only a higher priority comes before that.

use crate::priority::SharedPriority;
use futures_util::future::{Either, select};
use parking_lot::Mutex;
use std::future::pending;
use std::pin::pin;
use std::time::Duration;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, sleep};

/// Each holds its sources in memory, here and there.
pub(crate) const MAX_SENT: usize = 256;
/// A backlog is taken to last for this long after another machine has worked on it.
const BACKLOG_TIME: Duration = Duration::from_millis(500);

/// The misses that may be computed here or elsewhere.
pub(crate) struct Overflow {
    cores: usize,
    queue: Mutex<Queue>,
    room: Semaphore,
}

#[derive(Default)]
struct Queue {
    running: usize,
    /// In the order of their arrival.
    waiting: Vec<Waiter>,
    arrivals: u64,
    last_answer: Option<Instant>,
}

struct Waiter {
    number: u64,
    priority: SharedPriority,
    is_sent: bool,
    core: oneshot::Sender<()>,
}

/// One miss, which is in the queue or else has a core.
struct Ticket<'a> {
    overflow: &'a Overflow,
    number: u64,
}

/// Where a miss was computed.
pub(crate) enum Placed<L, R> {
    Here(L),
    Remote(R),
}

impl Overflow {
    pub fn new(cores: usize) -> Self {
        Self { cores, queue: Mutex::default(), room: Semaphore::new(MAX_SENT) }
    }

    /// Gives whichever of `here` and `remote` ends first, unless `remote` declines with `None`.
    ///
    /// `here` starts when a core is free or `remote` has declined, and `remote` after `head_start`
    /// without one. `remote` is dropped at `point_of_no_return`, from which `here` cannot be withdrawn.
    pub async fn place<L, R>(
        &self,
        priority: &SharedPriority,
        head_start: Duration,
        here: impl Future<Output = L>,
        remote: impl Future<Output = Option<R>>,
        point_of_no_return: impl Future<Output = ()>,
    ) -> Placed<L, R> {
        let (ticket, core, is_surplus) = self.enter(priority.clone());
        let here = async {
            // The sender stays in the queue for as long as the ticket lives.
            let _ = core.await;
            here.await
        };
        let remote = async {
            if !is_surplus {
                sleep(head_start).await;
            }
            let _room = self.room.acquire().await;
            if !ticket.mark_sent() {
                return None;
            }
            let answer = remote.await;
            match answer {
                Some(_) => self.queue.lock().last_answer = Some(Instant::now()),
                None => ticket.leave_queue(),
            }
            answer
        };
        let answered = async {
            let answer = match select(pin!(point_of_no_return), pin!(remote)).await {
                Either::Left(_) => None,
                Either::Right((answer, _)) => answer,
            };
            match answer {
                Some(answer) => answer,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            output = here => Placed::Here(output),
            answer = answered => Placed::Remote(answer),
        }
    }

    /// Also tells whether the miss need not wait to see if there is a backlog: other machines are
    /// working on one, and each core has its next miss already.
    fn enter(&self, priority: SharedPriority) -> (Ticket<'_>, oneshot::Receiver<()>, bool) {
        let (core, granted) = oneshot::channel();
        let mut queue = self.queue.lock();
        queue.arrivals += 1;
        let number = queue.arrivals;
        let sent = queue.waiting.iter().filter(|waiter| waiter.is_sent).count();
        let has_backlog =
            sent > 0 || queue.last_answer.is_some_and(|time| time.elapsed() < BACKLOG_TIME);
        let is_surplus = has_backlog && queue.waiting.len() - sent >= self.cores;
        if queue.running < self.cores {
            queue.running += 1;
            let _ = core.send(());
        } else {
            queue.waiting.push(Waiter { number, priority, is_sent: false, core });
        }
        (Ticket { overflow: self, number }, granted, is_surplus)
    }
}

impl Queue {
    fn position(&self, number: u64) -> Option<usize> {
        self.waiting.binary_search_by_key(&number, |waiter| waiter.number).ok()
    }

    /// Of those that have gone out, the last one is the furthest from its answer.
    fn hand_on_core(&mut self) {
        let urgency = |(position, waiter): &(usize, &Waiter)| {
            let age = if waiter.is_sent { *position } else { usize::MAX - position };
            (waiter.priority.rank(), age)
        };
        match self.waiting.iter().enumerate().max_by_key(urgency).map(|(position, _)| position) {
            Some(next) => drop(self.waiting.remove(next).core.send(())),
            None => self.running -= 1,
        }
    }
}

impl Ticket<'_> {
    /// Returns whether the miss is still without a core.
    fn mark_sent(&self) -> bool {
        let mut queue = self.overflow.queue.lock();
        let Some(position) = queue.position(self.number) else { return false };
        queue.waiting[position].is_sent = true;
        true
    }

    /// What no other machine takes runs as it would without one. Clients that are stopped can keep
    /// their cores for any time.
    fn leave_queue(&self) {
        let mut queue = self.overflow.queue.lock();
        if let Some(position) = queue.position(self.number) {
            queue.running += 1;
            let _ = queue.waiting.remove(position).core.send(());
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut queue = self.overflow.queue.lock();
        match queue.position(self.number) {
            Some(position) => drop(queue.waiting.remove(position)),
            None if queue.running > self.overflow.cores => queue.running -= 1,
            None => queue.hand_on_core(),
        }
    }
}
