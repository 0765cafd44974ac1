//! A traced program sees and does what it would see and do without us.

use super::subjects::{Subject::*, value, words};
use crate::support::processes::{signal, wait_until};
use crate::support::{CLIENT, Project, text};
use rustix::process::Signal;
use std::fs;
use std::os::unix::fs::MetadataExt;

/// A script that runs `before`, then glslc with `$value` as the shader's value, and then `after`.
fn wrapper(project: &Project, before: &str, after: &str) -> Vec<String> {
    project.write("a.comp", Glslc.source(""));
    let body = format!(
        "[ \"$1\" = --version ] && exec /usr/bin/glslc --version\nvalue=1\n{before}\n\
         /usr/bin/glslc -DVALUE=\"$value\" \"$@\" || exit\n{after}"
    );
    vec![project.script("glslc", &body), "a.comp".into(), "-o".into(), "a.spv".into()]
}

/// Runs a shell command with the line as its arguments: bare, and then twice through the cache.
#[track_caller]
fn assert_same_in_shell(project: &Project, command: &str, line: &[String]) -> String {
    let run = |launcher: &str| {
        let mut shell = project.command("bash");
        project.effect_of(shell.args(["-ec", command, "bash", launcher]).args(line))
    };
    let bare = run("env");
    assert_eq!(bare.status, Some(0), "{bare:?}");
    for _ in 0..2 {
        assert_eq!(run(CLIENT), bare, "{command}");
    }
    text(&bare.stdout)
}

#[test]
fn a_wrapper_reads_in_the_folder_that_it_entered() {
    for enter in ["find sub/ -name value -execdir cat {} \\;", "cd sub; cat value"] {
        let project = Project::new().with_env("PATH", "/usr/bin:/bin");
        let line = wrapper(&project, &format!("value=$({enter})"), "");
        for (path, number) in [("value", "1"), ("one/value", "2"), ("two/value", "3")] {
            project.write(path, number);
        }
        let results = ["one", "two"].map(|folder| {
            project.link("sub", folder);
            project.miss_then_hit(&line)
        });
        assert_ne!(results[0], results[1]);
    }
}

#[test]
fn a_wrapper_that_tests_the_size_of_a_file_depends_on_it() {
    let project = Project::new();
    let line = wrapper(&project, "[ -s flag ] && value=2", "");
    let results = ["", "set"].map(|content| {
        project.write("flag", content);
        project.miss_then_hit(&line)
    });
    assert_ne!(results[0], results[1]);
}

#[test]
fn a_signal_makes_no_call_fail() {
    let project = Project::new();
    project.write("present", "");
    let tests = "for pause in 01 02 03 04 05 06 08 10 12 15 20 25; do sleep 0.0$pause & done\n\
        n=0; while [ $((n += 1)) -lt 2000 ]; do [ -f present ] || value=2; done; wait";
    let line = wrapper(&project, tests, "");
    for case in 0..4 {
        project.compare(&[&line[..], &[format!("-DCASE={case}")]].concat());
    }
}

#[test]
fn a_setuid_helper_runs_with_its_privileges_and_leaves_nothing_half_done() {
    let project = Project::new();
    let helper = project.outside("helper").display().to_string();
    let install = project.command("install").args(["-m4755", "/usr/bin/grep", &helper]).status();
    assert!(install.unwrap().success());
    let check = format!("mkdir lock || exit; {helper} NoNewPrivs /proc/self/status; rmdir lock");
    assert_same_in_shell(&project, "\"$@\"", &wrapper(&project, &check, ""));
}

#[test]
fn a_wrapper_gets_all_of_its_standard_input_each_time() {
    let project = Project::new();
    for read in ["read -r value", "value=$(cat /dev/stdin)"] {
        let line = wrapper(&project, read, "");
        for number in 2..4 {
            assert_same_in_shell(&project, &format!("echo {number} | \"$@\""), &line);
        }
    }
}

#[test]
fn what_a_hit_would_not_repeat_is_done_each_time() {
    let project = Project::new();
    project.write("other", "2");
    let newer_call = "python3 -Sc 'import ctypes; ctypes.CDLL(None).syscall(999)'";
    for (before, after) in [
        ("umask 077", ""),
        ("", "chmod 600 a.spv"),
        ("", "chmod 600 a.spv; cp -p a.spv b; rm a.spv; cp -p b a.spv; rm b"),
        ("", "t=$(mktemp -p .); cat a.spv >$t; mv $t a.spv"),
        ("ln -s other link; value=$(cat link); rm link", ""),
        ("mkfifo pipe; rm pipe", ""),
        ("stat -f -c %T .", ""),
        ("echo one >&2; echo two >/dev/stderr", ""),
        (newer_call, ""),
    ] {
        let line = wrapper(&project, before, after);
        assert_same_in_shell(&project, "\"$@\"; stat -c %a a.spv", &line);
        assert_eq!(project.counter("entries"), 0, "{before} {after}");
    }
}

#[test]
fn a_wrapper_finds_the_output_as_the_compiler_left_it() {
    let project = Project::new();
    project.link("alias", "a.spv");
    let line = wrapper(&project, "", "[ -s a.spv ] && cmp a.spv alias");
    assert_eq!(project.compare(&line).0.status, Some(0));
}

#[test]
fn a_wrapper_that_spares_an_old_output_is_not_remembered_as_writing_none() {
    let project = Project::new();
    let line = wrapper(&project, "[ -e a.spv ] && exit", "");
    project.write("a.spv", "old");
    project.compare(&line);
    project.delete("a.spv");
    assert!(!project.compare(&line).0.files.is_empty());
}

#[test]
fn a_traced_compiler_writes_through_links_and_keeps_the_mode() {
    let project = Project::new().with_env("SHADERCACHE_COLD", "1");
    project.write("a.comp", Glslc.source(""));
    let script = "seq 9999 | tee target >hard; ln -f hard other; ln -sf target soft; \
        ln -sf new dangling; chmod 700 hard; \
        for out in hard soft dangling; do \"$@\" -DVALUE=1 -D$out -o $out; done; \
        stat -c '%n %F %a %h' hard soft dangling";
    assert_same_in_shell(&project, script, &["glslc".into(), "a.comp".into()]);
}

#[test]
fn a_killed_compile_leaves_the_old_output_alone() {
    let project = Project::new();
    let opened = project.outside("opened");
    let line = wrapper(&project, &format!("exec 3>a.spv; : >>{}; sleep 60", opened.display()), "");
    for how in [Signal::TERM, Signal::KILL] {
        let old = fs::metadata(project.write("a.spv", "old")).unwrap();
        let mut client = project.client(&words(&line)).spawn().unwrap();
        wait_until("the output is open", || fs::remove_file(&opened).is_ok());
        signal(client.id(), how);
        client.wait().unwrap();
        let now = fs::metadata(project.path("a.spv")).unwrap();
        assert_eq!((now.len(), now.mtime_nsec()), (old.len(), old.mtime_nsec()));
    }
}

#[test]
fn slangc_over_its_own_old_output_is_stored() {
    let project = Project::new();
    project.write("a.slang", Slangc.source("#include \"a.h\""));
    let line = [&Slangc.program(), "-target", "glsl", "-entry", "main", "a.slang", "-o", "a.glsl"];
    // The old output differs, and then it is equal, so that slangc does not write.
    project.write("a.glsl", "old");
    project.write("a.h", value(1));
    let first = project.miss_then_hit(&line);
    project.write("a.glsl", first.files[&project.path("a.glsl")].as_ref().unwrap());
    project.write("a.h", value(1) + "// the same");
    assert!(project.miss_then_hit(&line).files.is_empty());
    project.write("a.glsl", "old");
    project.assert_hit(&line, &first);
}

#[test]
fn a_caller_that_ignores_its_childrens_ends_gets_one_compile_and_then_hits() {
    let project = Project::new();
    let log = project.outside("log");
    let line = wrapper(&project, &format!("echo ran >>{}", log.display()), "");
    project.daemon_pid();
    assert_same_in_shell(&project, "exec env --ignore-signal=CHLD \"$@\"", &line);
    assert_eq!(text(&project.read(log)), "ran\nran\n");
}

#[test]
fn however_few_descriptors_there_are_the_result_is_the_compilers() {
    let project = Project::new().with_env("SHADERCACHE_COLD", "1");
    project.write("a.comp", Glslc.source("#include \"a.h\""));
    project.daemon_pid();
    for limit in 6..24 {
        project.write("a.h", value(limit));
        let line = ["glslc".into(), "a.comp".into()];
        assert_same_in_shell(&project, &format!("ulimit -n {limit}; exec \"$@\""), &line);
    }
}

#[test]
fn waiting_and_shared_memory_count_towards_no_limit() {
    let project = Project::new()
        .with_env("SHADERCACHE_MAX_COMPILE_TIME", "1500ms")
        .with_env("SHADERCACHE_MAX_COMPILE_MEMORY", "150M");
    let forks = "python3 -Sc 'import os, time\ndata = b\"x\" * 60_000_000\n\
        children = [os.fork(), os.fork()]\ntime.sleep(2)'";
    project.succeed(&words(&wrapper(&project, forks, "")));
}

#[test]
fn a_wrapper_that_tests_times_modes_or_the_machine_gets_no_stale_hit() {
    let project = Project::new();
    let tests = "[ one -nt two ] && value=2\n[ -u one ] && value=3\n\
        [ -e machine ] && read -r line </proc/version";
    let line = wrapper(&project, tests, "");
    let line: Vec<_> = line.iter().map(String::as_str).collect();
    for change in ["touch -d 2020-01-01 one two", "touch one", "chmod u+s one", "touch machine"] {
        assert!(project.command("sh").args(["-c", change]).status().unwrap().success());
        project.assert_like_bare(&line, 2);
    }
    project.assert_counts([3, 5, 0]);
}

#[test]
fn a_tool_that_overwrites_its_source_runs_once_even_if_its_streams_are_merged() {
    let project = Project::new();
    let body = "[ \"$1\" = --version ] && exec /usr/bin/spirv-opt --version\n\
        echo out; echo error >&2; /usr/bin/spirv-opt \"$@\" && echo more >>a.spv";
    let tool = project.script("spirv-opt", body);
    project.write("a.comp", Glslc.source(""));
    project.succeed(&["glslc", "-DVALUE=1", "a.comp", "-o", "a.spv"]);
    let line = [tool, "a.spv".into(), "-o".into(), "./a.spv".into()];
    assert_same_in_shell(&project, "\"$@\" 2>&1", &line);
}
