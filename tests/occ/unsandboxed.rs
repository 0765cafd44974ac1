//! Pipelines build and are cached, with the same bytes, where the system refuses what their sandbox needs.

use super::{COMPUTE, OPENCL, SCALE, assert_has, words};
use crate::harness_clients::{build, with_library};
use crate::support::{CLIENT, Project, repository, text};
use std::process::Command;

const NOTICE: &str = "shadercache: not cached: ";

/// A program that runs its arguments under a filter that fails one system call.
fn refuser(project: &Project, call: &str, error: &str) -> String {
    let flags = [&format!("-DCALL=SYS_{call}")[..], &format!("-DERROR={error}")];
    let source = repository().join("tests/tools/without_seccomp.c");
    project.build_program(&format!("{call}-{error}"), &source, &flags)
}

fn with_sources() -> Project {
    let project = Project::new();
    project.write("a.comp", COMPUTE);
    project.write("a.cl", format!("#include \"a.h\"\n{SCALE}"));
    project.write("include/a.h", "#warning careful\n");
    let cuda = "#include <assert.h>\n__global__ void k(float *p) { assert(p); *p = sinf(*p); }\n";
    project.write("a.cu", cuda);
    project
}

/// Returns the file `out` and the diagnostics.
#[track_caller]
fn built_by(project: &Project, command: &mut Command, line: &str) -> (Vec<u8>, String) {
    let _ = std::fs::remove_file(project.path("out"));
    let output = command.args(["--out", "out"]).args(words(line)).output().unwrap();
    assert!(output.status.success(), "{line}: {}", text(&output.stderr));
    (project.read("out"), text(&output.stderr))
}

#[test]
fn every_target_has_the_same_bytes_without_seccomp_and_is_cached() {
    let (usual, project) = (with_sources(), with_sources());
    let refuser = refuser(&project, "seccomp", "EPERM");
    let lines = [
        "--src a.comp --optimize speed --emit-debug-info",
        &format!("--src a.cl {OPENCL} --emit-debug-info -- -Iinclude"),
        "--src a.cl --target spir -- -Iinclude",
        "--src a.cl --target ptx -- -Iinclude",
        "--src a.cl --target host --emit-debug-info -- -Iinclude",
        "--src a.cu --assert --emit-debug-info",
    ];
    let refused = |line| built_by(&project, project.command(&refuser).arg(CLIENT), line);
    for line in lines {
        let expected = built_by(&usual, &mut usual.command(CLIENT), line);
        assert!([refused(line), refused(line)] == [expected.clone(), expected], "{line}");
    }
    project.assert_counts([6, 6, 0]);
    project.write("a.h", "#warning shadows\n");
    assert_has(&refused(lines[2]).1, &["shadows"]);

    // The user is told once of a build that cannot be stored.
    let line = "--src a.cu --fubar minimal --fubar-pch";
    let (expected, _) = built_by(&usual, &mut usual.command(CLIENT), line);
    for notices in [1, 0] {
        let (bytes, said) = refused(line);
        assert_eq!((bytes == expected, said.matches(NOTICE).count()), (true, notices));
    }
    assert_has(&project.occ("stats"), &["a precompiled header"]);
}

#[test]
fn other_refusals_and_a_disabled_cache_build_too() {
    let project = with_sources();
    let line = "--src a.comp";
    let (expected, _) = built_by(&project, &mut project.command(CLIENT), line);
    for (call, error) in [
        ("seccomp", "EINVAL"),
        ("seccomp", "EBUSY"),
        ("memfd_create", "ENOSYS"),
        ("landlock_create_ruleset", "ENOSYS"),
        ("landlock_restrict_self", "EPERM"),
    ] {
        let refuser = refuser(&project, call, error);
        for disable in ["0", "1"] {
            let project = with_sources().with_env("SHADERCACHE_DISABLE", disable);
            let (bytes, _) = built_by(&project, project.command(&refuser).arg(CLIENT), line);
            assert_eq!(bytes, expected, "{call}: {error}");
        }
    }
}

#[test]
fn a_machine_without_proc_builds() {
    let project = with_sources();
    let line = "--src a.cl --target ptx -- -Iinclude";
    let script = "mount -t tmpfs none /proc && exec \"$0\" \"$@\"";
    let mut unshare = project.command("unshare");
    unshare.args(["--map-current-user", "--keep-caps", "--mount", "sh", "-c", script, CLIENT]);
    let (bytes, _) = built_by(&project, &mut unshare, line);
    assert_eq!(bytes, built_by(&project, &mut project.command(CLIENT), line).0);
}

#[test]
fn a_bad_source_fails_and_a_runaway_tool_is_ended() {
    let spinning = "int main(int n, char **w) { while (n > 2) {} return 0; }";
    let project = with_sources();
    let refuser = refuser(&project, "seccomp", "EPERM");
    let fails = |project: &Project, line: &str| {
        let output = project.command(&refuser).arg(CLIENT).args(words(line)).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        text(&output.stderr)
    };
    assert_has(&fails(&project, "--src a.cl"), &["a.cl:1:10: fatal error: 'a.h' file not found"]);
    let project =
        project.with_stand_in("glslc", spinning).with_env("SHADERCACHE_MAX_COMPILE_TIME", "200ms");
    assert_has(&fails(&project, "--src a.comp"), &["SHADERCACHE_MAX_COMPILE_TIME"]);
}

#[test]
fn a_harness_is_cached_without_seccomp() {
    let project = with_library();
    let program = build(&project, "examples/c/build.c", "-std=c99", &["shadercache"]);
    let refuser = refuser(&project, "seccomp", "EPERM");
    let printed = [(); 2].map(|()| {
        let output = project.command(&refuser).arg(&program).output().unwrap();
        assert!(!text(&output.stderr).contains(NOTICE), "{output:?}");
        text(&output.stdout)
    });
    let usual = with_library();
    assert_eq!(printed, [usual.external(&program), usual.external(&program)]);
    let hits = |project: &Project| project.counter("hits");
    assert!(hits(&project) > 0 && hits(&project) == hits(&usual), "{:#}", project.stats());
}
