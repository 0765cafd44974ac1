//! A farm that is far away. The engine's own tests cover the timing.

use super::rig::relay::Relay;
use super::rig::{Replica, workstation};
use crate::support::Project;
use std::time::Duration;

const SHADERS: usize = 48;

/// It compiles warm, so that a compile can lose a race.
fn warm(mut project: Project) -> Project {
    project.env.remove("SHADERCACHE_COLD");
    project
}

#[test]
fn a_new_agent_prefetches_the_last_build_although_its_first_source_was_edited() {
    let farm = Replica::start(&[]);
    let build = |project: &Project, value: &str| {
        project.write("first.frag", super::rig::shader("lib/common.h").replace("LEVEL", value));
        project.succeed(&["glslc", "first.frag", "-o", "first.spv"]);
        project.variants(0..SHADERS / 4)
    };
    let first = warm(farm.workstation("write-secret"));
    let expected = [build(&first, "0.5"), first.variants(SHADERS / 4..SHADERS)].concat();
    first.succeed(&["flush"]);

    let relay = Relay::delaying(farm.address(), Duration::from_millis(50));
    let next = workstation(&relay.url, "read-secret");
    let lookups = farm.metric("lookup_seconds_count");
    let start = build(&next, "0.25");
    crate::support::processes::wait_until("the rest is fetched", || {
        farm.metric("lookup_seconds_count") >= lookups + SHADERS as f64
    });
    assert_eq!([start, next.variants(SHADERS / 4..SHADERS)].concat(), expected);
    next.assert_work([SHADERS as u64, 1, 1]);
    assert_eq!(next.stats()["farm"]["hits"], SHADERS);
}

#[test]
fn compiles_that_race_a_late_farm_give_the_bare_results_and_leave_it_in_use() {
    let farm = Replica::start(&[]);
    let first = farm.workstation("write-secret");
    let expected = first.variants(0..6);
    first.succeed(&["flush"]);
    let relay = Relay::delaying(farm.address(), Duration::from_millis(30));
    let agent =
        || workstation(&relay.url, "read-secret").with_env("SHADERCACHE_SERVER_TIMEOUT", "1ms");
    for next in [agent(), warm(agent())] {
        assert_eq!(next.variants(0..6), expected);
        assert_eq!(next.counter("hits") + next.counter("misses"), 6);
        crate::support::processes::wait_until("the farm is in use", || {
            next.stats()["farm"]["up"] == true
        });
    }
}
