//! Entries that wait to be sent on. Only their names wait here; the bytes stay in the store.

use crate::backlog::Backlog;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;
use tokio::sync::{Notify, oneshot};

const CAPACITY: usize = 1_000_000;
/// How many names of sent entries a backlog may hold before it is written anew.
const SPENT_NAMES: usize = 100_000;
const PARALLEL_SENDS: usize = 16;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub use crate::backlog::Name;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{waiting} uploads are still waiting: {why}")]
pub struct Stuck {
    pub waiting: usize,
    pub why: String,
}

#[derive(Default)]
pub struct Outbox {
    state: Mutex<State>,
    pushed: Notify,
    hurry: Notify,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Name>,
    sending: Vec<Name>,
    backlog: Option<Backlog>,
    flushers: Vec<oneshot::Sender<Result<(), Stuck>>>,
}

impl State {
    fn waiting(&self) -> usize {
        self.queue.len() + self.sending.len()
    }

    fn tidy_backlog(&mut self) {
        let waiting = self.waiting();
        let is_due =
            |backlog: &&mut Backlog| waiting == 0 || backlog.length > waiting + SPENT_NAMES;
        if let Some(backlog) = self.backlog.as_mut().filter(is_due) {
            backlog.clear();
            backlog.append(self.queue.iter().chain(&self.sending));
        }
    }
}

impl Outbox {
    /// Keeps what waits in a file of `folder`, and takes over what an earlier daemon left there.
    pub fn keep_in(&self, folder: &Path, destination: &str) {
        let (backlog, left) = Backlog::open(folder, destination);
        let mut state = self.state.lock();
        state.queue.extend(left);
        state.backlog = Some(backlog);
    }

    pub fn push(&self, name: Name) {
        let mut state = self.state.lock();
        if state.queue.len() == CAPACITY {
            state.queue.pop_front();
        }
        state.queue.push_back(name);
        if let Some(backlog) = &mut state.backlog {
            backlog.append([&name]);
        }
        self.pushed.notify_one();
    }

    pub fn waiting(&self) -> usize {
        self.state.lock().waiting()
    }

    /// Skips any back-off, and waits until all is sent or an attempt has sent nothing.
    pub async fn flush(&self) -> Result<(), Stuck> {
        let (flusher, flushed) = oneshot::channel();
        {
            let mut state = self.state.lock();
            if state.waiting() == 0 {
                return Ok(());
            }
            state.flushers.push(flusher);
        }
        self.hurry.notify_one();
        flushed.await.unwrap_or(Ok(()))
    }

    /// Ends a back-off, because the other side is known to be up again.
    pub fn hurry(&self) {
        self.hurry.notify_one();
    }

    /// Sends for ever. What `send` fails on is tried again later.
    pub async fn run<F, E: ToString>(&self, send: impl Fn(Name) -> F)
    where
        F: Future<Output = Result<(), E>>,
    {
        let mut pause = FIRST_PAUSE;
        loop {
            let (failure, has_sent) = self.drain(&send).await;
            if failure.is_some() && has_sent {
                // One upload's bad luck says nothing of the other side, and must not fail a flush.
                pause = FIRST_PAUSE;
            } else {
                self.answer_flushers(failure.as_deref());
            }
            if failure.is_some() {
                drop(tokio::time::timeout(pause, self.hurry.notified()).await);
                pause = LONGEST_PAUSE.min(pause * 2);
            } else {
                pause = FIRST_PAUSE;
                self.pushed.notified().await;
            }
        }
    }

    /// Sends until the queue is empty or something fails. Returns that failure, and whether any
    /// send has succeeded.
    async fn drain<F, E: ToString>(&self, send: &impl Fn(Name) -> F) -> (Option<String>, bool)
    where
        F: Future<Output = Result<(), E>>,
    {
        let (mut sends, mut failure) = (FuturesUnordered::new(), None);
        let mut has_sent = false;
        loop {
            while failure.is_none()
                && sends.len() < PARALLEL_SENDS
                && let Some(name) = self.take()
            {
                let sending = send(name);
                sends.push(async move { (name, sending.await) });
            }
            let ended = tokio::select! {
                ended = sends.next() => ended,
                () = self.pushed.notified() => continue,
            };
            let Some((name, outcome)) = ended else { return (failure, has_sent) };
            has_sent |= outcome.is_ok();
            let mut state = self.state.lock();
            if let Some(position) = state.sending.iter().position(|&it| it == name) {
                state.sending.swap_remove(position);
            }
            if let Err(why) = outcome {
                state.queue.push_back(name);
                failure = Some(why.to_string());
            }
            state.tidy_backlog();
        }
    }

    fn take(&self) -> Option<Name> {
        let mut state = self.state.lock();
        let name = state.queue.pop_front()?;
        state.sending.push(name);
        Some(name)
    }

    fn answer_flushers(&self, failure: Option<&str>) {
        let mut state = self.state.lock();
        let answer = match (state.queue.len(), failure) {
            (0, _) => Ok(()),
            (waiting, Some(why)) => Err(Stuck { waiting, why: why.into() }),
            // More came in since the queue ran empty.
            (_, None) => return self.pushed.notify_one(),
        };
        state.flushers.drain(..).for_each(|flusher| drop(flusher.send(answer.clone())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use shadercache_key::Digest;
    use std::collections::HashSet;
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

    #[tokio::test]
    async fn what_could_not_be_sent_is_kept_and_sent_later() {
        let (outbox, up, sent) = (Outbox::default(), AtomicBool::new(false), Mutex::new(vec![]));
        let send = async |name| {
            tokio::task::yield_now().await;
            up.load(SeqCst).then(|| sent.lock().push(name)).ok_or_else(|| "down".to_owned())
        };
        let user = async {
            (0..100).for_each(|n| outbox.push((Digest([n; 32]), Digest([0; 32]))));
            assert_eq!(outbox.flush().await, Err(Stuck { waiting: 100, why: "down".into() }));
            up.store(true, SeqCst);
            assert_eq!(outbox.flush().await, Ok(()));
        };
        tokio::select! { () = outbox.run(&send) => {}, () = user => {} }
        let sent = sent.lock();
        assert_eq!((sent.len(), sent.iter().collect::<HashSet<_>>().len()), (100, 100));
    }

    #[tokio::test(start_paused = true)]
    async fn a_flush_outlasts_failures_while_other_uploads_succeed() {
        let (outbox, tries) = (Outbox::default(), AtomicUsize::new(0));
        let send = async |_| (tries.fetch_add(1, SeqCst) % 20 != 5).then_some(()).ok_or("lost");
        (0..100).for_each(|n| outbox.push((Digest([n; 32]), Digest([0; 32]))));
        tokio::select! {
            biased;
            flushed = outbox.flush() => assert_eq!(flushed, Ok(())),
            () = outbox.run(&send) => unreachable!(),
        }
        assert_eq!((outbox.waiting(), tries.into_inner()), (0, 105));
    }
}
