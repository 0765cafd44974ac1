//! Resident compilers are used only where they are right, and their faults cost one request.

use crate::support::processes::{children, is_running, signal, wait_until};
use crate::support::{FRAGMENT, Project, repository};
use rustix::process::Signal;

pub fn faulty_glslc(project: &Project, flags: &[&str]) -> String {
    project.build_program("glslc", &repository().join("tests/tools/faulty_glslc.c"), flags)
}

/// Compiles a shader of this text, and returns the output.
fn compile(project: &Project, glslc: &str, source: &str) -> Vec<u8> {
    project.write("a.frag", source);
    project.succeed(&[glslc, "a.frag"]);
    project.read("a.spv")
}

#[test]
fn a_crash_or_a_hang_costs_one_request() {
    let project = Project::new().with_env("SHADERCACHE_MAX_COMPILE_TIME", "1s");
    let glslc = faulty_glslc(&project, &[]);
    for (fault, message) in
        [("crash", "glslc crashed (signal 6) on b.frag"), ("hang", "past the time limit of 1s")]
    {
        project.write("b.frag", fault);
        let error = project.fail(&[&glslc, "b.frag", "-o", "b.spv"]);
        assert!(error.contains(message), "{error}");
        let (before, after) = (project.counter("resident_compiles"), format!("after a {fault}"));
        assert_eq!(compile(&project, &glslc, &after), after.as_bytes());
        assert_eq!(project.counter("resident_compiles"), before + 1);
    }
    assert!(!project.path("b.spv").exists());
    assert_eq!(project.counter("entries"), 2);
}

#[test]
fn a_compiler_that_fails_its_self_check_runs_cold_and_is_still_cached() {
    for (flag, reason) in [("-DKEEPS_STATE", "results differ"), ("-static", "is a static program")]
    {
        let mut project = Project::new();
        let glslc = faulty_glslc(&project, &[flag]);
        project.write("a.frag", "text");
        project.assert_like_bare(&[&glslc, "a.frag"], 2);
        project.assert_counts([1, 1, 0]);
        assert_eq!(project.counter("resident_compiles"), 0);
        project.env.insert("PATH".into(), project.outside("programs").to_str().unwrap().into());
        let doctor = project.succeed(&["doctor"]);
        assert!(doctor.contains(reason) && doctor.contains("Debian's spirv-cross"), "{doctor}");
    }
}

#[test]
fn a_resident_compiler_that_goes_around_the_shim_is_run_again_cold() {
    let project = Project::new();
    let glslc = faulty_glslc(&project, &[]);
    assert_eq!(compile(&project, &glslc, "peek"), b"no flag");
    project.write("flag", "");
    assert_eq!(compile(&project, &glslc, "peek"), b"flag");
}

#[test]
fn a_worker_is_replaced_before_its_memory_matters() {
    let project = Project::new().with_env("SHADERCACHE_MAX_COMPILE_MEMORY", "120M");
    let glslc = faulty_glslc(&project, &[]);
    project.write("a.frag", "leak");
    for round in 0..6 {
        project.succeed(&[&glslc, "a.frag", &format!("-DROUND={round}")]);
    }
    assert_eq!(project.counter("resident_compiles"), 6);
    assert_eq!(children(project.daemon_pid()), [0u32; 0]);
}

#[test]
fn one_worker_serves_many_jobs_is_replaced_when_killed_and_ends_with_the_daemon() {
    let project = Project::new();
    let compile_another = |number: u32| {
        project.write("a.frag", FRAGMENT.replace("1.0", &format!("{number}.0")));
        project.assert_like_bare(&["glslc", "a.frag"], 1);
        children(project.daemon_pid())
    };
    let workers = compile_another(1);
    assert_eq!((workers.len(), &compile_another(2)), (1, &workers));
    signal(workers[0], Signal::KILL);
    wait_until("the worker's end", || !is_running(workers[0]));
    let workers = compile_another(3);
    assert_eq!(project.counter("resident_compiles"), 3);
    assert!(project.succeed(&["doctor"]).contains("glslc: runs warm"));
    signal(project.daemon_pid(), Signal::KILL);
    wait_until("the worker's end", || !is_running(workers[0]));
}

#[test]
fn a_result_that_depends_on_uninitialised_memory_comes_from_a_new_process() {
    let project = Project::new();
    project.write(
        "a.comp",
        "#version 450\n#extension GL_EXT_shader_16bit_storage : require\n\
         layout(binding = 0) buffer B { float16_t x; };\nvoid main() { x = float16_t(0); }\n",
    );
    let lines: [&[&str]; 4] = [
        &["glslc", "-O", "a.comp"],
        &["glslc", "-S", "a.comp"],
        &["glslc", "-mfmt=c", "a.comp"],
        &["glslangValidator", "-V", "a.comp"],
    ];
    for line in lines {
        assert_eq!(project.assert_like_bare(line, 1).status, Some(0));
    }
    assert_eq!((project.counter("compiles"), project.counter("resident_compiles")), (4, 0));
}

#[test]
fn a_resident_compiler_can_be_overwritten_in_place() {
    let project = Project::new();
    let glslc = faulty_glslc(&project, &[]);
    let program = std::fs::read(&glslc).unwrap();
    for source in ["first", "second", "third"] {
        assert_eq!(compile(&project, &glslc, source), source.as_bytes());
        std::fs::write(&glslc, &program).unwrap();
    }
    assert_eq!(project.counter("resident_compiles"), 3);
}
