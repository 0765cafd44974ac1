//! Sharing a cache with no service: exported files, and caches that are only read.

use crate::farm::rig::{COMPILE, Replica, workstation};
use crate::support::processes::wait_until;
use crate::support::{CLIENT, Project, text};

fn agent() -> Project {
    workstation("", "")
}

/// Returns the file's path.
fn export(project: &Project, options: &[&str]) -> String {
    project.succeed(&[&["export", "saved"], options].concat());
    project.path("saved").to_str().unwrap().into()
}

#[test]
fn the_exports_of_two_jobs_are_merged_and_hit_in_another_checkout() {
    let [first, second, next] = [(); 3].map(|()| agent());
    let expected = [first.variant(0), second.variant(1)];
    next.succeed(&["import", &export(&first, &[]), &export(&second, &["--used-within", "1h"])]);
    assert_eq!(next.variants(0..2), expected);
    next.assert_work([2, 0, 0]);
    assert_eq!(next.succeed(&["prune", "--older-than", "1h"]), "Pruned 0 entries.\n");
    assert_eq!(next.succeed(&["prune", "--older-than", "1us"]), "Pruned 2 entries.\n");
    assert_eq!(next.counter("entries"), 0);
}

#[test]
fn a_bad_file_is_named_and_the_others_are_imported() {
    let (first, next) = (agent(), agent());
    first.variant(0);
    let whole = export(&first, &[]);
    next.write("cut", &first.read("saved")[..200]);
    next.write("large", vec![7; 8 << 20]);
    let output = next.run(&["import", "cut", "large", "absent", &whole]);
    let said = text(&output.stderr);
    for cause in ["cut: it is cut short", "large: it was not written by", "absent: No such file"] {
        assert!(said.contains(&format!("cannot import {cause}")), "{said}");
    }
    assert_eq!((output.status.code(), next.counter("entries")), (Some(1), 1));
    assert!(next.fail(&["export", "lib"]).contains("no plain file"));
    assert!(next.fail(&["prune", "--older-than", "30"]).contains("time unit needed"));
}

#[test]
fn an_imported_entry_of_a_farm_is_served_only_under_its_token() {
    let farm = Replica::start(&[]);
    farm.workstation("write-secret").contribute();
    let reader = farm.workstation("read-secret");
    reader.succeed(&COMPILE);
    let (file, next) = (export(&reader, &[]), agent());
    next.succeed(&["import", &file]);
    next.succeed(&COMPILE);
    next.assert_work([0, 1, 1]);
}

#[test]
fn a_purge_of_the_exporter_voids_its_entries_wherever_they_were_imported() {
    let farm = Replica::start(&[]);
    let [maker, early, late] =
        ["write-secret", "read-secret", "read-secret"].map(|it| farm.workstation(it));
    maker.contribute();
    let file = export(&maker, &[]);
    early.succeed(&["import", &file]);
    maker.succeed(&["purge", "--producer", "ci"]);
    assert_eq!(maker.succeed(&["export", "after"]), "Exported 0 entries.\n");
    wait_until("the purge arrives", || {
        early.succeed(&COMPILE);
        early.counter("compiles") == 1
    });
    late.stats();
    assert!(late.succeed(&["import", &file]).contains("1 purged"));
}

#[test]
fn read_only_serves_hits_and_stores_nothing() {
    let project = agent();
    project.variant(0);
    let project = project.with_env("SHADERCACHE_READ_ONLY", "1");
    project.variants(0..2);
    project.assert_work([1, 2, 2]);
    assert_eq!(project.counter("entries"), 1);
    assert!(project.fail(&["prune", "--older-than", "1us"]).contains("SHADERCACHE_READ_ONLY"));
}

#[test]
fn a_cache_that_is_mounted_read_only_gives_hits_and_says_that_it_stores_nothing() {
    let project = agent();
    project.succeed(&COMPILE);
    project.succeed(&["stop"]);
    let temporary = tempfile::tempdir().unwrap();
    let script = r#"mount --bind -o ro "$1" "$1"
        "$0" glslc a.frag -o b.spv; "$0" glslc -O a.frag -o c.spv; "$0" stats --json"#;
    let mut container = project.command("unshare");
    container.args(["--map-root-user", "--pid", "--fork", "--mount-proc"]);
    container.args(["sh", "-ec", script, CLIENT]).arg(&project.cache);
    let output = container.env("TMPDIR", temporary.path()).output().unwrap();
    assert!(text(&output.stderr).contains("the store cannot be written"), "{output:?}");
    let stats: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!([&stats["hits"], &stats["misses"]], [1, 1]);
    assert_eq!(project.read("b.spv"), project.read("a.spv"));
}

#[test]
fn flush_says_that_the_token_could_not_write() {
    let farm = Replica::start(&[]);
    for role in ["read", "compile"] {
        let project = farm.workstation(&format!("{role}-secret"));
        project.variants(0..2);
        let output = project.run(&["flush"]);
        let line = format!("2 results were not uploaded to the farm: the token's role is {role}");
        assert!(output.status.success() && text(&output.stderr).contains(&line), "{output:?}");
    }
}
