//! Machines work beside each other: only the overflow goes out, and one compile serves all.

use super::rig::{COMPILE, GLSLC, Replica};
use crate::support::processes::{children, signal, wait_until};
use crate::support::{Project, tool};
use rustix::process::Signal;
use std::fs;
use std::process::Child;

/// `glslc -O` takes some tenths of a second for it.
pub fn slow_shader() -> String {
    let functions = (0..600).map(|n| format!("float f{n}(float x) {{ return sin(x * {n}.0); }}\n"));
    let calls = (0..600).map(|n| format!("c.x += f{n}(c.y) * N;\n"));
    let [functions, calls] = [functions.collect::<String>(), calls.collect()];
    format!(
        "#version 450\nlayout(location = 0) out vec4 c;\n{functions}void main() {{\n{calls}}}\n"
    )
}

pub fn start(project: &Project, number: usize) -> Child {
    let (define, output) = (format!("-DN={number}.5"), format!("{number}.spv"));
    project.client(&["glslc", "-O", "slow.frag", &define, "-o", &output]).spawn().unwrap()
}

fn finish(jobs: Vec<Child>) {
    for mut job in jobs {
        assert!(job.wait().unwrap().success());
    }
}

#[test]
fn only_what_finds_no_free_core_goes_to_the_farm() {
    let farm = Replica::start(&GLSLC);
    let project = farm.workstation("compile-secret").with_env("SHADERCACHE_JOBS", "1");
    let project = project.with_env("SHADERCACHE_REMOTE_COMPILE", "true");
    project.variants(0..2);
    project.assert_work([0, 2, 2]);
    assert_eq!(farm.metric("source_bytes_total"), 0.0);

    // The one core is taken for as long as this compiler is stopped.
    project.write("slow.frag", slow_shader());
    let local = start(&project, 10);
    // The client has other children first, which last only a moment.
    let is_compiler =
        |pid: &u32| fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"glslc\n");
    let find_compiler = || children(local.id()).into_iter().find(is_compiler);
    wait_until("the compiler runs", || find_compiler().is_some());
    let compiler = find_compiler().unwrap();
    signal(compiler, Signal::STOP);
    let overflow = project.variants(2..4);
    signal(compiler, Signal::CONT);
    finish(vec![local]);
    project.assert_work([0, 5, 3]);
    assert_eq!(project.stats()["farm"]["remote_compiles"], 2);
    assert_eq!(overflow, super::rig::services::bare_variants(2..4));
}

#[test]
fn machines_that_miss_the_same_shader_together_compile_it_once() {
    let farm = Replica::start(&[]);
    let machines = ["write-secret", "second-secret", "write-secret"].map(|it| farm.workstation(it));
    for machine in &machines {
        machine.write("slow.frag", slow_shader());
        machine.stats();
    }
    finish(machines.iter().map(|machine| start(machine, 1)).collect());
    assert_eq!(machines.iter().map(|machine| machine.counter("compiles")).sum::<u64>(), 1);
    assert!(machines.iter().all(|machine| machine.read("1.spv") == machines[0].read("1.spv")));
}

#[test]
fn a_replica_follows_an_update_of_a_listed_compiler() {
    let place = Project::new();
    let glslc = place.path("glslc");
    fs::copy(GLSLC[1], &glslc).unwrap();
    let farm = Replica::start(&["--toolchain", glslc.to_str().unwrap()]);
    let project = farm.workstation("compile-secret").compiling_remotely();
    project.succeed(&COMPILE);

    let updated = tool("shaderc/bin/glslc");
    fs::remove_file(&glslc).unwrap();
    std::os::unix::fs::symlink(&updated, &glslc).unwrap();
    let mut number = 0;
    wait_until("the farm compiles with the new one", || {
        number += 1;
        let define = format!("-DN={number}");
        project.assert_like_bare(&[&updated, "a.frag", &define, "-o", "a.spv"], 1);
        project.stats()["farm"]["remote_compiles"] == 2
    });
}
