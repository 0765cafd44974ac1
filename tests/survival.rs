//! Whatever happens to the daemon or to another client, a compile ends with the right result.

use crate::support::processes::{children, freeze, is_running, signal, wait_until};
use crate::support::{CLIENT, DAEMON, FRAGMENT, Project, repository, text};
use crate::workers::faulty_glslc;
use rustix::process::Signal;
use std::fs;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Stdio};

/// A project whose stand-in for glslc has passed its self-check, and has one idle worker.
fn with_faulty_glslc(cold: &str) -> (Project, String) {
    let project = Project::new().with_env("SHADERCACHE_COLD", cold);
    let glslc = faulty_glslc(&project, &[]);
    project.write("known.frag", "known");
    project.succeed(&[&glslc, "known.frag"]);
    (project, glslc)
}

/// Returns the client and, once that is at work, the compiler's process.
fn start_compile(project: &Project, glslc: &str, fault: &str, name: &str) -> (Child, u32) {
    let (daemon, source) = (project.daemon_pid(), format!("{name}.frag"));
    let is_working = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| {
            stat.contains("(glslc) R")
                && stat.split(' ').nth(13).unwrap().parse::<u32>().unwrap() > 2
        })
    };
    let busy: Vec<_> = children(daemon).into_iter().filter(is_working).collect();
    project.write(&source, fault);
    // A shell that runs the tests in the background has them ignore SIGINT.
    let mut client = project.command("env");
    client.args(["--default-signal=INT", CLIENT, glslc, &source, "-o", name, &format!("-D{name}")]);
    let client = client.spawn().unwrap();
    let mut compiler = None;
    wait_until("the compile's start", || {
        let all = [children(daemon), children(client.id())].concat();
        compiler = all.into_iter().find(|pid| is_working(pid) && !busy.contains(pid));
        compiler.is_some()
    });
    (client, compiler.unwrap())
}

#[test]
fn killing_the_daemon_or_the_worker_in_mid_compile_fails_no_build() {
    let (project, glslc) = with_faulty_glslc("0");
    for victim in ["worker", "daemon"] {
        let (mut client, worker) = start_compile(&project, &glslc, "slow", victim);
        signal(if victim == "worker" { worker } else { project.daemon_pid() }, Signal::KILL);
        assert!(client.wait().unwrap().success());
        assert_eq!(project.read(victim), b"slow");
        assert!(!is_running(worker));
    }
}

#[test]
fn sigterm_lets_a_running_compile_finish_and_stores_it_despite_an_idle_connection() {
    let (project, glslc) = with_faulty_glslc("0");
    let daemon = project.daemon_pid();
    let _idle = UnixStream::connect(project.cache.join("local/socket")).unwrap();
    let (mut client, worker) = start_compile(&project, &glslc, "slow", "a");
    signal(daemon, Signal::TERM);
    assert!(client.wait().unwrap().success());
    wait_until("the daemon's end", || !is_running(daemon));
    assert!(!is_running(worker) && !project.cache.join("local/temporary").exists());
    project.succeed(&[&glslc, "a.frag", "-o", "a", "-Da"]);
    project.assert_counts([1, 2, 0]);
}

#[test]
fn interrupting_the_last_client_stops_its_compile() {
    for (cold, how) in
        [("0", Signal::INT), ("1", Signal::INT), ("1", Signal::TERM), ("1", Signal::KILL)]
    {
        let (project, glslc) = with_faulty_glslc(cold);
        let (mut client, compiler) = start_compile(&project, &glslc, "hang", "a");
        signal(client.id(), how);
        wait_until("the client's end", || !is_running(client.id()));
        assert_eq!(client.wait().unwrap().signal(), Some(how.as_raw()));
        wait_until("the compiler's end", || !is_running(compiler));
        assert_eq!(fs::read_dir(&project.root).unwrap().count(), 3);
    }
}

#[test]
fn hits_do_not_wait_behind_compiles() {
    let (project, glslc) = with_faulty_glslc("0");
    project.write("hang.frag", "hang");
    let count = std::thread::available_parallelism().unwrap().get() as u64 + 2;
    let hang = |n| project.client(&[&glslc, "hang.frag", &format!("-DN={n}")]).spawn().unwrap();
    let clients: Vec<_> = (0..count).map(hang).collect();
    wait_until("a full pool", || project.counter("misses") == count + 1);
    project.succeed(&[&glslc, "known.frag"]);
    assert_eq!(project.counter("hits"), 1);
    for mut client in clients {
        client.kill().and_then(|()| client.wait()).unwrap();
    }
}

#[test]
fn a_client_that_is_stopped_with_a_lease_holds_up_nobody() {
    let (project, glslc) = with_faulty_glslc("1");
    let (mut stopped, _) = start_compile(&project, &glslc, "slow", "a");
    signal(stopped.id(), Signal::STOP);
    project.succeed(&[&glslc, "a.frag", "-o", "b", "-Da"]);
    project.succeed(&["stop"]);
    signal(stopped.id(), Signal::CONT);
    assert!(stopped.wait().unwrap().success());
    assert_eq!([project.read("a"), project.read("b")], [b"slow"; 2]);
}

#[test]
fn a_stopped_daemon_is_passed_by_used_again_when_it_goes_on_and_ended_by_stop() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    project.succeed(&["glslc", "a.frag"]);
    let daemon = project.daemon_pid();
    freeze(daemon);
    project.assert_like_bare(&["glslc", "a.frag"], 1);
    project.succeed(&["--src", "a.frag", "--target", "spirv", "--out", "b.spv"]);
    assert!(project.fail(&["stats"]).contains("the daemon does not answer"));
    signal(daemon, Signal::CONT);
    project.succeed(&["glslc", "a.frag"]);
    assert_eq!((project.daemon_pid(), project.counter("hits") > 0), (daemon, true));
    freeze(daemon);
    project.succeed(&["stop"]);
    assert!(!is_running(daemon));
}

#[test]
fn a_daemon_that_never_answers_is_passed_by_and_noted_for_the_next_client() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    fs::create_dir_all(project.cache.join("local")).unwrap();
    let silent = UnixListener::bind(project.cache.join("local/socket")).unwrap();
    project.assert_like_bare(&["glslc", "a.frag"], 2);
    assert!(project.cache.join("local/unresponsive").exists());
    drop(silent);
    project.succeed(&["glslc", "a.frag"]);
    project.assert_counts([0, 1, 0]);
}

#[test]
fn stop_calls_a_daemon_that_was_still_starting() {
    let project = Project::new();
    fs::create_dir_all(project.cache.join("local")).unwrap();
    let lock = fs::File::create(project.cache.join("local/daemon.lock")).unwrap();
    lock.lock().unwrap();
    let mut stop = project.client(&["stop"]).spawn().unwrap();
    // This stands for a daemon that has the lock and does not listen yet.
    std::thread::sleep(std::time::Duration::from_millis(200));
    let listener = UnixListener::bind(project.cache.join("local/socket")).unwrap();
    listener.set_nonblocking(true).unwrap();
    wait_until("the call of stop", || listener.accept().is_ok());
    stop.kill().and_then(|()| stop.wait()).unwrap();
}

/// Copies of both programs that differ from them only in their release.
fn other_release(project: &Project, release: &str) -> std::path::PathBuf {
    let folder = project.outside(release);
    fs::create_dir(&folder).unwrap();
    for program in [CLIENT, DAEMON].map(Path::new) {
        let ours = env!("CARGO_PKG_VERSION").replace('.', "\\.");
        let mut sed = project.command("sed");
        sed.arg(format!("s/{ours}/{release}/g")).arg(program);
        let draft = project.outside("draft");
        assert!(sed.stdout(fs::File::create(&draft).unwrap()).status().unwrap().success());
        let copy = folder.join(program.file_name().unwrap());
        project.install(draft.to_str().unwrap(), copy.to_str().unwrap());
    }
    folder.join("shadercache")
}

#[test]
fn an_older_daemon_makes_way_and_a_newer_one_stays_and_no_compile_fails() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    let old_client = other_release(&project, "0.0.1");
    let compile_with_old =
        || project.command(&old_client).args(["glslc", "a.frag", "-o", "b"]).status();
    assert!(compile_with_old().unwrap().success());
    let old_daemon = project.daemon_pid();
    project.assert_like_bare(&["glslc", "a.frag"], 1);
    wait_until("the old daemon's end", || !is_running(old_daemon));
    let daemon = project.daemon_pid();
    assert!(compile_with_old().unwrap().success());
    let stats = project.stats();
    assert_eq!(stats["daemon_pid"], daemon);
    assert!(stats["uncacheable_reasons"].to_string().contains("the daemon is of release"));
    let mut occ = project.command(&old_client);
    assert!(
        occ.args(["--src", "a.frag", "--target", "spirv", "--out", "c"])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(project.counter("uncacheable"), stats["uncacheable"].as_u64().unwrap() + 1);
}

#[test]
fn a_batch_that_meets_an_older_daemon_is_cached_by_the_next() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    let manifest =
        "[[shader]]\ncompiler = 'glslc'\nsource = 'a.frag'\nmatrix = { A = [1, 2, 3] }\n";
    project.write("m.toml", manifest);
    let old_client = other_release(&project, "0.0.1");
    let compile_with_old = || project.command(&old_client).args(["glslc", "a.frag"]).status();
    assert!(compile_with_old().unwrap().success());
    project.succeed(&["batch", "m.toml"]);
    assert_eq!(project.counter("entries"), 4);
}

#[test]
fn deleting_the_cache_folder_under_a_live_daemon_is_safe() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    project.succeed(&["glslc", "a.frag"]);
    let first = project.daemon_pid();
    fs::remove_dir_all(&project.cache).unwrap();
    project.assert_like_bare(&["glslc", "a.frag"], 2);
    wait_until("the first daemon's end", || !is_running(first));
    project.succeed(&["stop"]);
    project.succeed(&["glslc", "a.frag"]);
    project.assert_counts([2, 1, 0]);
}

#[test]
fn a_daemon_in_the_foreground_outlives_its_folder() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    let mut daemon = project.command(DAEMON).stderr(Stdio::null()).spawn().unwrap();
    for round in 1..=2 {
        wait_until("its socket", || {
            UnixStream::connect(project.cache.join("local/socket")).is_ok()
        });
        project.succeed(&["glslc", "a.frag"]);
        let stats = project.stats();
        assert_eq!(
            [&stats["daemon_pid"], &stats["misses"], &stats["entries"]],
            [daemon.id(), round, 1]
        );
        wait_until("the deletion", || fs::remove_dir_all(&project.cache).is_ok());
    }
    signal(daemon.id(), Signal::TERM);
    assert!(daemon.wait().unwrap().success());
}

#[test]
fn a_short_seeded_run_of_kills_and_damage_fails_no_build() {
    let project = Project::new();
    let mut run = project.command("python3");
    run.arg("-B")
        .arg(repository().join("bench/faults.py"))
        .args(["--kills", "8", "--damage", "16"]);
    let output = run.env("BENCH_PROGRAMS", Path::new(CLIENT).parent().unwrap()).output().unwrap();
    assert!(output.status.success(), "{}{}", text(&output.stdout), text(&output.stderr));
}
