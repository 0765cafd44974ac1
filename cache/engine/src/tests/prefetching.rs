//! A new machine fetches what the last build used, ahead of its requests.

use super::fakes::*;
use super::far_tier::*;
use crate::prefetch::*;
use shadercache_model::Digest;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;

/// The round trips that a new machine takes for these shaders, all of which must hit.
async fn round_trips(service: &Arc<FakeTier>, shaders: &[Arc<Compile>]) -> u128 {
    let machine = machine("here", 60);
    let millis = machine.build(&FarTier::new(service, 100), shaders).await;
    assert_eq!(machine.counts(), [shaders.len() as u64, 0, 0]);
    millis / 100
}

/// How many entries each of the service's different lists names, in the order of their upload.
fn list_lengths(service: &FakeTier) -> Vec<usize> {
    let entries = service.entries.lock();
    let lists = entries.iter().filter(|(entry, _)| entry.label == "prefetch list");
    let mut lengths: Vec<_> = lists.map(|(_, list)| list.len() / 64).collect();
    lengths.dedup();
    lengths
}

#[tokio::test(start_paused = true)]
async fn a_build_of_500_takes_a_few_round_trips_and_each_hit_counts_for_the_tier() {
    let shaders = shaders(0..500);
    let service = service_with(&shaders).await;
    assert!(round_trips(&service, &shaders).await <= 20);
    assert_eq!(*service.events.lock(), ["hit"; 500]);
}

#[tokio::test(start_paused = true)]
async fn the_list_is_found_although_the_build_starts_in_another_order() {
    let mut shaders = shaders(0..200);
    let service = service_with(&shaders).await;
    shaders[..16].reverse();
    assert!(round_trips(&service, &shaders).await <= 30);
}

#[tokio::test(start_paused = true)]
async fn an_incremental_build_does_not_replace_the_list_of_a_whole_one() {
    let whole = shaders(0..200);
    let service = service_with(&whole).await;
    let few = [&whole[..MIN_ENTRIES], &shaders(900..901)].concat();
    machine("there", 1).build(&FarTier::new(&service, 0), &few).await;
    assert!(round_trips(&service, &whole).await <= 20);
}

#[tokio::test(start_paused = true)]
async fn a_project_that_has_shrunk_replaces_its_list_once_that_is_old() {
    let whole = shaders(0..200);
    let service = service_with(&whole).await;
    for (entry, _) in &mut *service.entries.lock() {
        entry.created -= PROTECTION * 2;
    }
    let few = [&whole[..MIN_ENTRIES], &shaders(900..901)].concat();
    machine("there", 1).build(&FarTier::new(&service, 0), &few).await;
    assert_eq!(list_lengths(&service), [few.len()]);
}

#[tokio::test(start_paused = true)]
async fn a_very_large_build_writes_several_lists() {
    let (machine, service) = (machine("here", 1), farm("farm"));
    let tier = FarTier::new(&service, 0);
    for shader in shaders(0..MAX_ENTRIES + MIN_ENTRIES) {
        machine.engine.builds.note_use(&tier.context(), &*shader, Digest::default(), false);
    }
    sleep(BUILD_PAUSE * 2).await;
    assert_eq!(list_lengths(&service), [MAX_ENTRIES, MIN_ENTRIES]);
}

#[tokio::test(start_paused = true)]
async fn a_build_that_misses_throughout_looks_for_a_list_only_so_often() {
    let (service, shaders) = (farm("farm"), shaders(0..100));
    machine("error", 60).build(&FarTier::new(&service, 1), &shaders).await;
    assert_eq!(*service.lookups.lock(), shaders.len() + FIRST_SEARCHES);
}

#[tokio::test(start_paused = true)]
async fn only_so_many_entries_are_fetched_at_once() {
    let shaders = shaders(0..500);
    let service = service_with(&shaders).await;
    let (machine, context) = (machine("here", 60), FarTier::new(&service, 100).context());
    for shader in &shaders[..MISSES_TO_START] {
        machine.run(&context, shader).await;
    }
    sleep(Duration::from_millis(50)).await;
    // A lookup and a fetch take two round trips, and so does each wave.
    let before = *service.lookups.lock();
    sleep(Duration::from_millis(200)).await;
    assert_eq!(*service.lookups.lock() - before, PARALLEL_FETCHES);
}

#[tokio::test(start_paused = true)]
async fn a_large_result_is_fetched_only_when_it_is_asked_for() {
    let (service, shaders) = (farm("farm"), shaders(0..MIN_ENTRIES));
    let large = "x".repeat(MAX_RESULT_BYTES as usize).leak();
    machine(large, 1).build(&FarTier::new(&service, 0), &shaders).await;
    assert_eq!(round_trips(&service, &shaders).await, 2 * shaders.len() as u128);
}

#[tokio::test(start_paused = true)]
async fn a_pause_ends_a_build_and_the_next_machine_finds_the_lists_of_both_parts() {
    let (service, shaders, builder) = (farm("farm"), shaders(0..200), machine("there", 1));
    let context = FarTier::new(&service, 0).context();
    for part in shaders.chunks(100) {
        for shader in part {
            builder.run(&context, shader).await;
        }
        sleep(BUILD_PAUSE * 2).await;
    }
    assert!(round_trips(&service, &shaders).await <= 30);
}

#[tokio::test(start_paused = true)]
async fn a_small_build_writes_no_list_and_a_few_compiles_read_none() {
    assert_eq!(service_with(&shaders(0..MIN_ENTRIES - 1)).await.count(), MIN_ENTRIES - 1);
    let shaders = shaders(0..100);
    let service = service_with(&shaders).await;
    let before = *service.lookups.lock();
    round_trips(&service, &shaders[..MISSES_TO_START - 1]).await;
    assert_eq!(*service.lookups.lock() - before, MISSES_TO_START - 1);
}

#[tokio::test(start_paused = true)]
async fn a_prefetched_entry_is_checked_like_any_other_and_stored_only_if_it_holds() {
    let shaders = shaders(0..100);
    let (machine, tier) = (machine("error", 60), FarTier::new(&service_with(&shaders).await, 100));
    for shader in &shaders[..10] {
        machine.run(&tier.context(), shader).await;
    }
    sleep(Duration::from_secs(1)).await;
    machine.purges.0.lock().push("shader 50");
    let edited = Arc::new(Compile { source: "shader 51", header: "edited" });
    for (shader, is_hit) in [(&shaders[50], false), (&edited, false), (&shaders[52], true)] {
        assert_eq!(machine.run(&tier.context(), shader).await.hit, is_hit);
    }
    assert_eq!(machine.disk.count(), 11);
}

#[tokio::test(start_paused = true)]
async fn prefetching_pauses_while_its_memory_is_full() {
    let (service, shaders, megabyte) = (farm("farm"), shaders(0..260), "x".repeat(1 << 20).leak());
    machine(megabyte, 1).build(&FarTier::new(&service, 0), &shaders).await;
    let (machine, context) = (machine("here", 60), FarTier::new(&service, 100).context());
    let before = *service.lookups.lock();
    for shader in &shaders[..MISSES_TO_START] {
        machine.run(&context, shader).await;
    }
    sleep(Duration::from_secs(10)).await;
    assert!((MEMORY >> 20..250).contains(&(*service.lookups.lock() - before)));
}
