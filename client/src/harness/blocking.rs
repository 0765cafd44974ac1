//! The client for threads that wait.
//!
//! A call borrows an open stream and drives it on its own thread. With no thread in the background,
//! a hit costs one write and one read, and a fork leaves nothing half alive.

use super::replies::Replies;
use super::{Address, Client, Error, HarnessReply, Work};
use futures_util::TryStreamExt;
use shadercache_model::Limits;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

/// After failing to connect, calls fail at once for this long.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// The calls of one [`Blocking::stream`] that are sent and not yet answered.
const WINDOW: usize = 256;

/// Any number of threads may share one. None of them may be running an async runtime.
pub struct Blocking {
    address: Address,
    pool: Mutex<Pool>,
}

#[derive(Default)]
struct Pool {
    idle: Vec<Lane>,
    process: u32,
    failure: Option<(Instant, Error)>,
}

/// One connection with one open stream. The runtime is dropped last.
struct Lane {
    calls: mpsc::UnboundedSender<(u64, Option<Work>)>,
    replies: Replies,
    /// The longest wait for the next reply.
    reply_timeout: Duration,
    client: Client,
    runtime: Runtime,
}

/// Why a lane cannot be used any more.
enum Broken {
    Silent,
    Ended(Status),
}

impl From<Broken> for Error {
    fn from(broken: Broken) -> Self {
        match broken {
            Broken::Silent => silent().into(),
            Broken::Ended(status) => status.into(),
        }
    }
}

/// Calls that were sent and not answered, each with its caller's id, by the number they went under.
type Unanswered = HashMap<u64, (u64, Option<Work>)>;

impl Blocking {
    /// Connects at the first call, and again whenever the daemon has gone.
    pub fn new(address: Address) -> Self {
        Self { address, pool: Mutex::default() }
    }

    pub fn call(&self, work: Work) -> Result<HarnessReply, Error> {
        self.one(Some(work))
    }

    /// An empty call.
    pub fn ping(&self) -> Result<HarnessReply, Error> {
        self.one(None)
    }

    /// Passes on one reply for each call, with that call's id and in any order.
    pub fn stream(
        &self,
        calls: impl IntoIterator<Item = (u64, Work)>,
        on_reply: impl FnMut(HarnessReply),
    ) -> Result<(), Error> {
        self.exchange(calls.into_iter().map(|(id, work)| (id, Some(work))), on_reply)
    }

    fn one(&self, work: Option<Work>) -> Result<HarnessReply, Error> {
        let mut answer = HarnessReply::default();
        self.exchange([(0, work)].into_iter(), |reply| answer = reply)?;
        Ok(answer)
    }

    /// The daemon may have stopped since a lane was last used. Every call can safely be sent twice.
    fn exchange(
        &self,
        calls: impl Iterator<Item = (u64, Option<Work>)>,
        mut on_reply: impl FnMut(HarnessReply),
    ) -> Result<(), Error> {
        let (mut calls, mut unanswered) = ((0..).zip(calls), Unanswered::new());
        let idle = self.pool().idle.pop();
        let mut lane = idle.map_or_else(|| self.connect(), Ok)?;
        if let Err(broken) = lane.exchange(&mut calls, &mut unanswered, &mut on_reply) {
            let is_wedged = lane.client.connection.as_ref().is_some_and(|daemon| daemon.is_lost());
            if is_wedged || matches!(broken, Broken::Silent) {
                self.pool().failure = Some((Instant::now(), silent().into()));
                return Err(silent().into());
            }
            lane = self.connect()?;
            let mut again = Vec::from_iter(unanswered.drain());
            again.sort_by_key(|&(number, _)| number);
            lane.exchange(&mut again.into_iter().chain(calls), &mut unanswered, &mut on_reply)?;
        }
        self.pool().idle.push(lane);
        Ok(())
    }

    fn connect(&self) -> Result<Lane, Error> {
        if let Some((_, error)) =
            self.pool().failure.as_ref().filter(|(at, _)| at.elapsed() < RETRY_INTERVAL)
        {
            return Err(error.clone());
        }
        Lane::open(&self.address)
            .inspect_err(|error| self.pool().failure = Some((Instant::now(), error.clone())))
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        let mut pool = self.pool.lock().unwrap_or_else(PoisonError::into_inner);
        let process = std::process::id();
        if pool.process != process {
            // After a fork these are the parent's. Closing them would unregister its sockets.
            std::mem::forget(std::mem::replace(&mut *pool, Pool { process, ..Pool::default() }));
        }
        pool
    }
}

impl Drop for Blocking {
    fn drop(&mut self) {
        self.pool().idle.clear();
    }
}

impl Lane {
    fn open(address: &Address) -> Result<Self, Error> {
        let runtime = crate::runtime::new().map_err(Error::unreachable)?;
        let (calls, queue) = mpsc::unbounded_channel();
        let (replies, limits, client) = runtime.block_on(async {
            let client = Client::connect(address).await?;
            let limits = client.local.as_ref().map(|local| local.settings.limits());
            let replies =
                timeout(CONNECT_TIME, client.exchange(UnboundedReceiverStream::new(queue)));
            Ok::<_, Error>((
                replies.await.map_err(|_| silent())??,
                limits.unwrap_or(Limits::DEFAULT),
                client,
            ))
        })?;
        // Other callers' compiles may come first.
        let reply_timeout = limits.compile_time().saturating_mul(2).saturating_add(CONNECT_TIME);
        Ok(Self { calls, replies, reply_timeout, client, runtime })
    }

    fn exchange(
        &mut self,
        calls: &mut impl Iterator<Item = (u64, (u64, Option<Work>))>,
        unanswered: &mut Unanswered,
        on_reply: &mut impl FnMut(HarnessReply),
    ) -> Result<(), Broken> {
        self.runtime.block_on(async {
            loop {
                // Calls go out in bunches, so that both ends need few system calls.
                let has_room = unanswered.len() <= WINDOW / 2;
                while has_room
                    && unanswered.len() < WINDOW
                    && let Some((number, (id, work))) = calls.next()
                {
                    // If the daemon has gone, the next reply says so.
                    let _ = self.calls.send((number, work.clone()));
                    unanswered.insert(number, (id, work));
                }
                if unanswered.is_empty() {
                    return Ok(());
                }
                let reply = timeout(self.reply_timeout, self.replies.try_next())
                    .await
                    .map_err(|_| Broken::Silent)?;
                let stopped = || Status::unavailable("the daemon has stopped");
                let reply =
                    reply.and_then(|reply| reply.ok_or_else(stopped)).map_err(Broken::Ended)?;
                if let Some((id, _)) = unanswered.remove(&reply.id) {
                    on_reply(HarnessReply { id, ..reply });
                }
            }
        })
    }
}

fn silent() -> Status {
    Status::deadline_exceeded("the daemon does not answer")
}
