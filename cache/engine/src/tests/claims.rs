//! Machines that miss the same compile at once hand it over through a shared tier.

use super::fakes::*;
use super::far_tier::*;
use crate::*;
use bytes::Bytes;
use futures_util::FutureExt;
use shadercache_key::Manifest;
use shadercache_model::{Digest, EntryKind, ManifestEntry, NotStored, RequestError, Role};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// What a second machine gets that asks for `a` a moment after the first, and after how many
/// milliseconds. A compile takes each of them a second.
async fn follow(first: impl Future, context: &Context) -> (String, u128) {
    let began = Instant::now();
    let second = async {
        sleep(Duration::from_millis(100)).await;
        let answer = Machine::new("second").run(context, &compile("a")).await;
        (answer.output, began.elapsed().as_millis())
    };
    tokio::join!(first, second).1
}

/// Whether the machine that claimed `a` has said that the tier will have the result.
fn was_published(farm: &FakeTier) -> bool {
    let claim = farm.claims.lock()[&compile("a").key()].clone();
    claim.now_or_never().unwrap().is_ok()
}

#[tokio::test(start_paused = true)]
async fn the_second_machine_waits_and_gets_the_result_of_the_first() {
    let (first, farm, action) = (Machine::new("first"), farm("farm"), compile("a"));
    let context = with_tier(&farm);
    let got = follow(first.run(&context, &action), &context).await;
    assert_eq!((got, was_published(&farm)), (("first a header".into(), 1000), true));
}

#[tokio::test(start_paused = true)]
async fn a_compile_that_fails_is_not_announced_and_the_second_machine_runs_its_own() {
    let (first, farm, action) = (Machine::new("error"), farm("farm"), compile("a"));
    let context = with_tier(&farm);
    let got = follow(first.run(&context, &action), &context).await;
    assert_eq!((got, was_published(&farm)), (("second a header".into(), 2000), false));
}

#[tokio::test(start_paused = true)]
async fn the_second_machine_takes_over_as_soon_as_the_first_withdraws() {
    let (first, context, action) = (Machine::new("first"), with_tier(&farm("farm")), compile("a"));
    let withdrawn = timeout(Duration::from_millis(300), first.run(&context, &action));
    assert_eq!(follow(withdrawn, &context).await, ("second a header".into(), 1300));
}

#[tokio::test(start_paused = true)]
async fn a_machine_waits_only_once_for_a_result_that_does_not_fit_its_files() {
    let (first, farm) = (Machine::new("first"), farm("farm"));
    let (context, edited) = (with_tier(&farm), Arc::new(Compile { source: "a", header: "x" }));
    let got = follow(first.run(&context, &edited), &context).await;
    assert_eq!((got, *farm.claim_calls.lock()), (("second a header".into(), 2000), 2));
}

#[tokio::test(start_paused = true)]
async fn a_read_only_machine_waits_for_others_and_makes_nobody_wait() {
    for (is_first_read_only, expected) in [(true, ("second", 1100)), (false, ("first", 1000))] {
        let (first, farm, action) = (Machine::new("first"), farm("farm"), compile("a"));
        let context = |read_only| Context { read_only, ..with_tier(&farm) };
        let (one, two) = (context(is_first_read_only), context(!is_first_read_only));
        let got = follow(first.run(&one, &action), &two).await;
        assert_eq!(got, (format!("{} a header", expected.0), expected.1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_far_tier_is_asked_only_where_a_round_trip_is_little_beside_a_compile() {
    for (round_trip, compile_millis, is_asked) in [(1, 1, true), (10, 50, false), (10, 5000, true)]
    {
        let (machine, farm) = (machine("here", compile_millis), farm("farm"));
        let tier = FarTier::new(&farm, round_trip);
        machine.build(&tier, &shaders(0..10)).await;
        let before = *farm.claim_calls.lock();
        machine.build(&tier, &shaders(10..11)).await;
        assert_eq!(*farm.claim_calls.lock() > before, is_asked, "{round_trip} {compile_millis}");
    }
}

/// One stage of a larger compile.
struct Stage;

impl Action for Stage {
    type Output = ();
    const KIND: EntryKind = EntryKind::Stage;

    fn key(&self) -> Digest {
        Digest::default()
    }

    fn label(&self) -> String {
        "stage".into()
    }

    async fn matching(&self, _: &Manifest<Candidate>, _: Source) -> Result<Matches, RequestError> {
        Ok(Matches { indexes: Default::default(), changed_files: Vec::new() })
    }

    fn render(&self, _: &ManifestEntry, _: Bytes) -> Option<()> {
        None
    }

    fn size((): &()) -> usize {
        0
    }

    fn record(&self, (): &()) -> Result<Record, NotStored> {
        Err(NotStored::Failed)
    }
}

#[async_trait]
impl Executor<Stage> for Stage {
    async fn execute(
        &self,
        _: &Context,
        _: &Arc<Stage>,
        _: Reuse,
    ) -> Result<Executed<()>, RequestError> {
        Ok(Executed::Ran { output: (), warm: false })
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_claimed_for_a_stage_for_a_recheck_or_by_a_caller_that_may_not_compile() {
    let (machine, farm, action) = (Machine::new("here"), farm("farm"), compile("a"));
    machine.engine.get_or_compute(&with_tier(&farm), &Arc::new(Stage), &[&Stage]).await.unwrap();
    let reader = Context { caller: Caller::peer(Role::Read, "team", "ci"), ..with_tier(&farm) };
    let refused = machine.engine.get_or_compute(&reader, &action, &[&machine.compiler]).await;
    assert!(matches!(refused, Err(RequestError::Denied(_))));
    machine.run(&Context { reuse: Reuse::Nothing, ..with_tier(&farm) }, &action).await;
    assert_eq!((machine.compiler.count(), *farm.claim_calls.lock()), (1, 0));
}
