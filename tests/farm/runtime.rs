//! A workstation whose libstdc++ differs from the farm's, as after a security update.

use super::rig::{COMPILE, GLSLC, Replica};
use crate::support::{Project, text};

const OCC: [&str; 6] = ["--src", "a.frag", "--target", "spirv", "--out", "a.spv"];

/// Gives the project a copy of one of glslc's libraries, with a byte more.
fn with_updated(project: Project, library: &str) -> Project {
    let listing = text(&project.command("ldd").arg(GLSLC[1]).output().unwrap().stdout);
    let is_it = |word: &&str| word.starts_with('/') && word.contains(library);
    let path = listing.split_whitespace().find(is_it).unwrap();
    let folder = project.outside("libraries");
    std::fs::create_dir(&folder).unwrap();
    let content = [std::fs::read(path).unwrap(), vec![0]].concat();
    std::fs::write(folder.join(path.rsplit('/').next().unwrap()), content).unwrap();
    project.with_env("LD_LIBRARY_PATH", folder.to_str().unwrap())
}

fn ignoring(project: Project) -> Project {
    project.with_env("SHADERCACHE_SYSTEM_RUNTIME", "ignored")
}

#[track_caller]
fn assert_names_the_library(farm: &Replica) {
    let desk = with_updated(farm.workstation("read-secret"), "libstdc++");
    desk.succeed(&COMPILE);
    desk.assert_work([0, 1, 1]);
    let line = format!(
        "this glslc differs from the farm's in {}/libstdc++.so.6; with",
        desk.outside("libraries").display()
    );
    for command in ["explain", "doctor"] {
        let said = desk.succeed(&[command]);
        assert!(said.contains(&line), "{said}");
    }
    let same = farm.workstation("read-secret");
    same.variant(1000);
    assert!(!same.succeed(&["explain"]).contains("differs"));
}

#[test]
fn explain_and_doctor_compare_with_the_compiler_that_the_farm_lists() {
    let farm = Replica::start(&GLSLC);
    farm.workstation("write-secret").contribute();
    assert_names_the_library(&farm);
}

#[test]
fn explain_and_doctor_compare_with_the_compiler_that_filled_the_farm() {
    let farm = Replica::start(&[]);
    let mut ci = farm.workstation("write-secret");
    ci.env.remove("SHADERCACHE_COLD");
    ci.variants(0..32);
    ci.contribute();
    assert_names_the_library(&farm);
}

#[test]
fn machines_that_ignore_the_runtime_share_results() {
    let farm = Replica::start(&GLSLC);
    let ci = ignoring(farm.workstation("write-secret"));
    ci.succeed(&OCC);
    ci.contribute();
    let desk = ignoring(with_updated(farm.workstation("compile-secret"), "libstdc++"));
    desk.assert_like_bare(&COMPILE, 1);
    desk.succeed(&OCC);
    desk.assert_work([2, 0, 0]);
    let desk = desk.compiling_remotely();
    desk.variant(1);
    desk.assert_work([2, 1, 0]);
}
