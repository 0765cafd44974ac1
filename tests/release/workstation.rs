//! The store of a machine that has no farm.

use super::machine::{Machine, call, copy, fixture, get, lines, put};
use super::{assert_as_recorded, keys, record_folder, record_or_compare, recorded_programs, today};
use std::fs;

fn with_the_releases_store() -> Machine {
    let machine = Machine::new(today());
    copy(&fixture("workstation"), &machine.project.cache);
    machine
}

#[track_caller]
fn assert_only_hits(machine: &Machine) {
    let stats = machine.project.stats();
    let counters = ["misses", "uncacheable", "compiles", "stages_run"];
    assert_eq!(counters.map(|name| stats[name].as_u64()), [Some(0); 4], "{stats:#}");
    assert_ne!(stats["hits"], 0);
}

/// The stand-in prints how it was called, so the transcripts hold every tool call of every pipeline
/// and harness plan, with a hash of each input, the built-in library included.
#[test]
fn keys_tool_calls_and_results_are_those_of_the_release() {
    let machine = Machine::new(recorded_programs().as_deref().unwrap_or(today()));
    record_or_compare("launcher.txt", &machine.run_all("launcher-lines.txt"));
    record_or_compare("occ.txt", &machine.run_all("occ-lines.txt"));
    record_or_compare("harness.txt", &machine.run_harness());
    machine.run_all("atomics-lines.txt");
    call(&machine.harness(), put());
    machine.run("cts import src/cts.bin");
    machine.run("stop");
    record_or_compare("keys.txt", &keys(&machine.project.cache));
    if recorded_programs().is_some() {
        record_folder(&machine.project.cache.join("store"), "workstation/store");
    }
    // The keys of these hold the working folder, which no two runs share.
    record_or_compare("air.txt", &machine.run_all("air-lines.txt"));
}

#[test]
fn every_entry_of_the_release_hits() {
    let machine = with_the_releases_store();
    assert_as_recorded("launcher.txt", &machine.run_all("launcher-lines.txt"));
    assert_as_recorded("occ.txt", &machine.run_all("occ-lines.txt"));
    assert_as_recorded("harness.txt", &machine.run_harness());
    assert!(call(&machine.harness(), get()).ends_with("data: a value\n"));
    assert_only_hits(&machine);
    machine.project.succeed(&["cts", "export", "out/cts.bin"]);
    assert_eq!(machine.project.read("out/cts.bin"), machine.project.read("src/cts.bin"));
}

#[test]
fn the_store_of_the_release_opens_whole_with_its_index_or_without() {
    let reports = [true, false].map(|has_index| {
        let machine = with_the_releases_store();
        for file in fs::read_dir(machine.project.cache.join("store/v1")).unwrap().flatten() {
            if !has_index && file.path().is_dir() {
                fs::remove_dir_all(file.path()).unwrap();
            }
        }
        let report = machine.project.succeed(&["verify"]);
        assert_as_recorded("keys.txt", &keys(&machine.project.cache));
        report.split_once(": ").unwrap().1.to_owned()
    });
    assert_eq!(reports, ["no damage. The store has 108 entries.\n"; 2]);
}

#[test]
fn the_releases_entries_move_to_another_checkout_unless_they_hold_its_paths() {
    let machine = with_the_releases_store();
    fs::rename(machine.project.path("src"), machine.project.path("moved")).unwrap();
    let lines =
        Vec::from_iter(lines("launcher-lines.txt").iter().map(|line| line.replace("src", "moved")));
    let [free, debug, names_itself, ..] = &lines[..] else { panic!("{lines:?}") };
    let transcript = machine.run(free);
    assert!(transcript.contains("out/a.spv: moved/a.frag moved/include/tint.h\n"), "{transcript}");
    assert!(!transcript.contains("src"), "{transcript}");
    machine.project.assert_counts([1, 0, 0]);
    machine.run(debug);
    machine.run(names_itself);
    machine.project.assert_counts([1, 2, 0]);
}

#[test]
fn the_releases_entries_miss_when_a_header_or_the_compiler_changes() {
    for file in ["src/include/tint.h", "src/first/tint.h", "../tools/glslc.so"] {
        let machine = with_the_releases_store();
        machine.project.write(file, "something else");
        machine.run(&lines("launcher-lines.txt")[0]);
        machine.project.assert_counts([0, 1, 0]);
    }
}

#[test]
fn the_releases_stages_are_reused_after_a_comment_edit() {
    let machine = with_the_releases_store();
    machine.project.write("src/include/tint.h", "a header\n// and a comment\n");
    machine.run(&lines("occ-lines.txt")[1]);
    let counters = ["misses", "stages_run", "stages_reused"];
    assert_eq!(counters.map(|name| machine.project.counter(name)), [1, 0, 3]);
}

/// A pragma could hide that an atomic operation was too narrow.
#[test]
fn the_releases_opencl_results_with_atomics_are_built_once_more() {
    let machine = with_the_releases_store();
    machine.run_all("atomics-lines.txt");
    machine.project.assert_counts([0, 2, 0]);
    machine.run_all("atomics-lines.txt");
    machine.project.assert_counts([2, 2, 0]);
}

#[test]
fn the_releases_entries_are_shown_without_options() {
    let shown = with_the_releases_store().project.succeed(&["show", "a.slang"]);
    assert!(shown.contains("Source    a.slang\nKey  "), "{shown}");
}
