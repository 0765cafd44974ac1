//! Shared tiers, purges and remote executors.

use super::fakes::*;
use crate::request::MAX_PAGES;
use crate::*;
use bytes::Bytes;
use shadercache_key::Manifest;
use shadercache_model::{Digest, EntryKind, ManifestEntry, NotStored, RequestError};
use std::sync::Arc;

/// A farm that has `a`, as the compiler with this prefix gave it.
async fn filled_farm(prefix: &'static str) -> Arc<FakeTier> {
    let farm = farm("farm");
    Machine::new(prefix).run(&with_tier(&farm), &compile("a")).await;
    farm.events.lock().clear();
    farm
}

#[tokio::test(start_paused = true)]
async fn a_shared_hit_is_copied_so_that_the_next_asks_nobody() {
    let (machine, farm) = (Machine::new("here"), filled_farm("there").await);
    let before = *farm.lookups.lock();
    for _ in 0..2 {
        assert_eq!(machine.run(&with_tier(&farm), &compile("a")).await.output, "there a header");
    }
    assert_eq!((*farm.lookups.lock() - before, machine.counts()), (1, [2, 0, 0]));
    assert_eq!(*farm.events.lock(), ["hit", "hit elsewhere"]);
}

/// A compile whose key has changed since the last release.
struct Rekeyed {
    compile: Arc<Compile>,
    earlier: Option<Arc<Self>>,
}

impl Action for Rekeyed {
    type Output = String;
    const KIND: EntryKind = Compile::KIND;

    fn key(&self) -> Digest {
        self.compile.key()
    }

    fn earlier(&self) -> Option<&Arc<Self>> {
        self.earlier.as_ref()
    }

    fn label(&self) -> String {
        self.compile.label()
    }

    async fn matching(
        &self,
        manifest: &Manifest<Candidate>,
        source: Source,
    ) -> Result<Matches, RequestError> {
        self.compile.matching(manifest, source).await
    }

    fn render(&self, entry: &ManifestEntry, result: Bytes) -> Option<String> {
        self.compile.render(entry, result)
    }

    fn size(output: &String) -> usize {
        output.len()
    }

    fn record(&self, output: &String) -> Result<Record, NotStored> {
        self.compile.record(output)
    }
}

#[tokio::test(start_paused = true)]
async fn an_entry_under_an_earlier_releases_key_hits_from_a_farm_and_then_locally() {
    let (machine, farm) = (Machine::new("here"), filled_farm("there").await);
    let earlier = Some(Arc::new(Rekeyed { compile: compile("a"), earlier: None }));
    let action = Arc::new(Rekeyed { compile: compile("new key"), earlier });
    for lookups in [1, 0] {
        let before = *farm.lookups.lock();
        let answer = machine.engine.get_or_compute(&with_tier(&farm), &action, &[]).await.unwrap();
        assert_eq!((answer.hit, answer.output.as_str()), (true, "there a header"));
        assert_eq!(*farm.lookups.lock() - before, lookups);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tier_hears_which_file_kept_its_entry_from_being_a_hit() {
    let (machine, farm) = (Machine::new("here"), filled_farm("there").await);
    machine.run(&with_tier(&farm), &Arc::new(Compile { source: "a", header: "edited" })).await;
    assert_eq!(*farm.events.lock(), ["changed a.h", "miss"]);
    assert_eq!(farm.count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_fetched_entry_is_served_only_to_callers_of_the_tier_that_it_came_from() {
    for other in [local(), with_tier(&farm("another token"))] {
        let (machine, farm) = (Machine::new("here"), filled_farm("there").await);
        assert!(machine.run(&with_tier(&farm), &compile("a")).await.hit);
        assert_eq!(machine.run(&other, &compile("a")).await.output, "here a header");
    }
}

#[tokio::test(start_paused = true)]
async fn a_purged_entry_is_served_to_nobody_from_any_tier_and_is_removed() {
    let (machine, farm) = (Machine::new("error"), filled_farm("there").await);
    assert!(machine.run(&with_tier(&farm), &compile("a")).await.hit);
    machine.purges.0.lock().push("a");
    assert!(!machine.run(&local(), &compile("a")).await.hit);
    assert!(!machine.run(&with_tier(&farm), &compile("a")).await.hit);
    assert_eq!([machine.disk.count(), farm.count()], [0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_purge_of_a_contributor_voids_what_was_built_on_it_for_a_hit_and_for_a_replica() {
    for is_replica in [false, true] {
        let disk = FakeTier { contributors: &["ci"], ..FakeTier::default() };
        let (machine, action) = (Machine::with_disk("here", disk), compile("a"));
        machine.run(&local(), &action).await;
        let is_served = async || {
            let engine = &machine.engine;
            if is_replica {
                !engine.entries(&local(), engine.local(), action.key(), &[]).await.is_empty()
            } else {
                engine.get_or_compute(&local(), &action, &[]).await.is_ok()
            }
        };
        machine.purges.0.lock().push("another producer");
        assert!(is_served().await);
        machine.purges.0.lock().push("ci");
        assert_eq!((is_served().await, machine.disk.count()), (false, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn only_so_many_pages_of_a_long_manifest_are_read() {
    let farm = Arc::new(FakeTier { origin: "farm", is_paged: true, ..FakeTier::default() });
    let headers = ["1", "2", "3", "4", "5"].map(|header| Arc::new(Compile { source: "a", header }));
    assert_eq!(headers.len(), MAX_PAGES + 1);
    for action in &headers {
        Machine::new("there").run(&with_tier(&farm), action).await;
    }
    let is_hit = async |action| Machine::new("error").run(&with_tier(&farm), action).await.hit;
    assert_eq!([is_hit(&headers[0]).await, is_hit(&headers[1]).await], [false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_shared_entry_that_fails_a_recheck_is_not_fetched_again() {
    let (machine, farm) = (Machine::new("right"), filled_farm("wrong").await);
    machine.run(&Context { recheck: 1.0, ..with_tier(&farm) }, &compile("a")).await;
    let answer = machine.run(&with_tier(&farm), &compile("a")).await;
    assert_eq!((&*answer.output, answer.hit), ("right a header", true));
}

#[tokio::test(start_paused = true)]
async fn a_remote_result_is_a_miss_that_no_local_compiler_ran_for_unless_it_is_rechecked() {
    let elsewhere = filled_farm("there").await;
    for (recheck, tier, output, compiles) in [
        (0.0, Some(&*elsewhere), "there a header", 0),
        (1.0, Some(&*elsewhere), "here a header", 1),
        (0.0, None, "unkeyed", 0),
        (1.0, None, "here a header", 1),
    ] {
        let (machine, action) = (Machine::new("here"), compile("a"));
        let context = Context { recheck, ..with_tier(&farm("farm")) };
        let remote = FakeRemote(&machine.engine, tier);
        let executors: [&dyn Executor<_>; 2] = [&remote, &machine.compiler];
        let answer = machine.engine.get_or_compute(&context, &action, &executors).await.unwrap();
        assert_eq!(
            (&*answer.output, answer.hit, machine.counts()),
            (output, false, [0, 1, compiles])
        );
        assert_eq!(answer.notice.is_some(), recheck > 0.0 && tier.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_remote_entry_that_does_not_fit_the_files_is_compiled_here() {
    let (machine, elsewhere) = (Machine::new("here"), filled_farm("there").await);
    let (context, edited) =
        (with_tier(&farm("farm")), Arc::new(Compile { source: "a", header: "x" }));
    let remote = FakeRemote(&machine.engine, Some(&elsewhere));
    let answer =
        machine.engine.get_or_compute(&context, &edited, &[&remote, &machine.compiler]).await;
    assert_eq!(answer.unwrap().output, "here a x");
}

#[tokio::test]
async fn a_request_keeps_its_id_in_nested_work_and_on_other_threads() {
    let given = "00000000000000ab".parse().ok();
    let nested = request_id::scope(None, blocking(request_id::current));
    assert_eq!(request_id::scope(given, nested).await, Ok(given));
    assert_eq!(given.unwrap().to_string(), "00000000000000ab");
}
