//! The calls that run in the background. A thread exists only while there is work for it.
//!
//! Each priority has threads of its own, so that an urgent call reaches the daemon at once. The
//! daemon decides which compile gets a core.

use super::calls::Calls;
use super::request::{Compiled, Error, Request};
use crate::stop::Stop;
use parking_lot::{Condvar, Mutex};
use shadercache_model::Priority;
use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

/// A call that waits for a thread ends this long after it is cancelled or its deadline passes.
const SWEEP_INTERVAL: Duration = Duration::from_millis(10);

pub struct Task {
    pub request: Request,
    pub stop: Arc<Stop>,
    pub done: Box<dyn FnOnce(Result<Compiled, Error>) + Send>,
}

pub struct Queue {
    pub calls: Calls,
    threads_per_priority: usize,
    state: Mutex<State>,
    thread_ended: Condvar,
}

#[derive(Default)]
struct State {
    lanes: BTreeMap<Priority, Lane>,
    has_sweeper: bool,
}

#[derive(Default)]
struct Lane {
    waiting: VecDeque<Task>,
    /// One for each thread.
    running: Vec<Arc<Stop>>,
}

impl Queue {
    pub fn new(calls: Calls, threads_per_priority: usize) -> Self {
        Self { calls, threads_per_priority, state: Mutex::default(), thread_ended: Condvar::new() }
    }

    pub fn add(self: &Arc<Self>, task: Task) {
        let priority = task.request.priority;
        let mut state = self.state.lock();
        let lane = state.lanes.entry(priority).or_default();
        lane.waiting.push_back(task);
        let queue = self.clone();
        if lane.running.len() < self.threads_per_priority {
            let stop = Arc::<Stop>::default();
            lane.running.push(stop.clone());
            drop(state);
            let for_thread = stop.clone();
            if !spawn(move || queue.work(priority, for_thread)) {
                self.work(priority, stop);
            }
        } else if !state.has_sweeper {
            state.has_sweeper = spawn(move || queue.sweep());
        }
    }

    /// Cancels every call, and waits until each has been told.
    pub fn close(&self) {
        let mut state = self.state.lock();
        while state.has_sweeper || state.lanes.values().any(|lane| !lane.running.is_empty()) {
            for Lane { waiting, running } in state.lanes.values() {
                waiting.iter().map(|task| &task.stop).chain(running).for_each(|stop| stop.cancel());
            }
            self.thread_ended.wait(&mut state);
        }
    }

    /// `last` is this thread's entry among the running.
    fn work(&self, priority: Priority, mut last: Arc<Stop>) {
        loop {
            let mut state = self.state.lock();
            let lane = state.lanes.entry(priority).or_default();
            lane.running.retain(|stop| !Arc::ptr_eq(stop, &last));
            let Some(task) = lane.waiting.pop_front() else {
                self.thread_ended.notify_all();
                return;
            };
            last = task.stop.clone();
            lane.running.push(last.clone());
            drop(state);
            self.run(task);
        }
    }

    fn sweep(&self) {
        loop {
            std::thread::sleep(SWEEP_INTERVAL);
            let mut state = self.state.lock();
            if state.lanes.values().all(|lane| lane.waiting.is_empty()) {
                state.has_sweeper = false;
                self.thread_ended.notify_all();
                return;
            }
            let is_stopped = |task: &Task| task.stop.check().is_err();
            let mut stopped = VecDeque::new();
            for lane in state.lanes.values_mut().filter(|lane| lane.waiting.iter().any(is_stopped))
            {
                let (mut ended, kept) = lane.waiting.drain(..).partition(is_stopped);
                stopped.append(&mut ended);
                lane.waiting = kept;
            }
            drop(state);
            stopped.into_iter().for_each(|task| self.run(task));
        }
    }

    /// A panic, also of the caller's own code, must not take a thread from the queue.
    fn run(&self, Task { request, stop, done }: Task) {
        let result = catch_unwind(AssertUnwindSafe(|| self.calls.compile(&request, &stop)));
        let result = result.unwrap_or_else(|_| Err(Error::Failed("the call panicked".into())));
        drop(request);
        let _ = catch_unwind(AssertUnwindSafe(|| done(result)));
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> bool {
    std::thread::Builder::new().name("shadercache".into()).spawn(work).is_ok()
}
