//! Persistent workers are used only where they are right, and their faults cost one request.

use crate::support::processes::{children, is_running, signal, wait_until};
use crate::support::{CLIENT, FRAGMENT, Project, both_glslc, repository, text, tool};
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
fn a_worker_that_goes_around_the_shim_is_run_again_cold() {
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
    let kill = |pid: u32| {
        signal(pid, Signal::KILL);
        wait_until("the process's end", || !is_running(pid));
    };
    let [parent, worker] = compile_another(1)[..] else { panic!("not a parent and a worker") };
    assert_eq!(compile_another(2), [parent, worker]);
    kill(worker);
    compile_another(3).into_iter().for_each(kill);
    let workers = compile_another(4);
    assert_eq!((workers.len(), project.counter("resident_compiles")), (2, 4));
    assert!(project.succeed(&["doctor"]).contains("glslc: runs warm"));
    signal(project.daemon_pid(), Signal::KILL);
    wait_until("the workers' end", || !workers.iter().any(|&pid| is_running(pid)));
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
fn the_program_of_a_worker_can_be_overwritten_in_place() {
    let project = Project::new();
    let glslc = faulty_glslc(&project, &[]);
    let program = std::fs::read(&glslc).unwrap();
    for source in ["first", "second", "third"] {
        assert_eq!(compile(&project, &glslc, source), source.as_bytes());
        std::fs::write(&glslc, &program).unwrap();
    }
    assert_eq!(project.counter("resident_compiles"), 3);
}

/// glslang's programs and glslc, Debian's and conda-forge's, each with a flag that optimises.
fn glslang_front_ends() -> Vec<Vec<String>> {
    let glslc = both_glslc().map(|glslc| vec![glslc, "-O".into()]);
    let glslang = ["glslangValidator".into(), tool("shaderc/bin/glslang")];
    glslc
        .into_iter()
        .chain(glslang.map(|glslang| vec![glslang, "-V".into(), "-Os".into()]))
        .collect()
}

#[test]
fn an_uninitialised_read_is_seen_before_the_optimiser_hides_it_and_other_float16_stays_warm() {
    let project = Project::new();
    let write_shader = |argument: &str| {
        let head = "#version 450\n#extension GL_EXT_shader_16bit_storage : require\n\
            layout(binding = 0) buffer B { float16_t h[2]; float f; };\n";
        let dead_code =
            format!("if (k == 1) {{ h[0] = float16_t({argument}); h[1] = float16_t(f); }}");
        project
            .write("a.comp", format!("{head}void main() {{ int k = 0; {dead_code} f = 2.0; }}\n"));
    };
    for (done, front_end) in (0..).zip(glslang_front_ends()) {
        let line: Vec<_> = front_end.iter().map(String::as_str).chain(["a.comp"]).collect();
        // What the bare compiler makes of this one is up to its memory, so it is no oracle.
        write_shader("0");
        project.succeed(&line);
        assert_eq!(project.counter("resident_compiles"), done, "{line:?}");
        write_shader("0.0");
        assert_eq!(project.assert_like_bare(&line, 1).status, Some(0));
        assert_eq!(project.counter("resident_compiles"), done + 1, "{line:?}");
    }
    for (argument, warm_compiles) in [("0", 4), ("0.0", 5)] {
        write_shader(argument);
        project.succeed(&["--target", "spirv", "--src", "a.comp", "--out", "a.spv"]);
        assert_eq!(project.counter("resident_compiles"), warm_compiles);
    }
}

#[test]
fn what_a_compiler_prints_while_it_builds_its_tables_is_printed_for_every_job() {
    let project = Project::new();
    project.write("old.vert", "#version 140\nvoid main() {}\n");
    for line in
        [["glslc", "--target-env=opengl", "old.vert"], ["glslangValidator", "-G", "old.vert"]]
    {
        let bare = project.assert_like_bare(&line, 2);
        assert!(text(&bare.stdout).contains("Unable to parse built-ins"), "{line:?}");
    }
}

#[test]
fn a_result_that_holds_the_working_folder_comes_from_a_worker_with_the_callers_folder() {
    let mut project = Project::new();
    let glslang = tool("shaderc/bin/glslang");
    for folder in ["first", "second"] {
        project.root = project.outside(folder);
        project.write("a.frag", FRAGMENT);
        project.write("fails.frag", FRAGMENT.replace("vec4(1.0)", "undeclared"));
        project.assert_like_bare(&["glslangValidator", "-V", "-gVS", "a.frag"], 1);
        project.assert_like_bare(&[&glslang, "-V", "-gV", "a.frag"], 1);
        let failure =
            project.assert_like_bare(&[&glslang, "-V", "--absolute-path", "fails.frag"], 1);
        assert!(text(&failure.stderr).contains(&format!("/{folder}/fails.frag")));
    }
    // Debian's glslang does not write the folder, so its second run is a hit.
    assert_eq!((project.counter("compiles"), project.counter("resident_compiles")), (5, 5));
}

#[test]
fn an_idle_worker_soon_frees_the_mount_of_its_compiler_and_others_stay() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    project.write("sdk/.keep", "");
    let script = r#"set -e
        trap '"$0" stop >/dev/null' EXIT
        mount -t tmpfs none sdk && cp "$(command -v glslc)" sdk/
        "$0" glslc a.frag && "$0" sdk/glslc -O a.frag
        tries=0
        until umount sdk 2>/dev/null; do [ $((tries += 1)) -lt 600 ]; sleep 0.1; done
        "$0" stats --json
        daemon=$("$0" stats --json | sed -n 's/.*"daemon_pid": *\([0-9]*\).*/\1/p')
        cat /proc/$daemon/task/*/children >children"#;
    let mut own_mounts = project.command("unshare");
    own_mounts.args(["--map-root-user", "--mount", "sh", "-c", script, CLIENT]);
    let output = own_mounts.output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    let stats: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(stats["resident_compiles"], 2);
    assert_eq!(text(&project.read("children")).split_whitespace().count(), 2);
}
