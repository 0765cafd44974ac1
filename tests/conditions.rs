//! A request is served equally well whoever started the daemon.

use crate::support::processes::{children, is_running, signal, wait_until};
use crate::support::{CLIENT, DAEMON, FRAGMENT, Project, repository, text};
use rustix::process::Signal;
use std::fs;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

/// Its scripts have `confined` and the client on their PATH.
fn project() -> Project {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    project.build_program("confined", &repository().join("tests/tools/confined.c"), &[]);
    let programs = project.outside("programs");
    std::os::unix::fs::symlink(CLIENT, programs.join("shadercache")).unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    project.with_env("PATH", &path)
}

#[track_caller]
fn sh(project: &Project, script: &str) -> String {
    let output = project.command("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{script}: {output:?}");
    text(&output.stdout)
}

fn compile(number: usize) -> String {
    format!("shadercache glslc a.frag -DN={number}")
}

/// It is not asked, as that could replace it.
fn daemon(project: &Project) -> u32 {
    let socket = UnixStream::connect(project.cache.join("local/socket")).unwrap();
    rustix::net::sockopt::socket_peercred(socket).unwrap().pid.as_raw_pid() as u32
}

#[test]
fn a_daemon_sheds_cpus_soft_limits_signals_descriptors_and_scheduling() {
    let project = project();
    let describe = |pid: u32| {
        let script = "grep -E '^(Umask|SigBlk|SigIgn|Cpus_allowed_list)' $P/status; \
            grep -E 'cpu time|file size|stack|open files|address' $P/limits; cat $P/oom_score_adj; \
            ionice -p ${P##*/}; chrt -p ${P##*/} | cut -d: -f2; ls -l $P/fd | grep -c a.frag || true";
        sh(&project, &format!("P=/proc/{pid}; {script}"))
    };
    let usual = describe(project.daemon_pid());
    project.succeed(&["stop"]);
    sh(
        &project,
        "umask 027; cpu=$(taskset -cp $$ | grep -oE '[0-9]+$'); \
         taskset -c $cpu ionice -c 3 chrt -b 0 choom -n 1000 -- confined seccomp confined signals \
         prlimit --fsize=9000: --cpu=99: --stack=1000000: --nofile=99: shadercache stats 7<a.frag",
    );

    assert_eq!(describe(daemon(&project)), usual);
}

#[test]
fn a_restricted_daemon_makes_way_once_on_a_miss_and_every_request_counts_once() {
    let project = project();
    let kinds = [
        ("prlimit --fsize=90000000", ""),
        ("prlimit --nofile=200", ""),
        ("prlimit --as=90000000000", ""),
        ("confined privileges", ""),
        ("confined seccomp", "confined privileges"),
        ("confined landlock", "confined privileges"),
        ("unshare --map-root-user --mount", ""),
        ("unshare --map-root-user --net", ""),
    ];
    for (number, (restricted, free)) in kinds.into_iter().enumerate() {
        let [first, second, third] = [0, 1, 2].map(|step| compile(3 * number + step));
        sh(&project, &format!("shadercache stop; {restricted} {first}"));
        let old = daemon(&project);
        sh(&project, &format!("{free} {first}"));
        assert_eq!(daemon(&project), old, "a hit replaced the daemon of {restricted}");
        sh(&project, &format!("{free} {second}"));
        let fresh = daemon(&project);
        assert_ne!(fresh, old, "{restricted}");
        sh(&project, &format!("{restricted} {third}; {restricted} shadercache stats"));
        assert_eq!(daemon(&project), fresh, "{restricted}");
    }
    project.assert_counts([8, 24, 0]);
}

#[test]
fn a_miss_is_not_compiled_at_the_priority_of_the_first_caller() {
    let project = project();
    let priority = |pid: &str| sh(&project, &format!("cut -d' ' -f19,41 /proc/{pid}/stat"));
    // Root's daemon takes its priority back, and anyone else's makes way.
    for (number, lowered) in ["nice -n 19", "chrt --idle 0"].into_iter().enumerate() {
        sh(
            &project,
            &format!("shadercache stop; {lowered} shadercache stats; {}", compile(number)),
        );
        let worker = children(daemon(&project))[0].to_string();
        assert!([priority("$$"), "0 0\n".into()].contains(&priority(&worker)), "{lowered}");
    }
}

#[test]
fn a_running_build_keeps_its_cache_while_the_daemon_makes_way() {
    let project = project();
    let script = "seq 24 | xargs -P 3 -I N shadercache glslc a.frag -DM=N -o N.spv";
    let mut build = project.command("confined");
    let build = build.args(["seccomp", "sh", "-c", script]).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the build's start", || project.path("1.spv").exists());
    let old = daemon(&project);
    sh(&project, &compile(0));
    let fresh = daemon(&project);
    let built = build.wait_with_output().unwrap();
    assert!(built.status.success() && built.stderr.is_empty(), "{built:?}");
    assert!(fresh != old && fresh == daemon(&project));
    assert_eq!(project.counter("entries"), 25);
}

#[test]
fn every_interface_gets_a_fresh_daemon() {
    let project = project();
    for command in ["--src a.frag --target spirv --out a.spv", "stats", "glslc --version"] {
        sh(&project, "shadercache stop; confined seccomp shadercache stats");
        let old = daemon(&project);
        sh(&project, &format!("shadercache {command}"));
        assert_ne!(daemon(&project), old, "{command}");
    }
}

#[test]
fn mounts_alone_and_a_namespace_of_processes_are_sandboxes_too() {
    let project = project();
    let script = "pid() { shadercache stats --json | grep daemon_pid; }; \
        inside=$(unshare --mount shadercache stats --json | grep daemon_pid); outside=$(pid); \
        test \"$inside\" != \"$outside\"; unshare --mount shadercache glslc a.frag; \
        test \"$(pid)\" = \"$outside\"; shadercache stop";
    fs::write(project.path("script"), script).unwrap();
    sh(&project, "unshare --map-root-user sh -e script");

    let mut container = project.command("unshare");
    container.args(["--map-root-user", "--pid", "--fork", "--mount-proc", "sh", "-c"]);
    let container = container.arg("shadercache glslc a.frag -DIN && touch ready; cat");
    let mut container = container.stdin(Stdio::piped()).spawn().unwrap();
    wait_until("the container's build", || project.path("ready").exists());
    let old = daemon(&project);
    sh(&project, &compile(1));
    assert_ne!(daemon(&project), old);
    assert!(container.wait().unwrap().success());
}

#[test]
fn a_client_with_more_resources_runs_its_own_compiler_where_the_daemon_stays() {
    let project = project();
    sh(&project, "prlimit --fsize=90000000 shadercache stats");
    let limited = daemon(&project);
    sh(&project, &format!("confined seccomp {}", compile(1)));
    // A harness would fail if its daemon ended.
    let mut harness = UnixStream::connect(project.cache.join("local/socket")).unwrap();
    harness.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").unwrap();
    sh(&project, &[compile(2), compile(1), compile(2)].join(";"));
    project.assert_counts([2, 2, 0]);
    assert_eq!((daemon(&project), children(limited)), (limited, vec![]));
    drop(harness);
    wait_until("a fresh daemon", || project.daemon_pid() != limited);
}

#[test]
fn a_daemon_in_the_foreground_never_makes_way() {
    let project = project();
    let mut confined = project.command("confined");
    let mut foreground = confined.args(["seccomp", DAEMON]).stderr(Stdio::null()).spawn().unwrap();
    wait_until("its socket", || UnixStream::connect(project.cache.join("local/socket")).is_ok());
    sh(&project, &compile(1));
    assert_eq!(project.daemon_pid(), foreground.id());
    project.succeed(&["stop"]);
    assert!(foreground.wait().unwrap().success());
}

#[test]
fn counters_and_reasons_outlive_a_daemon_that_is_killed_at_once() {
    let project = project();
    project.write("bad.frag", "bad");
    for round in 1..=2 {
        sh(&project, "shadercache glslc a.frag; shadercache glslc --version");
        project.fail(&["glslc", "bad.frag"]);
        let killed = daemon(&project);
        signal(killed, Signal::KILL);
        wait_until("the daemon's end", || !is_running(killed));
        project.assert_counts([round - 1, round + 1, round]);
        let stats = project.stats();
        assert_eq!(stats["not_stored_reasons"]["the compile failed"], round);
        assert_eq!(stats["uncacheable_reasons"].as_object().unwrap().len(), 1);
    }
}

#[test]
fn the_log_level_shows_the_events_of_a_request_with_its_id() {
    for (level, is_shown) in [("", false), ("Debug", true)] {
        let project = Project::new().with_env("SHADERCACHE_LOG_LEVEL", level);
        project.write("a.frag", FRAGMENT);
        project.succeed(&["glslc", "a.frag"]);
        let log = fs::read_to_string(project.cache.join("local/daemon.log")).unwrap();
        let is_event = |line: &str| line.contains("request{id=") && line.contains("computed");
        assert_eq!(log.lines().any(is_event), is_shown, "{log}");
    }
}
