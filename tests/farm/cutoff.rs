//! Early cutoff across a farm.

use super::rig::{GLSLC, Replica};
use crate::launcher::cutoff::{COMMON, SHADER, UNUSED};
use crate::support::Project;

const LINE: [&str; 5] = ["glslc", "-O", "a.comp", "-o", "a.spv"];

/// Each number gives another header, and the same module.
fn build(mut project: Project, edit: usize) -> Project {
    project.env.remove("SHADERCACHE_COLD");
    project.write("a.comp", SHADER);
    project.write("common.h", format!("{COMMON}{UNUSED}// {edit}\n"));
    project.assert_like_bare(&LINE, 1);
    project.succeed(&["flush"]);
    project
}

fn counts(project: &Project) -> [u64; 3] {
    ["hits", "misses", "cutoffs"].map(|name| project.counter(name))
}

#[test]
fn a_remainder_is_shared_within_a_namespace_and_a_purge_voids_what_was_built_on_it() {
    let farm = Replica::start(&[]);
    assert_eq!(counts(&build(farm.workstation("write-secret"), 0)), [0, 1, 0]);
    let nightly = build(farm.workstation("second-secret"), 1);
    assert_eq!(counts(&nightly), [0, 1, 1]);
    assert_eq!(counts(&build(farm.workstation("other-secret"), 2)), [0, 1, 0]);
    assert_eq!(counts(&build(farm.workstation("read-secret"), 1)), [1, 0, 0]);

    nightly.succeed(&["purge", "--producer", "ci"]);
    assert_eq!(counts(&build(farm.workstation("read-secret"), 1)), [0, 1, 0]);
    let nightly = build(nightly, 1);
    assert_eq!(counts(&nightly), [0, 2, 1]);

    let shown = nightly.succeed(&["show", "a.comp"]);
    let key = shown.lines().find_map(|line| line.strip_prefix("Key")).unwrap().trim();
    nightly.succeed(&["purge", "--key", key]);
    assert_eq!(counts(&build(nightly, 1)), [0, 3, 1]);
}

#[test]
fn a_remote_compile_is_cut_off_on_the_farm() {
    let farm = Replica::start(&GLSLC);
    for edit in 0..2 {
        let project = build(farm.workstation("compile-secret").compiling_remotely(), edit);
        project.assert_work([0, 1, 0]);
        assert_eq!(farm.home.counter("cutoffs"), edit as u64);
    }
    assert_eq!(counts(&build(farm.workstation("read-secret"), 2)), [0, 1, 1]);
}
