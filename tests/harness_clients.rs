//! The three ways in, each through its example: Rust, the installed C library, and plain gRPC.

#[path = "../examples/rust/stream.rs"]
#[expect(dead_code, reason = "its main")]
mod rust_example;

use crate::harness::address;
use crate::support::{CLIENT, Project, repository, text};
use std::path::Path;
use std::process::Command;

#[track_caller]
pub fn printed_by(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}: {}{}",
        output.status,
        text(&output.stdout),
        text(&output.stderr)
    );
    text(&output.stdout)
}

/// A project that has the C library installed, and the daemon on its PATH.
pub fn with_library() -> Project {
    let project = Project::new();
    let (prefix, built) =
        (project.outside("prefix"), std::env::current_exe().unwrap().with_file_name(""));
    printed_by(
        project.command(repository().join("scripts/install-c-library")).arg(&prefix).arg(built),
    );
    let programs = Path::new(CLIENT).parent().unwrap().display();
    project
        .with_env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig").to_str().unwrap())
        .with_env("LD_LIBRARY_PATH", prefix.join("lib").to_str().unwrap())
        .with_env("PATH", &format!("{programs}:{}", std::env::var("PATH").unwrap()))
}

pub fn build(project: &Project, source: &str, standard: &str, packages: &[&str]) -> String {
    let found =
        printed_by(project.command("pkg-config").args(["--cflags", "--libs"]).args(packages));
    let flags = Vec::from_iter(
        [standard, "-Wall", "-Werror", "-pthread"].into_iter().chain(found.split_whitespace()),
    );
    project.build_program("program", &repository().join(source), &flags)
}

fn assert_streamed(printed: &str, verdicts: [&str; 2], hit: &str) {
    for (size, verdict) in [0, 1, 1, 1].into_iter().enumerate() {
        assert!(
            printed.contains(&format!("size {size}: {}, hit: {hit}\n", verdicts[verdict])),
            "{printed}"
        );
    }
    assert!(printed.contains("error: 'local_size_x'") && printed.contains("hello"), "{printed}");
}

#[tokio::test]
async fn the_rust_example_streams() {
    let project = Project::new();
    for hit in ["false", "true"] {
        let mut printed = Vec::new();
        rust_example::run(&address(&project, |_| {}), &mut printed).await.unwrap();
        assert_streamed(&text(&printed), ["Rejected", "Ok"], hit);
    }
}

/// Generates the Python stubs in the project's folder.
pub fn with_stubs(project: Project) -> Project {
    let project = project.with_env("PYTHONPATH", ".");
    let protos = repository().join("proto");
    let files = ["library", "harness", "compile", "records"]
        .map(|name| protos.join(format!("shadercache/v1/{name}.proto")));
    let protoc = ["-m", "grpc_tools.protoc", "--python_out=.", "--grpc_python_out=."];
    printed_by(
        project
            .command("/usr/bin/python3")
            .args(protoc)
            .arg(format!("-I{}", protos.display()))
            .args(files),
    );
    project
}

#[test]
fn the_python_example_needs_only_stock_stubs() {
    let project = with_stubs(Project::new());
    project.stats();
    let socket = shadercache_settings::Places::new(&project.cache).socket();
    for hit in ["False", "True"] {
        let mut example = project.command("/usr/bin/python3");
        example
            .arg(repository().join("examples/python/stream.py"))
            .arg(format!("unix:{}", socket.display()));
        assert_streamed(&printed_by(&mut example), ["VERDICT_REJECTED", "VERDICT_OK"], hit);
    }
}

#[test]
fn the_c_example_starts_the_daemon_and_links_both_ways() {
    let project = with_library();
    let shared = build(&project, "examples/c/build.c", "-std=c99", &["shadercache"]);
    let printed = printed_by(&mut project.command(shared));
    assert!(printed.starts_with("; miss") && printed.contains("LocalSize 8 1 1"), "{printed}");

    for name in ["libshadercache.so", "libshadercache.so.0"] {
        std::fs::remove_file(project.outside("prefix/lib").join(name)).unwrap();
    }
    let whole = build(&project, "examples/c/build.c", "-std=c99", &["--static", "shadercache"]);
    assert_eq!(printed_by(&mut project.command(whole)), printed.replace("; miss", "; hit"));
}

#[test]
fn the_c_library_survives_misuse_forks_and_a_lost_daemon() {
    let project = with_library();
    let checks = build(&project, "tests/tools/c_library_checks.c", "-std=gnu11", &["shadercache"]);
    assert_eq!(printed_by(project.command(checks).arg(CLIENT)), "done\n");
}

#[test]
fn the_vulkan_harness_shares_compiles_and_works_without_a_daemon() {
    let project = with_library();
    let harness = build(
        &project,
        "examples/vulkan-harness/harness.cpp",
        "-std=c++20",
        &["shadercache", "vulkan"],
    );
    let alone = printed_by(project.command(&harness).args(["1", "2", "2"]));
    assert_eq!(alone, "passed 2, hits 0, misses 0, compiled alone 2\n");

    project.assert_counts([0, 0, 0]);
    let shards = printed_by(project.command(&harness).args(["3", "4", "16"]));
    let is_cached = |shard: &&str| shard.starts_with("passed 16,") && shard.ends_with("alone 0");
    assert_eq!(shards.lines().filter(is_cached).count(), 3, "{shards}");
    project.assert_counts([32, 16, 0]);
}
