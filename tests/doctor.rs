//! `doctor --json`, and its exit status.

use crate::support::{Project, text};
use serde_json::{Value, json};

/// With one small compiler on `PATH`, since each one is started and checked.
fn project() -> Project {
    let project = Project::new();
    let programs = project.outside("programs");
    std::fs::create_dir(&programs).unwrap();
    std::os::unix::fs::symlink("/usr/bin/spirv-link", programs.join("spirv-link")).unwrap();
    project.with_env("PATH", programs.to_str().unwrap())
}

#[track_caller]
fn diagnose(project: &Project, status: i32) -> Value {
    let output = project.run(&["doctor", "--json"]);
    assert_eq!(output.status.code(), Some(status), "{}", text(&output.stderr));
    let diagnosis: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(diagnosis["ok"], status == 0);
    diagnosis
}

#[test]
fn a_missing_compiler_is_no_problem() {
    let project = project();
    let diagnosis = diagnose(&project, 0);
    assert_eq!(diagnosis["daemon"]["pid"], project.stats()["daemon_pid"]);
    let compilers = diagnosis["compilers"].as_array().unwrap();
    let compiler = |name: &str| compilers.iter().find(|it| it["name"] == name).unwrap();
    assert_eq!(compiler("spirv-link")["runs"], "warm");
    assert_eq!(compiler("glslc")["path"], Value::Null);
}

#[test]
fn what_is_configured_has_to_work() {
    let project = project().with_env("SHADERCACHE_TOOLS", "ptxas=/nowhere/ptxas");
    assert_eq!(diagnose(&project, 1)["problems"], json!(["ptxas is not at /nowhere/ptxas"]));
    assert_eq!(project.fail(&["doctor"]), "shadercache: ptxas is not at /nowhere/ptxas\n");

    let file = project.write("file", "");
    let project = self::project().with_env("SHADERCACHE_DIR", file.to_str().unwrap());
    assert_eq!(diagnose(&project, 1)["daemon"], Value::Null);
}
