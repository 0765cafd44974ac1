//! The examples for Meson, Cargo and GitHub Actions.

use crate::support::{CLIENT, Project, repository, text};
use std::path::Path;

/// With `shadercache` on `PATH`, and a checkout of the examples in `one` and in `two`.
fn project() -> Project {
    let programs = Path::new(CLIENT).parent().unwrap().display();
    let path = format!("{programs}:{}", std::env::var("PATH").unwrap());
    let project = Project::new().with_env("PATH", &path);
    for top in ["one", "two"] {
        std::fs::create_dir(project.path(top)).unwrap();
        run(&project, top, &["cp", "-r", repository().join("examples").to_str().unwrap(), "."]);
    }
    project
}

#[track_caller]
fn run(project: &Project, folder: &str, line: &[&str]) -> Vec<u8> {
    let mut command = project.command(line[0]);
    let output = command.args(&line[1..]).current_dir(project.path(folder)).output().unwrap();
    assert!(output.status.success(), "{line:?}: {}{}", text(&output.stdout), text(&output.stderr));
    output.stdout
}

fn bare_lighting(project: &Project) -> Vec<u8> {
    run(project, "two", &["glslc", "-O", "examples/shaders/lighting.frag", "-o", "-"])
}

fn edit_header(project: &Project) {
    let header = "two/examples/shaders/brdf.glsl";
    project.write(header, text(&project.read(header)).replace("0.04", "0.05"));
}

#[test]
fn meson_hits_in_a_second_checkout_and_rebuilds_what_a_header_reaches() {
    let project = project();
    for top in ["one", "two"] {
        run(&project, top, &["meson", "setup", "build", "examples/meson"]);
        run(&project, top, &["ninja", "-Cbuild"]);
    }
    project.assert_counts([2, 2, 0]);
    edit_header(&project);
    run(&project, "two", &["ninja", "-Cbuild"]);
    project.assert_counts([2, 3, 0]);
    assert_eq!(project.read("two/build/lighting.frag.spv"), bare_lighting(&project));
    assert!(text(&run(&project, "two", &["ninja", "-Cbuild"])).contains("no work to do"));
}

#[test]
fn a_build_script_hits_in_a_second_checkout_and_runs_again_after_an_edit() {
    let rustc = Path::new(env!("CARGO")).with_file_name("rustc");
    let project = project().with_env("RUSTC", rustc.to_str().unwrap());
    let line = [env!("CARGO"), "run", "--offline", "--example", "print"];
    let cargo_run = |top| run(&project, &format!("{top}/examples/cargo"), &line);
    assert_eq!(cargo_run("one"), cargo_run("two"));
    project.assert_counts([2, 2, 0]);
    edit_header(&project);
    assert_eq!(cargo_run("two"), bare_lighting(&project));
    cargo_run("two");
    project.assert_counts([3, 3, 0]);
}

/// `cargo install --git URL` looks at every package of the repository, and fails if it has a choice.
#[test]
fn only_one_package_has_programs() {
    let mut with_programs = Vec::new();
    for folder in [".", "examples/cargo"] {
        let mut command = std::process::Command::new(env!("CARGO"));
        command.args(["metadata", "--offline", "--no-deps", "--format-version=1"]);
        let printed = command.current_dir(repository().join(folder)).output().unwrap();
        assert!(printed.status.success(), "{printed:?}");
        let metadata: serde_json::Value = serde_json::from_slice(&printed.stdout).unwrap();
        for package in metadata["packages"].as_array().unwrap() {
            if package["targets"].as_array().unwrap().iter().any(|it| it["kind"][0] == "bin") {
                with_programs.push(package["name"].clone());
            }
        }
    }
    assert_eq!(with_programs, ["shadercache"]);
}

/// GitHub's runner cannot be had. This runs the workflow's own scripts, but for the one that
/// installs, and moves the folder that it names for `actions/cache` to a second machine.
#[test]
fn the_workflow_hits_with_the_store_of_its_last_run() {
    const READ: &str =
        "import json, sys, yaml; json.dump(yaml.safe_load(open(sys.argv[1])), sys.stdout)";
    let mut saved: Option<(Project, String)> = None;
    for expected in ["Hits         0", "Hits         2"] {
        let mut machine = project().with_env("GITHUB_STEP_SUMMARY", "summary");
        machine.cache = machine.outside(".cache/shadercache");
        let line =
            ["/usr/bin/python3", "-c", READ, "examples/github-actions/workflows/shaders.yml"];
        let workflow: serde_json::Value =
            serde_json::from_slice(&run(&machine, "one", &line)).unwrap();
        let mut cached = String::new();
        for step in workflow["jobs"]["shaders"]["steps"].as_array().unwrap() {
            if let Some(path) = step["with"]["path"].as_str() {
                cached = machine.outside(path.strip_prefix("~/").unwrap()).display().to_string();
                if let Some((_, from)) = &saved {
                    std::fs::create_dir_all(&machine.cache).unwrap();
                    run(&machine, "one", &["cp", "-r", from, &cached]);
                }
            }
            if let Some(script) = step["run"].as_str().filter(|_| step["name"] != "Install") {
                run(&machine, "one", &["bash", "-e", "-c", script]);
            }
        }
        let summary = text(&machine.read("one/summary"));
        assert!(summary.contains(expected), "{summary}");
        saved = Some((machine, cached));
    }
}
