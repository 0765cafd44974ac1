//! Patterns among the sources of a TOML manifest.

use crate::support::processes::wait_until;
use crate::support::{FRAGMENT, Project, text};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

const MANIFEST: &str = "[[shader]]\ncompiler = 'glslc'\nsource = ['b/x[1].frag', '**/*.frag']\n";

fn project() -> Project {
    let project = Project::new();
    project.write("my [game]/m.toml", MANIFEST);
    for source in ["a.frag", "b/x[1].frag", "b/c/d.frag", ".#a.frag", "out/old.frag"] {
        project.write(format!("my [game]/{source}"), FRAGMENT);
    }
    project
}

#[test]
fn a_pattern_finds_each_source_once_and_its_folders_are_dependencies() {
    let project = project();
    assert!(project.succeed(&["batch", "my [game]/m.toml"]).starts_with("3 jobs"));
    let rule = text(&project.read("my [game]/out/m.toml.d")).replace("my\\ [game]/", "");
    let (targets, inputs) = rule.split_once(':').unwrap();
    assert_eq!(targets, "out/b/x[1].frag.spv \\\nout/a.frag.spv \\\nout/b/c/d.frag.spv");
    assert!(inputs.ends_with("  . \\\n  b \\\n  b/c\n"), "{inputs}");

    project.write("m.toml", "[[shader]]\nsource = '*.vert'");
    assert!(project.fail(&["batch", "m.toml"]).contains("m.toml:1: no file matches `*.vert`"));
}

#[test]
fn a_watch_builds_a_new_file_that_matches() {
    let project = project();
    let mut command = project.client(&["batch", "--watch", "my [game]/m.toml"]);
    let mut watch = command.stdout(Stdio::null()).spawn().unwrap();
    let built = std::panic::catch_unwind(|| {
        wait_until("the first round", || project.path("my [game]/out/m.toml.d").exists());
        project.write("my [game]/b/new/e.frag", FRAGMENT);
        wait_until("the new job", || project.path("my [game]/out/b/new/e.frag.spv").exists());
    });
    watch.kill().and_then(|()| watch.wait()).unwrap();
    built.unwrap();
}

#[test]
fn a_pattern_follows_links_but_not_upwards_and_minds_only_the_names_that_it_matches() {
    let project = Project::new();
    project.write("m.toml", "[[shader]]\ncompiler = 'glslc'\nsource = 's/**/*.frag'\n");
    for source in ["s/a.frag", "s/t/b.frag", "common/c.frag", "top.frag"] {
        project.write(source, FRAGMENT);
    }
    for (link, target) in [("s/t/up", ".."), ("s/top", ".."), ("s/common", "../common")] {
        project.link(link, target);
    }
    project.write(OsStr::from_bytes(b"s/caf\xe9.txt"), "");
    assert!(project.succeed(&["batch", "m.toml"]).starts_with("3 jobs"));
    assert!(project.path("out/s/common/c.frag.spv").exists());
    project.write(OsStr::from_bytes(b"s/caf\xe9.frag"), FRAGMENT);
    assert!(project.fail(&["batch", "m.toml"]).contains("is not UTF-8"));
}
