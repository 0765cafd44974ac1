//! A request is built with the caller's tools, whatever the daemon sees at their paths.

use super::{COMPUTE, assert_has, words};
use crate::harness_clients::{build, with_library};
use crate::support::{CLIENT, DAEMON, Project, text, tool};
use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Child, Stdio};
use std::time::Duration;

/// A daemon in the foreground, with mounts and processes of its own.
struct Container(Child);

impl Container {
    /// `mount` runs in the project's folder, before the daemon.
    fn start(project: &Project, mount: &str) -> Self {
        let script = format!("{mount} && exec \"$0\"");
        let mut unshare = project.command("unshare");
        unshare
            .args(words("--map-current-user --keep-caps --mount --pid --kill-child --mount-proc"));
        let daemon = unshare.args(["sh", "-c", &script, DAEMON]).stderr(Stdio::null()).spawn();
        let mut container = Self(daemon.unwrap());
        while !shadercache_settings::Places::new(&project.cache).socket().exists() {
            assert_eq!(container.0.try_wait().unwrap(), None, "the container did not start");
            std::thread::sleep(Duration::from_millis(5));
        }
        container
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The caller has Debian's glslc in `sdk/bin`, which leads its `PATH`.
fn with_sdk(project: Project) -> Project {
    project.write("a.comp", format!("#version 310 es\n#include \"b.h\"\n{}", &COMPUTE[16..]));
    project.write("b.h", "");
    fs::create_dir_all(project.path("sdk/bin")).unwrap();
    symlink("/usr/bin/glslc", project.path("sdk/bin/glslc")).unwrap();
    let path =
        format!("{}:{}", project.path("sdk/bin").display(), project.external("printenv PATH"));
    project.with_env("PATH", path.trim_end())
}

fn mount_other_sdk() -> String {
    format!("mount --bind '{}' sdk", tool("shaderc"))
}

/// What a cache of its own gives for `a.comp` with that glslc.
fn built_with(glslc: &str) -> Vec<u8> {
    let project = with_sdk(Project::new()).with_env("SHADERCACHE_TOOLS", &format!("glslc={glslc}"));
    project.occ("--src a.comp");
    project.read("a.comp.spv")
}

#[test]
fn a_daemon_with_another_compiler_or_none_stores_and_serves_the_callers_result() {
    let expected = built_with("/usr/bin/glslc");
    assert_ne!(expected, built_with(&tool("shaderc/bin/glslc")));
    for mount in [&mount_other_sdk(), "mount -t tmpfs none sdk"] {
        let project = with_sdk(Project::new());
        let _container = Container::start(&project, mount);
        for (header, outcome) in [("", "miss"), ("", "hit"), ("// saved", "miss")] {
            project.write("b.h", header);
            assert_eq!(project.occ("--src a.comp -v"), format!("a.comp: {outcome}\n"));
            assert_eq!(project.read("a.comp.spv"), expected);
        }
        project.assert_counts([1, 2, 0]);
        let own = format!("  {:<17} {}\n", "glslc", project.path("sdk/bin/glslc").display());
        assert_has(&project.occ("doctor"), &[&own]);
    }
}

#[test]
fn two_callers_with_different_compilers_at_one_path_both_hit() {
    let project = with_sdk(Project::new());
    project.stats();
    let expected = ["/usr/bin/glslc", &tool("shaderc/bin/glslc")].map(built_with);
    for outcome in ["miss", "hit", "hit"] {
        for (mount, expected) in ["true", &mount_other_sdk()].into_iter().zip(&expected) {
            let script = format!("{mount} && exec \"$0\" --src a.comp -v");
            let mut unshare = project.command("unshare");
            unshare.args(words("--map-current-user --keep-caps --mount sh -c"));
            let output = unshare.args([&script, CLIENT]).output().unwrap();
            assert_eq!(text(&output.stdout), format!("a.comp: {outcome}\n"), "{output:?}");
            assert_eq!(&project.read("a.comp.spv"), expected);
        }
    }
}

#[test]
fn a_tool_that_only_the_daemon_has_is_missing() {
    let project =
        with_sdk(Project::new()).with_env("SHADERCACHE_TOOLS", "spirv-val=sdk/bin/spirv-val");
    let _container = Container::start(&project, &mount_other_sdk());
    project.refuses("--src a.comp", "spirv-val is not at");
}

#[test]
fn archives_and_batches_use_the_callers_tools_too() {
    let lines = ["--src a.comp --fubar minimal --out a.fubar", "batch jobs.toml --target spirv"];
    let results = [false, true].map(|has_container| {
        let project = with_sdk(Project::new());
        project.write("jobs.toml", "out_dir = \"out\"\n[[shader]]\nsource = \"a.comp\"\n");
        let _container = has_container.then(|| Container::start(&project, &mount_other_sdk()));
        lines.iter().for_each(|line| drop(project.occ(line)));
        let first = [project.read("a.fubar"), project.read("out/a.comp.spv")];
        let misses = project.counter("misses");
        lines.iter().for_each(|line| drop(project.occ(line)));
        assert_eq!(project.counter("misses"), misses);
        assert_eq!([project.read("a.fubar"), project.read("out/a.comp.spv")], first);
        first
    });
    assert_eq!(results[0], results[1]);
}

#[test]
fn a_harness_gets_its_own_compilers_result_and_then_hits() {
    let project = with_sdk(with_library());
    let program = build(&project, "examples/c/build.c", "-std=c99", &["shadercache"]);
    let expected = project.external(&program);
    project.occ("clear");
    project.occ("stop");
    let _container = Container::start(&project, &mount_other_sdk());
    assert_eq!(project.external(&program), expected);
    assert_eq!(project.external(&program), expected.replace("; miss", "; hit"));
}

#[test]
fn relative_and_empty_entries_of_path_count_and_links_to_launchers_do_not() {
    let project = with_sdk(Project::new());
    let other = tool("shaderc/bin/glslc");
    let expected = built_with(&other);
    fs::create_dir(project.path("links")).unwrap();
    symlink(CLIENT, project.path("links/glslc")).unwrap();
    symlink(tool("shaderc/bin"), project.path("near")).unwrap();
    symlink(&other, project.path("glslc")).unwrap();
    for path in ["links:near:/usr/bin", "links::/usr/bin"] {
        let output = project.client(&words("--src a.comp")).env("PATH", path).output().unwrap();
        assert!(output.status.success(), "{}", text(&output.stderr));
        assert_eq!(project.read("a.comp.spv"), expected, "{path}");
    }
}

#[test]
fn the_llvm_worker_is_the_one_beside_the_callers_program() {
    let project = Project::new();
    project.stats();
    project.write("a.cl", super::SCALE);
    fs::hard_link(CLIENT, project.path("shadercache"))
        .or_else(|_| fs::copy(CLIENT, project.path("shadercache")).map(drop))
        .unwrap();
    let output = project.command("./shadercache").args(words("--src a.cl --target ptx")).output();
    assert_has(&text(&output.unwrap().stderr), &["shadercache-llvm was not found"]);
}
