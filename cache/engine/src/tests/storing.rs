//! What is stored and served on one machine.

use super::fakes::*;
use crate::statistics::NOTICE_PAUSE;
use crate::*;
use shadercache_model::{Limits, RequestError, Role};
use std::sync::Arc;

#[tokio::test(start_paused = true)]
async fn a_miss_is_stored_and_then_served_while_its_manifest_entry_holds() {
    let machine = Machine::new("code");
    let edited = Arc::new(Compile { source: "a", header: "edited" });
    let mut answers = Vec::new();
    for action in [compile("a"), compile("a"), edited, compile("a")] {
        let answer = machine.run(&local(), &action).await;
        answers.push(format!("{} {}", answer.output, answer.hit));
    }
    let expected =
        ["code a header false", "code a header true", "code a edited false", "code a header true"];
    assert_eq!(answers, expected);
    let counted = machine.engine.counters.read(false);
    assert_eq!(
        (machine.counts(), counted.saved_micros, counted.warm_compiles),
        ([2, 2, 2], 2000, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_never_stored_and_a_rejection_only_remembered() {
    for (prefix, runs) in [("error", 2), ("rejected", 1)] {
        let (machine, farm) = (Machine::new(prefix), farm("farm"));
        for _ in 0..2 {
            let answer = machine.run(&with_tier(&farm), &compile("a")).await;
            assert_eq!(answer.output, format!("{prefix} a header"));
        }
        assert_eq!([machine.compiler.count(), machine.disk.count(), farm.count()], [runs, 0, 0]);
        let reasons = machine.engine.counters.read(false).not_stored_reasons;
        assert_eq!(reasons["the compile failed"], runs as u64);
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_disk_fails_no_request() {
    let machine = Machine::with_disk("code", FakeTier { is_full: true, ..FakeTier::default() });
    let answer = machine.run(&local(), &compile("a")).await;
    assert_eq!((&*answer.output, answer.entry_id), ("code a header", None));
    assert_eq!(
        machine.engine.counters.read(false).not_stored_reasons["the store cannot be written"],
        1
    );
}

#[tokio::test(start_paused = true)]
async fn each_build_is_told_once_of_a_full_disk_however_long_it_takes() {
    let machine = Machine::with_disk("code", FakeTier { is_full: true, ..FakeTier::default() });
    let half = NOTICE_PAUSE / 2;
    for (pause, is_told) in [(half, true), (half, false), (half, false), (NOTICE_PAUSE, true)] {
        tokio::time::sleep(pause).await;
        assert_eq!(machine.run(&local(), &compile("a")).await.notice.is_some(), is_told);
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_is_damaged_or_past_the_limit_is_a_miss() {
    let machine = Machine::new("code");
    machine.run(&local(), &compile("a")).await;
    let strict = Context { limits: Limits { result_bytes: 3, ..Limits::DEFAULT }, ..local() };
    assert!(!machine.run(&strict, &compile("a")).await.hit);
    machine.disk.entries.lock()[0].1 = "damaged".into();
    assert_eq!(machine.run(&local(), &compile("a")).await.output, "code a header");
    assert_eq!(machine.counts(), [0, 3, 3]);
}

#[tokio::test(start_paused = true)]
async fn executors_are_tried_in_order_until_one_takes_the_action_or_fails() {
    let machine = Machine::new("code");
    let [declining, broken] = ["decline", "abort"].map(FakeExecutor::new);
    let run = async |source, executors: &[&dyn Executor<Compile>]| {
        let answer = machine.engine.get_or_compute(&local(), &compile(source), executors).await;
        answer.map(|answer| answer.output)
    };
    assert_eq!(run("a", &[&declining, &machine.compiler]).await.unwrap(), "code a header");
    let error = run("b", &[&broken, &machine.compiler]).await.unwrap_err();
    assert_eq!(error, RequestError::Aborted("it broke".into()));
    assert_eq!(run("c", &[]).await, Err(RequestError::Absent));
    assert_eq!((machine.compiler.count(), machine.counts()), (1, [0, 3, 2]));
}

#[tokio::test(start_paused = true)]
async fn a_reader_gets_the_hits_of_its_own_namespace_and_nothing_compiled() {
    let machine = Machine::new("code");
    let peer = |role, namespace| Context::new(Caller::peer(role, namespace, "ci"));
    machine.run(&peer(Role::Compile, "game"), &compile("a")).await;
    assert!(machine.run(&peer(Role::Read, "game"), &compile("a")).await.hit);
    assert!(!machine.run(&local(), &compile("a")).await.hit);
    let (outsider, action) = (peer(Role::Read, "film"), compile("a"));
    let refused = machine.engine.get_or_compute(&outsider, &action, &[&machine.compiler]).await;
    assert_eq!(refused.unwrap_err().to_string(), "this needs the role compile");
    assert_eq!(machine.compiler.count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_recheck_reuses_nothing_and_evicts_a_hit_that_differs() {
    let mut machine = Machine::new("old");
    let rechecking = Context { recheck: 1.0, ..local() };
    machine.run(&local(), &compile("a")).await;
    assert_eq!(machine.run(&rechecking, &compile("a")).await.notice, None);
    machine.compiler.prefix = "new";
    let answer = machine.run(&rechecking, &compile("a")).await;
    let notice = "recheck of a: the output differs from the cached result, which was evicted";
    assert_eq!((&*answer.output, answer.notice.as_deref()), ("new a header", Some(notice)));
    assert_eq!(*machine.compiler.runs.lock(), [Reuse::All, Reuse::Nothing, Reuse::Nothing]);
    let counted = machine.engine.counters.read(false);
    assert_eq!([counted.rechecks, counted.recheck_failures, counted.saved_micros], [2, 1, 0]);
    assert_eq!(machine.disk.count(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_memory_tier_reads_once_and_never_outlives_a_change() {
    let memory = Arc::new(MemoryTier::new(FakeTier::default()));
    let engine = Engine::new(memory.clone(), Arc::<FakePurges>::default(), Counters::default(), 1);
    let (compiler, action) = (FakeExecutor::new("code"), compile("a"));
    let is_hit = async || engine.get_or_compute(&local(), &action, &[&compiler]).await.unwrap().hit;
    assert_eq!([is_hit().await, is_hit().await], [false, true]);
    let lookup = async || memory.lookup(action.key(), &[]).await.unwrap().manifest;
    assert!(Arc::ptr_eq(&lookup().await, &lookup().await));
    memory.remove(&lookup().await.get(0).1.entry);
    assert!(!is_hit().await);
}
