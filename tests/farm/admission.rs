//! The rules that hold for every way in which a result can arrive: purges, tokens and rechecks.

use super::rig::{COMPILE, GLSLC, Replica};
use crate::support::Project;

fn without_farm(project: &mut Project) {
    project.env.retain(|name, _| !name.contains("SERVER") && !name.contains("TOKEN"));
}

#[test]
fn a_job_with_no_farm_is_not_served_what_a_token_fetched() {
    let farm = Replica::start(&[]);
    farm.workstation("write-secret").contribute();
    let mut reader = farm.workstation("read-secret");
    reader.succeed(&COMPILE);
    reader.assert_counts([1, 0, 0]);
    without_farm(&mut reader);
    reader.assert_like_bare(&COMPILE, 2);
    reader.assert_counts([2, 1, 0]);
}

#[test]
fn a_purge_of_a_machines_own_results_holds_with_no_farm_set_and_after_a_restart() {
    let farm = Replica::start(&[]);
    let mut agent = farm.workstation("write-secret");
    agent.contribute();
    agent.succeed(&["purge", "--producer", "ci"]);
    agent.succeed(&["stop"]);
    without_farm(&mut agent);
    agent.assert_like_bare(&COMPILE, 2);
    agent.assert_counts([1, 2, 0]);
}

#[test]
fn a_remote_compile_is_rechecked_on_this_machine() {
    let farm = Replica::start(&GLSLC);
    let project = farm.workstation("compile-secret").compiling_remotely();
    let project = project.with_env("SHADERCACHE_RECHECK", "100%");
    project.assert_like_bare(&COMPILE, 1);
    assert_eq!(project.stats()["farm"]["remote_compiles"], 1);
    let counters = ["rechecks", "recheck_failures", "compiles"].map(|name| project.counter(name));
    assert_eq!(counters, [1, 0, 1]);
}

#[test]
fn a_request_has_one_id_in_the_logs_of_the_workstation_and_of_the_farm() {
    let farm = Replica::start(&GLSLC);
    let project = farm.workstation("compile-secret").compiling_remotely();
    project.succeed(&COMPILE);
    let span_in = |log: String| {
        let line = log.lines().find(|line| line.contains("a remote compile")).unwrap();
        line.split(' ').find(|word| word.starts_with("request{id=")).unwrap().to_owned()
    };
    let own_log = std::fs::read_to_string(project.cache.join("local/daemon.log")).unwrap();
    assert_eq!(span_in(own_log), span_in(farm.service.log()));
}
