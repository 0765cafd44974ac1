//! Which misses go to another machine. The machine has two cores, and a compile takes a second.

use super::fakes::*;
use crate::overflow::MAX_SENT;
use crate::*;
use futures_util::future::join_all;
use parking_lot::Mutex;
use shadercache_model::{Priority, RequestError};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const NEVER: u64 = 1 << 30;

/// It has any number of cores.
struct Service {
    head_start: Option<u64>,
    millis: u64,
    declines: bool,
    /// When each job came, in milliseconds.
    arrivals: Mutex<Vec<u128>>,
    started: Instant,
}

fn service(head_start: u64, millis: u64) -> Service {
    let (arrivals, started) = (Mutex::default(), Instant::now());
    Service { head_start: Some(head_start), millis, declines: false, arrivals, started }
}

#[async_trait]
impl Executor<Compile> for Service {
    fn is_remote(&self) -> bool {
        true
    }

    fn head_start(&self) -> Option<Duration> {
        self.head_start.map(Duration::from_millis)
    }

    async fn execute(
        &self,
        _: &Context,
        _: &Arc<Compile>,
        _: Reuse,
    ) -> Result<Executed<String>, RequestError> {
        self.arrivals.lock().push(self.started.elapsed().as_millis());
        sleep(Duration::from_millis(self.millis)).await;
        if self.declines {
            return Ok(Executed::Declined);
        }
        Ok(Executed::Unkeyed { output: "remote".into(), was_stored: false })
    }
}

/// A compiler that runs in the client.
struct Lease<'a>(&'a FakeExecutor);

#[async_trait]
impl Executor<Compile> for Lease<'_> {
    fn can_be_withdrawn(&self) -> bool {
        false
    }

    async fn execute(
        &self,
        context: &Context,
        action: &Arc<Compile>,
        reuse: Reuse,
    ) -> Result<Executed<String>, RequestError> {
        self.0.execute(context, action, reuse).await
    }
}

/// Starts one miss at each of these times. Returns how long all took, and how many were remote.
async fn build(
    machine: &Machine,
    executors: &[&dyn Executor<Compile>],
    starts: &[u64],
) -> (u128, usize) {
    let began = Instant::now();
    let job = |&start| async move {
        sleep(Duration::from_millis(start)).await;
        let action = compile(fastrand::u128(..).to_string().leak());
        machine.engine.get_or_compute(&local(), &action, executors).await.unwrap().output
    };
    let outputs = join_all(starts.iter().map(job)).await;
    (began.elapsed().as_millis(), outputs.iter().filter(|output| *output == "remote").count())
}

#[tokio::test(start_paused = true)]
async fn nothing_goes_out_while_a_core_is_free_or_soon_will_be() {
    let (machine, service) = (Machine::new("here"), service(1100, 10));
    assert_eq!(build(&machine, &[&service, &machine.compiler], &[0; 4]).await, (2000, 0));
    assert!(service.arrivals.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_overflow_goes_out_after_the_head_start() {
    let (machine, service) = (Machine::new("here"), service(100, 500));
    assert_eq!(build(&machine, &[&service, &machine.compiler], &[0; 10]).await, (1000, 8));
    assert_eq!(*service.arrivals.lock(), [100; 8]);
    assert_eq!(machine.counts(), [0, 10, 2]);
}

#[tokio::test(start_paused = true)]
async fn during_a_backlog_only_the_next_miss_of_each_core_waits() {
    let (machine, service) = (Machine::new("here"), service(300, 400));
    let starts = [0, 0, 0, 310, 320, 330, 340];
    build(&machine, &[&service, &machine.compiler], &starts).await;
    assert_eq!(*service.arrivals.lock(), [300, 330, 340, 610, 620]);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_hangs_costs_nothing_and_what_it_declines_waits_no_longer() {
    let declining = Service { declines: true, ..service(100, 400) };
    for (service, time) in [(service(100, NEVER), 4000), (declining, 1500)] {
        let machine = Machine::new("here");
        assert_eq!(build(&machine, &[&service, &machine.compiler], &[0; 8]).await, (time, 0));
        assert_eq!(machine.counts(), [0, 8, 8]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_core_races_for_the_tail_and_a_lease_ends_the_race() {
    let (machine, service) = (Machine::new("here"), service(100, 1100));
    assert_eq!(build(&machine, &[&service, &machine.compiler], &[0; 3]).await, (1200, 1));
    assert_eq!((machine.compiler.count(), machine.counts()), (3, [0, 3, 2]));
    sleep(Duration::from_secs(1)).await;
    assert_eq!(build(&machine, &[&service, &Lease(&machine.compiler)], &[0; 3]).await, (2000, 0));
}

#[tokio::test(start_paused = true)]
async fn an_executor_without_a_head_start_gets_every_miss() {
    let (machine, service) =
        (Machine::new("here"), Service { head_start: None, ..service(0, 5000) });
    assert_eq!(build(&machine, &[&service, &machine.compiler], &[0; 3]).await, (5000, 3));
    assert_eq!(machine.compiler.count(), 0);
}

#[tokio::test(start_paused = true)]
async fn only_so_many_are_out_at_once_and_withdrawn_misses_free_their_cores() {
    let (machine, service) = (Machine::new("here"), service(100, NEVER));
    let executors: [&dyn Executor<Compile>; 2] = [&service, &machine.compiler];
    let crowd = build(&machine, &executors, &[0; MAX_SENT + 50]);
    assert!(timeout(Duration::from_millis(500), crowd).await.is_err());
    assert_eq!(service.arrivals.lock().len(), MAX_SENT);
    assert_eq!(build(&machine, &executors, &[0; 2]).await, (1000, 0));
}

#[tokio::test(start_paused = true)]
async fn an_urgent_miss_gets_the_next_free_core() {
    let (machine, service) = (Machine::new("here"), service(100, NEVER));
    let executors: [&dyn Executor<Compile>; 2] = [&service, &machine.compiler];
    let urgent = async {
        let (began, context) = (Instant::now(), local().with_priority(Priority::Interactive));
        sleep(Duration::from_millis(500)).await;
        machine.engine.get_or_compute(&context, &compile("urgent"), &executors).await.unwrap();
        began.elapsed().as_millis()
    };
    let background = build(&machine, &executors, &[0, 0, 0, 0, 600, 600, 600, 600]);
    assert_eq!(tokio::join!(urgent, background).0, 2000);
}
