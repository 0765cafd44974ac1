//! The daemon's start and end, its store, and the C library.

use crate::project::Served::{Hit, Miss};
use crate::project::{FXC, Project, number_in, program};
use std::fs;

fn compiled() -> (Project, Vec<String>) {
    let mut project = Project::new();
    project.write("a.hlsl", FXC.text);
    project.define("value.h", 1);
    let line = FXC.line("a.hlsl", &[]);
    project.expect(Miss, &line);
    (project, line)
}

/// That `output` returns shows that it has none of the first client's pipes.
#[test]
fn it_holds_no_folder_of_the_build() {
    let (mut project, _) = compiled();
    let first = project.here.clone();
    project.enter("other");
    fs::remove_dir_all(first).unwrap();
    assert_eq!(number_in(&project.text(&["stats", "--json"]), "misses"), 1);
}

#[test]
fn clients_that_start_together_compile_once() {
    let project = Project::new();
    project.write("a.hlsl", FXC.text);
    project.define("value.h", 1);
    let start =
        |output| project.client(&[&FXC.program(), "/Tps_5_0", "a.hlsl", output]).spawn().unwrap();
    for mut client in ["/Fo1.cso", "/Fo2.cso", "/Fo3.cso", "/Fo4.cso"].map(start) {
        assert!(client.wait().unwrap().success());
    }
    let stats = project.text(&["stats", "--json"]);
    assert_eq!(["hits", "misses"].map(|key| number_in(&stats, key)), [3, 1], "{stats}");
    assert_eq!(project.read("1.cso").unwrap(), project.read("4.cso").unwrap());
}

#[test]
fn a_killed_daemon_is_replaced_and_its_entries_still_hit() {
    let (mut project, line) = compiled();
    let doctor = project.text(&["doctor", "--json"]);
    assert!(doctor.contains("\"injected_recorder\": true"), "{doctor}");
    let pid = number_in(&doctor, "pid").to_string();
    assert!(
        project.command("taskkill").args(["/f", "/pid", &pid]).output().unwrap().status.success()
    );
    project.expect(Hit, &line);
}

#[test]
fn a_damaged_store_is_a_miss() {
    let (mut project, line) = compiled();
    project.text(&["stop"]);
    let files =
        fs::read_dir(project.root.join(r"cache\store\v1")).unwrap().map(|it| it.unwrap().path());
    for segment in files.filter(|path| path.extension().is_some_and(|it| it == "seg")) {
        let mut bytes = fs::read(&segment).unwrap();
        bytes.iter_mut().skip(64).step_by(7).for_each(|byte| *byte ^= 1);
        fs::write(segment, bytes).unwrap();
    }
    project.expect(Miss, &line);
    project.expect(Hit, &line);
    project.text(&["verify"]);
    project.text(&["clear"]);
    project.expect(Miss, &line);
}

#[test]
fn two_caches_share_through_a_folder() {
    let mut project = Project::new();
    let shared = project.root.join("shared");
    fs::create_dir(&shared).unwrap();
    let address = format!("file:///{}", shared.display()).replace('\\', "/");
    project.variables.push(("SHADERCACHE_STORAGE", address));
    project.write("a.hlsl", FXC.text);
    project.define("value.h", 1);
    let line = FXC.line("a.hlsl", &[]);
    project.expect(Miss, &line);
    project.text(&["flush"]);
    project.text(&["clear"]);
    project.expect(Hit, &line);
}

#[test]
fn a_c_program_puts_and_gets_through_the_dll() {
    let project = Project::new();
    let run = || project.command(program("uses-library.exe")).output().unwrap().stdout;
    assert_eq!(run(), b"miss");
    assert_eq!(run(), b"hit value");
}
