//! When a request waits for a tier across a network, and when its compile races the tier.

use super::fakes::*;
use super::far_tier::*;
use crate::*;
use shadercache_model::RequestError;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};

#[tokio::test(start_paused = true)]
async fn a_tier_150_ms_away_gives_hits_from_the_first_request_on() {
    let (machine, shaders) = (machine("here", 10), shaders(0..10));
    machine.build(&FarTier::new(&service_with(&shaders).await, 150), &shaders).await;
    assert_eq!((machine.counts(), machine.compiler.count()), ([10, 0, 0], 0));
}

#[tokio::test(start_paused = true)]
async fn a_tier_somewhat_past_its_timeout_gives_hits_once_its_distance_is_known() {
    let (machine, shaders) = (machine("here", 100), shaders(0..20));
    machine.build(&FarTier::new(&service_with(&shaders).await, 300), &shaders).await;
    assert_eq!(machine.counts(), [18, 2, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_dead_tier_costs_a_build_less_than_its_timeout_once() {
    let (machine, tier) = (machine("here", 10), FarTier::new(&farm("farm"), NEVER));
    assert_eq!(machine.build(&tier, &shaders(0..20)).await, 20 * 10 + 225);
    assert_eq!((machine.counts(), tier.distance.late_calls(false)), ([0, 20, 20], 1));
}

#[tokio::test(start_paused = true)]
async fn a_tier_that_dies_between_the_lookup_and_the_fetch_costs_no_more() {
    let (machine, shaders) = (machine("here", 10), shaders(0..5));
    let tier = FarTier::new(&service_with(&shaders).await, 100);
    let dying = async {
        sleep(Duration::from_millis(50)).await;
        *tier.round_trip_millis.lock() = NEVER;
    };
    assert_eq!(tokio::join!(machine.build(&tier, &shaders), dying).0, 100 + 225 + 5 * 10);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_stuck_while_others_are_answered_gets_a_few_allowances() {
    let (distance, began) = (Distance::new(TIMEOUT), Instant::now());
    let others = async {
        loop {
            sleep(Duration::from_millis(10)).await;
            distance.note_heard();
        }
    };
    tokio::select! {
        answer = distance.wait(std::future::pending::<()>()) => assert_eq!(answer, None),
        () = others => {}
    }
    let allowance = distance.allowance();
    assert!((allowance * 3..=allowance * 4).contains(&began.elapsed()));
    assert_eq!((distance.is_overdue(), distance.late_calls(false)), (false, 1));
}

#[tokio::test(start_paused = true)]
async fn a_dead_tier_does_not_hide_the_one_behind_it() {
    let (machine, shaders) = (machine("here", 10), shaders(0..5));
    let dead = FarTier::new(&farm("dead"), NEVER);
    let near = FarTier::new(&service_with(&shaders).await, 1);
    let context = Context { shared: vec![dead, near], ..local() };
    for shader in &shaders {
        machine.run(&context, shader).await;
    }
    assert_eq!(machine.counts(), [4, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_late_hit_takes_the_place_of_a_compile_that_is_still_running() {
    let (machine, shaders) = (machine("here", 5000), shaders(0..1));
    let tier = FarTier::new(&service_with(&shaders).await, 400);
    assert_eq!(machine.build(&tier, &shaders).await, 800);
    assert_eq!((machine.counts(), machine.compiler.count()), ([1, 0, 0], 1));
}

#[tokio::test(start_paused = true)]
async fn a_compile_that_cannot_be_withdrawn_gives_the_result() {
    struct Leased(FakeExecutor);
    #[async_trait]
    impl Executor<Compile> for Leased {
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
    let (machine, shaders) = (Machine::new("unused"), shaders(0..1));
    let context = FarTier::new(&service_with(&shaders).await, 300).context();
    let leased = Leased(FakeExecutor::new("here"));
    let answer = machine.engine.get_or_compute(&context, &shaders[0], &[&leased]).await.unwrap();
    assert_eq!((&*answer.output, machine.counts()), ("here shader 0 header", [0, 1, 1]));
}

#[tokio::test(start_paused = true)]
async fn quick_compiles_stop_waiting_after_two_misses_and_a_late_hit_ends_that() {
    let stored = shaders(100..110);
    let (machine, tier) = (machine("here", 10), FarTier::new(&service_with(&stored).await, 150));
    assert_eq!(machine.build(&tier, &shaders(0..20)).await, 20 * 10 + 2 * 150);
    machine.build(&tier, &stored[..1]).await;
    sleep(Duration::from_millis(150)).await;
    machine.build(&tier, &stored[1..]).await;
    assert_eq!(machine.counts(), [9, 21, 21]);
}

#[tokio::test(start_paused = true)]
async fn slow_compiles_wait_for_a_tier_that_is_farther_away_than_its_timeout() {
    let (machine, tier) = (machine("here", 60_000), FarTier::new(&farm("farm"), 400));
    machine.build(&tier, &shaders(0..3)).await;
    let began = Instant::now();
    machine.build(&tier, &shaders(3..4)).await;
    assert_eq!(began.elapsed().as_millis(), 400 + 60_000);
}

#[tokio::test(start_paused = true)]
async fn a_read_only_caller_gets_hits_and_stores_nothing() {
    let (machine, shaders) = (machine("here", 10), shaders(0..2));
    let service = service_with(&shaders[..1]).await;
    let context = Context { read_only: true, ..FarTier::new(&service, 1).context() };
    for shader in &shaders {
        machine.run(&context, shader).await;
    }
    assert_eq!((machine.counts(), machine.disk.count(), service.count()), ([1, 1, 1], 0, 1));
}
