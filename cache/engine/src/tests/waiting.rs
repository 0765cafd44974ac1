//! Single flight, hand-overs, time-outs and the bounds of queues.

use super::fakes::*;
use crate::request::MAX_WAITS;
use crate::scheduler::MAX_QUEUED;
use crate::shutdown::MAX_REQUESTS;
use crate::*;
use futures_util::future::join_all;
use futures_util::poll;
use shadercache_model::{Limits, Priority};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn equal_requests_wait_for_one_compile_and_others_do_not() {
    let (machine, context, started) = (Machine::new("code"), local(), Instant::now());
    let actions = ["a", "a", "a", "b"].map(compile);
    join_all(actions.iter().map(|action| machine.run(&context, action))).await;
    assert_eq!((machine.counts(), started.elapsed()), ([2, 2, 2], SECOND));
}

#[tokio::test(start_paused = true)]
async fn waiters_share_a_rejection() {
    let (machine, context, action) = (Machine::new("rejected"), local(), compile("a"));
    join_all([(); 3].map(|()| machine.run(&context, &action))).await;
    assert_eq!(machine.counts(), [2, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn one_waiter_takes_over_when_the_leader_leaves() {
    let (machine, context, action) = (Machine::new("code"), local(), compile("a"));
    let (started, run) = (Instant::now(), || machine.run(&context, &action));
    let (left, second, third) = tokio::join!(timeout(SECOND / 2, run()), run(), run());
    assert!(left.is_err() && second.hit != third.hit);
    assert_eq!((machine.compiler.count(), started.elapsed()), (2, SECOND * 3 / 2));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_leaves_does_not_disturb_the_others() {
    let (machine, context, action) = (Machine::new("code"), local(), compile("a"));
    let run = || machine.run(&context, &action);
    let (_, left, third) = tokio::join!(run(), timeout(SECOND / 2, run()), run());
    assert!(left.is_err() && third.hit && machine.compiler.count() == 1);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_compiles_by_itself_once_the_leader_is_past_the_time_limit() {
    let (machine, action, started) = (Machine::new("code"), compile("a"), Instant::now());
    let stuck = FakeExecutor { time: SECOND * 3600, ..FakeExecutor::new("stuck") };
    let context = Context { limits: Limits { compile_millis: 5000, ..Limits::DEFAULT }, ..local() };
    let executors: [&dyn Executor<_>; 1] = [&stuck];
    tokio::select! {
        biased;
        _ = machine.engine.get_or_compute(&context, &action, &executors) => panic!("it is stuck"),
        answer = machine.run(&context, &action) => assert_eq!(answer.output, "code a header"),
    }
    assert_eq!(started.elapsed(), SECOND * 6);
}

#[tokio::test(start_paused = true)]
async fn requests_that_need_other_headers_do_not_queue_for_ever() {
    let (machine, context, started) = (Machine::new("code"), local(), Instant::now());
    let headers = ["1", "2", "3", "4", "5", "6", "7", "8", "9"];
    let actions = headers.map(|header| Arc::new(Compile { source: "a", header }));
    join_all(actions.iter().map(|action| machine.run(&context, action))).await;
    assert_eq!((machine.disk.count(), started.elapsed()), (9, SECOND * (MAX_WAITS as u32 + 1)));
}

#[tokio::test]
async fn a_full_queue_refuses_at_once_and_a_withdrawn_compile_frees_its_core() {
    let scheduler = Scheduler::new(1);
    let normal = &Priority::Normal.into();
    let mut running = Box::pin(scheduler.run(normal, |withdrawn| {
        while !withdrawn.is_cancelled() {
            std::thread::sleep(Duration::from_millis(1));
        }
    }));
    assert!(poll!(&mut running).is_pending());
    let mut queued =
        Vec::from_iter((0..MAX_QUEUED).map(|n| Box::pin(scheduler.run(normal, move |_| n))));
    for compile in &mut queued {
        assert!(poll!(compile).is_pending());
    }
    assert_eq!(scheduler.load(), Load { cores: 1, running: 1, queued: MAX_QUEUED as u64 });
    let refusal = scheduler.run(normal, |_| ()).await.unwrap_err();
    assert_eq!(refusal.to_string(), "the queue is at its limit of 4096 compiles");
    queued.truncate(1);
    drop(running);
    assert_eq!(queued.remove(0).await, Ok(0));
    assert_eq!(scheduler.load(), Load { cores: 1, running: 0, queued: 0 });
}

#[tokio::test]
async fn a_free_core_goes_to_the_highest_priority_and_then_to_the_earliest() {
    use Priority::{Background, Interactive, Normal};
    let scheduler = Scheduler::new(1);
    let priorities = [Background, Background, Normal, Interactive, Normal, Background, Interactive]
        .map(SharedPriority::from);
    let order = Arc::new(parking_lot::Mutex::new(Vec::new()));
    let (release, held) = std::sync::mpsc::channel::<()>();
    let mut first = Box::pin(scheduler.run(&priorities[0], move |_| held.recv().is_err()));
    assert!(poll!(&mut first).is_pending());
    let mut queued = Vec::from_iter(priorities.iter().enumerate().map(|(number, priority)| {
        let order = order.clone();
        Box::pin(scheduler.run(priority, move |_| order.lock().push(number)))
    }));
    for compile in &mut queued {
        assert!(poll!(compile).is_pending());
    }
    priorities[5].raise_to(&Interactive.into());
    drop(queued.pop());
    drop(release);
    join_all(queued).await;
    assert_eq!(*order.lock(), [3, 5, 2, 4, 0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_leader_takes_on_the_priority_of_its_waiter_unless_that_is_a_peers() {
    let (machine, action) = (Machine::new("code"), compile("a"));
    let contexts =
        [Priority::Background, Priority::Interactive].map(|it| local().with_priority(it));
    join_all(contexts.iter().map(|context| machine.run(context, &action))).await;
    assert_eq!(contexts[0].priority.rank(), Priority::Interactive as u8);
    let peer = Context::new(Caller::peer(shadercache_model::Role::Write, "team", "agent"));
    assert_eq!(peer.with_priority(Priority::Interactive).priority.rank(), Priority::Normal as u8);
}

#[tokio::test(start_paused = true)]
async fn open_requests_are_bounded_and_the_idle_time_starts_after_the_last() {
    let shutdown = Shutdown::default();
    let open = Vec::from_iter((0..MAX_REQUESTS).map(|_| shutdown.admit().unwrap()));
    let refusal = shutdown.admit().err().unwrap();
    assert_eq!(refusal.to_string(), "the daemon is at its limit of 16384 requests");
    sleep(SECOND).await;
    assert_eq!(shutdown.idle_for(), Duration::ZERO);
    drop(open);
    sleep(SECOND).await;
    assert_eq!(shutdown.idle_for(), SECOND);
    let begun = shutdown.begun();
    shutdown.begin("a test");
    begun.await;
}
