//! The settings `jobs` and `worker_memory`.

use crate::support::processes::{children, wait_until};
use crate::support::{CLIENT, FRAGMENT, Project};
use crate::workers::faulty_glslc;

#[test]
fn as_many_workers_as_jobs_are_forked_from_one_parent() {
    for jobs in [1, 3] {
        let project = Project::new().with_env("SHADERCACHE_JOBS", &jobs.to_string());
        let glslc = faulty_glslc(&project, &[]);
        project.write("a.frag", "quick");
        project.succeed(&[&glslc, "a.frag"]);
        project.write("a.frag", "slow");
        let start = |number: usize| {
            let flags = [format!("-DN={number}"), "-o".into(), format!("{number}.spv")];
            project.command(CLIENT).args([&glslc, "a.frag"]).args(flags).spawn().unwrap()
        };
        for mut client in (0..=jobs).map(start).collect::<Vec<_>>() {
            assert!(client.wait().unwrap().success());
        }
        assert_eq!(children(project.daemon_pid()).len(), jobs + 1);
        assert_eq!(project.counter("resident_compiles"), jobs as u64 + 2);
    }
}

#[test]
fn idle_workers_past_their_memory_are_ended_and_misses_still_run_warm() {
    let project = Project::new().with_env("SHADERCACHE_WORKER_MEMORY", "1M");
    project.write("a.frag", FRAGMENT);
    project.assert_like_bare(&["glslc", "a.frag"], 1);
    assert_eq!(project.counter("resident_compiles"), 1);
    wait_until("the workers' end", || children(project.daemon_pid()).is_empty());
}
