//! Runs any compiler's own command line on files from memory, through the cache.
//!
//! A call is the launcher's request with another source of files, so the two share their entries.
//! `examples/rust/compile.rs` shows one, and `docs/library.md` has the rules.

mod call_files;
mod calls;
mod programs;
mod queue;
mod request;
mod scratch;

pub use crate::harness::Address;
pub use request::{Compiled, Error, Files, Request};
pub use shadercache_model::{FileTable, Priority};

use crate::stop::Stop;
use calls::Calls;
use futures_util::FutureExt;
use parking_lot::Mutex;
use queue::{Queue, Task};
use shadercache_settings::Settings;
use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll};
use tokio::sync::oneshot;

/// More calls than cores are under way, so that hits pass the misses that wait for one.
const LEAST_THREADS: usize = 8;

/// Any number of threads may share one. Dropping it cancels the calls that it has started, and waits
/// for them to end.
pub struct Library {
    settings: Settings,
    may_start: bool,
    threads: usize,
    /// With the id of the process that it belongs to.
    queue: Mutex<Option<(u32, Arc<Queue>)>>,
}

impl Library {
    /// Nothing connects before the first call.
    pub fn new(address: &Address) -> Result<Self, Error> {
        let (settings, may_start) = match address {
            Address::Local { start } => {
                (Settings::load().map_err(|error| Error::Invalid(error.to_string()))?, *start)
            }
            Address::With { settings, start } => ((**settings).clone(), *start),
            Address::Url { .. } => {
                return Err(Error::Invalid("this call needs the user's own daemon".into()));
            }
        };
        let threads = LEAST_THREADS.max(2 * settings.jobs());
        Ok(Self { settings, may_start, threads, queue: Mutex::default() })
    }

    /// Blocks, and does all of its work on this thread.
    pub fn compile(&self, request: &Request) -> Result<Compiled, Error> {
        self.queue().calls.compile(request, &Stop::at(request.deadline))
    }

    /// Returns at once. The job is a future for any runtime.
    pub fn start(&self, request: Request) -> Job {
        let (sender, result) = oneshot::channel();
        Job { canceller: self.start_with(request, |result| drop(sender.send(result))), result }
    }

    /// Returns at once, and calls `done` exactly once, on a thread of the library.
    pub fn start_with(
        &self,
        request: Request,
        done: impl FnOnce(Result<Compiled, Error>) + Send + 'static,
    ) -> Canceller {
        let stop = Arc::new(Stop::at(request.deadline));
        self.queue().add(Task { request, stop: stop.clone(), done: Box::new(done) });
        Canceller(stop)
    }

    /// Gives each result with its request's position, as they finish. Requests are taken only as
    /// fast as results are read, and dropping the iterator cancels the rest.
    pub fn stream(
        &self,
        requests: impl IntoIterator<Item = Request>,
    ) -> impl Iterator<Item = (usize, Result<Compiled, Error>)> {
        let mut requests = requests.into_iter().enumerate().fuse();
        let (sender, results) = mpsc::channel();
        let mut running = HashMap::new();
        std::iter::from_fn(move || {
            for (position, request) in requests.by_ref().take(4 * self.threads - running.len()) {
                let sender = sender.clone();
                let done = move |result| drop(sender.send((position, result)));
                running.insert(position, self.start_with(request, done));
            }
            let (position, result) = (!running.is_empty()).then(|| results.recv().ok())??;
            running.remove(&position);
            Some((position, result))
        })
    }

    fn queue(&self) -> Arc<Queue> {
        let process = std::process::id();
        let mut queue = self.queue.lock();
        // After a fork it is the parent's, with the parent's sockets and without its threads.
        std::mem::forget(queue.take_if(|(owner, _)| *owner != process));
        let new = || {
            let calls = Calls::new(self.settings.clone(), self.may_start);
            (process, Arc::new(Queue::new(calls, self.threads)))
        };
        queue.get_or_insert_with(new).1.clone()
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        match self.queue.get_mut().take() {
            Some((owner, queue)) if owner == std::process::id() => queue.close(),
            parents => std::mem::forget(parents),
        }
    }
}

/// Cancels its call when it is told to, or dropped.
#[must_use = "dropping it cancels the call"]
pub struct Canceller(Arc<Stop>);

impl Canceller {
    /// The result is [`Error::Cancelled`], unless the call has ended already.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

impl Drop for Canceller {
    fn drop(&mut self) {
        self.cancel();
    }
}

/// A call that runs in the background. Dropping it cancels the call.
#[must_use = "dropping it cancels the call"]
pub struct Job {
    canceller: Canceller,
    result: oneshot::Receiver<Result<Compiled, Error>>,
}

impl Job {
    pub fn cancel(&self) {
        self.canceller.cancel();
    }

    /// For a thread that runs no async runtime.
    pub fn wait(self) -> Result<Compiled, Error> {
        self.result.blocking_recv().unwrap_or(Err(Error::Cancelled))
    }
}

impl Future for Job {
    type Output = Result<Compiled, Error>;

    fn poll(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<Self::Output> {
        self.result.poll_unpin(task).map(|result| result.unwrap_or(Err(Error::Cancelled)))
    }
}
