//! Forks of fork servers give what new processes give, and are used only where they can.

use super::subjects::{Subject::*, value, words};
use crate::support::processes::{children, is_running, signal, wait_until};
use crate::support::{CLIENT, Project, text};
use rustix::process::Signal;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

pub const ENDLESS: &str =
    "#if __INCLUDE_LEVEL__ < 40\n#include __FILE__\n#include __FILE__\n#endif\n";

fn warm_of_all(project: &Project) -> [u64; 2] {
    ["resident_compiles", "compiles"].map(|name| project.counter(name))
}

#[test]
fn a_fork_and_a_new_process_store_what_the_other_hits() {
    for (cold, warm) in [("0", 5), ("1", 0)] {
        let mut project = Project::new();
        let mut lines = Vec::from([Clang, Clang, Dxil, DxcSpirv].map(|subject| {
            let source = subject.file("a");
            project.write(
                &source,
                subject.source(&format!("#include \"a.h\"\n{}", subject.warning())),
            );
            subject.line(&source, "out", &[])
        }));
        lines[1][0] = "/usr/bin/clang-22".into();
        project.write("a.h", value(1));
        let to_bitcode = "-c -emit-llvm --target=spir64 -Xclang -no-opaque-pointers a.cl";
        assert!(
            project
                .command("clang-15")
                .args(to_bitcode.split(' '))
                .output()
                .unwrap()
                .status
                .success()
        );
        lines.push(["llvm-spirv-15", "a.bc"].map(String::from).into());
        for line in lines {
            project.env.insert("SHADERCACHE_COLD".into(), cold.into());
            let (effect, _) = project.compare(&line);
            project.env.insert("SHADERCACHE_COLD".into(), (cold == "0").to_string());
            project.assert_hit(&line, &effect);
        }
        assert_eq!(warm_of_all(&project), [warm, 5]);
    }
}

#[test]
fn a_fork_has_the_callers_folder_variables_and_mask() {
    let mut project = Project::new();
    project.write("a.cl", Clang.source(&value(1)));
    project.succeed(&words(&Clang.line("a.cl", "out", &[])));
    project.root = project.path("sub");
    project.write("a.cl", Clang.source("#include <a.h>"));
    project.write("inc/a.h", value(2));
    project.env.insert("CPATH".into(), "inc".into());
    let line = Clang.line("a.cl", "out", &["-g"]);
    let mut masked = project.command("sh");
    masked.args(["-c", "umask 027; exec \"$@\"", "sh", CLIENT]).args(&line);
    assert!(masked.status().unwrap().success());
    assert_eq!(project.path("out.bin").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(warm_of_all(&project), [2, 2]);
    let forked = project.read("out.bin");
    assert!(project.command(&line[0]).args(&line[1..]).status().unwrap().success());
    assert!(forked == project.read("out.bin"));
}

#[test]
fn a_caller_with_another_view_of_the_files_starts_a_new_process() {
    let project = Project::new();
    project.write("a.cl", Clang.source(&value(1)));
    project.write("built/.keep", "");
    project.succeed(&words(&Clang.line("a.cl", "out", &[])));
    let script = "mount -t tmpfs none built && \"$@\" && cat built/out.bin";
    let mut sandbox = project.command("unshare");
    sandbox.args([
        "--map-current-user",
        "--keep-caps",
        "--mount",
        "sh",
        "-c",
        script,
        "sh",
        CLIENT,
    ]);
    let output = sandbox.args(Clang.line("a.cl", "built/out", &["-DOTHER"])).output().unwrap();
    assert!(output.stdout == project.read("out.bin"), "{}", text(&output.stderr));
    assert_eq!(std::fs::read_dir(project.path("built")).unwrap().count(), 1);
    assert_eq!(warm_of_all(&project), [1, 2]);
}

#[test]
fn a_fork_server_that_is_killed_is_replaced_and_ends_with_the_daemon() {
    let project = Project::new();
    let compile = |number| {
        project.write("a.hlsl", Dxil.source(&value(number)));
        project.compare(&Dxil.line("a.hlsl", "out", &[]));
        let [server] = children(project.daemon_pid())[..] else { panic!("not one process") };
        server
    };
    let first = compile(1);
    signal(first, Signal::KILL);
    wait_until("its end", || !is_running(first));
    let second = compile(2);
    assert_eq!((compile(3), warm_of_all(&project)), (second, [3, 3]));
    signal(project.daemon_pid(), Signal::KILL);
    wait_until("its end", || !is_running(second));
}

#[test]
fn an_interrupted_compile_leaves_no_process_and_no_temporary_file() {
    for cold in ["0", "1"] {
        let project = Project::new().with_env("SHADERCACHE_COLD", cold);
        // This keeps clang busy, with its temporary output open. `-O0` has no first part.
        project.write("a.cl", ENDLESS);
        let daemon = project.daemon_pid();
        let line = ["clang-15", "-O0", "-c", "-emit-llvm", "--target=spir64", "a.cl"];
        let mut client = project.client(&line).spawn().unwrap();
        let files = || std::fs::read_dir(&project.root).unwrap().count();
        wait_until("the temporary file", || files() == 2);
        let parents = if cold == "1" { vec![client.id()] } else { children(daemon) };
        let compilers = Vec::from_iter(parents.into_iter().flat_map(children));
        assert!(!compilers.is_empty(), "no compiler runs with cold = {cold}");
        signal(client.id(), Signal::TERM);
        assert_eq!(client.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
        wait_until("the compiler's end", || !compilers.iter().copied().any(is_running));
        assert_eq!(files(), 1);
    }
}

#[test]
fn a_fork_has_the_callers_priority_and_limits() {
    let project = Project::new();
    project.write("a.cl", ENDLESS);
    let (daemon, script) = (project.daemon_pid(), "ulimit -t 50; exec nice -n 19 \"$@\"");
    let mut client = project.command("sh");
    let client = client.args(["-c", script, "sh", CLIENT]).args(Clang.line("a.cl", "out", &[]));
    let mut client = client.spawn().unwrap();
    wait_until("the temporary file", || std::fs::read_dir(&project.root).unwrap().count() == 2);
    let fork = children(children(daemon)[0])[0];
    let read = |name| std::fs::read_to_string(format!("/proc/{fork}/{name}")).unwrap();
    let (stat, limits) = (read("stat"), read("limits"));
    signal(client.id(), Signal::TERM);
    client.wait().unwrap();
    assert_eq!(stat.split(' ').nth(18), Some("19"));
    assert!(limits.lines().any(|line| line.starts_with("Max cpu time") && line.contains(" 50 ")));
}

#[test]
fn a_failure_runs_once_and_a_header_behind_standard_input_is_read() {
    let log = Project::new();
    let project = Project::new().with_env("CC_LOG_DIAGNOSTICS", "1");
    let project = project.with_env("CC_LOG_DIAGNOSTICS_FILE", log.path("log").to_str().unwrap());
    project.write("a.cl", Clang.source("#include \"a.h\""));
    let line = ["clang-15", "-S", "-emit-llvm", "--target=spir64", "a.cl", "-o", "-"];
    project.assert_like_bare(&line, 1);
    assert_eq!(text(&log.read("log")).matches("file not found").count(), 2);
    assert_eq!(warm_of_all(&project), [1, 1]);

    project.link("a.h", "/dev/stdin");
    let mut piped = project.command("sh");
    piped.args(["-c", "echo '#define VALUE 77' | \"$@\"", "sh", CLIENT]).args(line);
    assert!(text(&piped.output().unwrap().stdout).contains("store i32 77"));
}

#[test]
fn fork_servers_are_capped() {
    let mut project = Project::new();
    for number in 0..14 {
        project.env.insert("LD_LIBRARY_PATH".into(), format!("/nowhere/{number}"));
        project.write("a.hlsl", Dxil.source(&value(number)));
        project.succeed(&words(&Dxil.line("a.hlsl", "out", &[])));
    }
    assert_eq!(warm_of_all(&project), [14, 14]);
    assert_eq!(children(project.daemon_pid()).len(), 12);
}

#[test]
fn a_fork_stops_and_continues_with_its_client() {
    let project = Project::new();
    project.write(
        "a.cl",
        "#define A(x) x x x x x x x x\n#if A(A(A(A(A(A(A(A(A(A(+1))))))))))\n#endif\n",
    );
    let daemon = project.daemon_pid();
    let mut client = project.client(&words(&Clang.line("a.cl", "out", &[]))).spawn().unwrap();
    wait_until("the temporary file", || std::fs::read_dir(&project.root).unwrap().count() == 2);
    let fork = children(children(daemon)[0])[0];
    let is_stopped =
        || std::fs::read_to_string(format!("/proc/{fork}/stat")).unwrap().contains(") T ");
    signal(client.id(), Signal::STOP);
    wait_until("the fork's stop", is_stopped);
    signal(client.id(), Signal::CONT);
    wait_until("the fork's continuing", || !is_stopped());
    signal(client.id(), Signal::TERM);
    client.wait().unwrap();
}

/// Not every kernel has Yama. As under it, the client cannot read this child's arguments, but only
/// if the compiler is a fork, which leads a process group.
#[test]
fn a_fork_whose_child_cannot_be_traced_gives_way_to_a_new_process_and_is_stored() {
    let project = Project::new();
    let source = project.outside("dxc.c");
    let code = "#include <fcntl.h>\n#include <sys/wait.h>\n#include <unistd.h>\n\
        int main(int count, char **words) {\n\
            if (count < 2 || words[1][0] == '-') return 0;\n\
            if (fork() == 0) _exit(open(getpgrp() == getppid() ? (char *)1 : words[1], 0));\n\
            return wait(0) < 0 || write(1, \"done\", 4) < 0;\n\
        }\n";
    std::fs::write(&source, code).unwrap();
    let dxc = project.build_program("dxc", &source, &[]);
    project.write("a.hlsl", "");
    project.assert_like_bare(&[&dxc, "a.hlsl", "-T", "ps_6_0"], 2);
    project.assert_counts([1, 1, 0]);
    assert_eq!((children(project.daemon_pid()).len(), warm_of_all(&project)), (1, [0, 1]));
}

#[test]
fn forks_of_slangc_share_a_session_that_no_job_changes() {
    let project = Project::new();
    let definitions =
        [value(1), format!("{}{}", Slangc.warning(), value(2)), "undeclared".into(), value(3)];
    for definition in definitions {
        project.write("a.slang", Slangc.source(&definition));
        project.assert_like_bare(&words(&Slangc.line("a.slang", "out", &[])), 1);
    }
    assert_eq!(warm_of_all(&project), [4, 4]);
}

#[test]
fn pipelines_fork_one_server_for_each_of_llvms_tools() {
    let project = Project::new();
    let build = |number: usize, cold: &str| {
        project.write("a.cl", Clang.source(&value(number)));
        let mut occ =
            project.client(&["--target", "spirv", "--sub-target", "opencl", "--src", "a.cl"]);
        let output = occ.args(["--out", "a.spv"]).env("SHADERCACHE_COLD", cold).output().unwrap();
        assert!(output.status.success(), "{}", text(&output.stderr));
        let mut processes = children(project.daemon_pid());
        processes.sort_unstable();
        processes
    };
    assert_eq!(build(1, "1"), [0u32; 0]);
    let servers = build(2, "0");
    assert_eq!(build(3, "0"), servers);
    assert_eq!(warm_of_all(&project), [2, 3]);
}
