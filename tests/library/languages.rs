//! Rust's example, the installed C library, the CTS's glue, the Python wheel and plain gRPC.

#[path = "../../examples/rust/compile.rs"]
#[expect(dead_code, reason = "its main")]
mod rust_example;

use crate::harness::address;
use crate::harness_clients::{build, printed_by, with_library, with_stubs};
use crate::support::{CLIENT, DAEMON, Project, repository, text, tool};
use std::os::unix::fs::symlink;
use std::path::Path;

fn faulty_glslc(project: &Project) -> String {
    project.build_program("glslc", &repository().join("tests/tools/faulty_glslc.c"), &[])
}

#[tokio::test]
async fn the_rust_example_awaits_its_jobs() {
    let project = Project::new();
    for hit in [false, true] {
        let mut printed = Vec::new();
        rust_example::run(&address(&project, |_| {}), &mut printed).await.unwrap();
        let start = format!("status 0, hit: {hit}, read [\"a.comp\", \"size.h\"]\n");
        assert!(text(&printed).starts_with(&start), "{}", text(&printed));
    }
    project.assert_counts([8, 8, 0]);
}

#[test]
fn the_c_library_compiles_in_every_form_and_survives_misuse() {
    let project = with_library();
    let example = build(&project, "examples/c/compile.c", "-std=c99", &["shadercache"]);
    let printed = printed_by(&mut project.command(&example));
    assert!(printed.starts_with("miss, "), "{printed}");
    assert_eq!(printed_by(&mut project.command(&example)), printed.replace("miss", "hit"));
    let checks = build(&project, "tests/tools/c_compile_checks.c", "-std=gnu11", &["shadercache"]);
    assert_eq!(printed_by(project.command(checks).arg(faulty_glslc(&project))), "done\n");
}

#[test]
fn the_glue_for_the_cts_passes_on_each_option() {
    let validator = format!("spirv-val={}", tool("shaderc/bin/spirv-val"));
    let project = with_library().with_env("SHADERCACHE_TOOLS", &validator);
    let checks = build(&project, "tests/tools/cts_glue_checks.cpp", "-std=c++17", &["shadercache"]);
    assert_eq!(printed_by(&mut project.command(checks)), "done\n");
}

#[test]
fn the_wheel_is_all_that_python_needs() {
    let project = Project::new().with_env("PYTHONPATH", "site").with_env("PATH", "/usr/bin:/bin");
    let library = std::env::current_exe().unwrap().with_file_name("libshadercache.so");
    for built in [Path::new(CLIENT), Path::new(DAEMON), library.as_path()] {
        symlink(built, project.path(built.file_name().unwrap())).unwrap();
    }
    let wheel =
        printed_by(project.command(repository().join("scripts/build-wheel")).args([".", "."]));
    let python = |args: &[&str]| printed_by(project.command("python3").arg("-P").args(args));
    python(&["-m", "pip", "install", "--no-index", "--target=site", wheel.trim()]);
    let script = |path| repository().join(path).to_str().unwrap().to_owned();
    let printed = python(&[&script("examples/python/permutations.py")]);
    assert!(
        printed.contains("size 3: status 0, hit: False, read ['a.comp', 'size.h']"),
        "{printed}"
    );
    assert!(python(&["-m", "shadercache", "stats", "--json"]).contains("\"misses\": 4"));
    assert_eq!(
        python(&[&script("tests/tools/python_checks.py"), &faulty_glslc(&project)]),
        "done\n"
    );
}

#[test]
fn plain_grpc_needs_only_stock_stubs_and_a_stock_channel() {
    let project = with_stubs(Project::new());
    project.stats();
    let socket = shadercache_settings::Places::new(&project.cache).socket();
    let python = |script: &str| {
        let mut command = project.command("/usr/bin/python3");
        command.arg(repository().join(script)).arg(format!("unix:{}", socket.display()));
        command
    };
    let printed = printed_by(&mut python("examples/python/plain_grpc.py"));
    assert_eq!(printed, "hit: False, read ['a.comp', 'size.h'], wrote ['a.spv'] \n");
    project.write("size.h", "layout(local_size_x = SIZE) in;\n");
    project.write("a.comp", "#version 450\n#include \"size.h\"\nvoid main() {}\n");
    assert!(project.compare(&["/usr/bin/glslc", "-DSIZE=8", "a.comp", "-o", "a.spv"]).1);
    let mut checks = python("tests/tools/grpc_checks.py");
    assert_eq!(printed_by(checks.arg(faulty_glslc(&project)).arg(tool("dxc/bin/dxc"))), "done\n");
}
