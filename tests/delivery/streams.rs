//! Standard output and error that are merged, full, closed or a terminal.

use super::{cached, split, with_warning};
use crate::launcher::subjects::{QUICK, Subject, words};
use crate::support::{FRAGMENT, Project, text, tool};
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

/// Runs the line through a shell script in which it is `"$@"`. Descriptor 0 is a pipe with no reader.
fn through(project: &Project, script: &str, line: &[String]) -> (String, String, String) {
    let (_, unread) = std::io::pipe().unwrap();
    let mut command = project.command("bash");
    let ran = command.args(["-c", script, "bash"]).args(line).stdin(unread).output().unwrap();
    (ran.status.to_string(), text(&ran.stdout), text(&ran.stderr))
}

#[track_caller]
fn assert_like_bare(project: &Project, script: &str, line: &[String], times: usize) -> String {
    let bare = through(project, script, line);
    for round in 0..times {
        assert_eq!(through(project, script, &cached(line)), bare, "{round}: {script}: {line:?}");
    }
    bare.1
}

#[test]
fn a_stream_that_takes_no_text_gives_that_compilers_status() {
    for subject in QUICK {
        let (project, line) = with_warning(subject);
        project.succeed(&words(&line));
        let stream = if subject == Subject::Glslang { 1 } else { 2 };
        for script in [
            format!("exec \"$@\" {stream}>&-"),
            format!("exec \"$@\" {stream}>/dev/full"),
            format!("exec \"$@\" {stream}>&0"),
            format!("trap '' PIPE; exec \"$@\" {stream}>&0"),
        ] {
            assert_like_bare(&project, &script, &line, 1);
        }
    }
}

#[test]
fn a_result_on_standard_output_is_printed_once_and_its_loss_is_the_compilers_to_report() {
    let (project, _) = with_warning(Subject::Glslc);
    let line = split("glslc a.comp -o -");
    for redirection in [">/dev/full", "2>/dev/full", ">&0", ">&-"] {
        assert_like_bare(&project, &format!("exec \"$@\" {redirection}"), &line, 1);
    }
}

#[test]
fn a_full_pipe_that_does_not_block_gets_all_the_text() {
    let project = Project::new();
    let warnings = (0..2000).map(|n| format!("#extension GL_X_unknown{n} : warn\n"));
    project.write(
        "a.frag",
        format!("#version 450\n{}void main() {{}}\n", String::from_iter(warnings)),
    );
    let line = ["glslangValidator", "-V", "a.frag"];
    let expected = project.assert_like_bare(&line, 1).stdout;
    let (mut reader, writer) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    let room = rustix::pipe::fcntl_getpipe_size(&reader).unwrap();
    assert!(expected.len() > room);
    let mut client = project.client(&line).stdout(writer).spawn().unwrap();
    crate::support::processes::wait_until("a full pipe", || {
        rustix::io::ioctl_fionread(&reader).unwrap() == room as u64
    });
    let mut printed = Vec::new();
    reader.read_to_end(&mut printed).unwrap();
    assert!(client.wait().unwrap().success() && printed == expected);
}

#[test]
fn merged_streams_keep_the_compilers_order() {
    for cold in ["0", "1"] {
        let project = Project::new().with_env("SHADERCACHE_COLD", cold);
        project.write("a.frag", FRAGMENT);
        project.write("bad.frag", "#version 310 es\nvoid main() { x = 1; }\n");
        for flags in ["-V bad.frag", "-V -H a.frag"] {
            let line = split(&format!("{} {flags}", tool("shaderc/bin/glslang")));
            let (_, stdout, stderr) = through(&project, "\"$@\"", &cached(&line));
            assert!(!stdout.is_empty() && !stderr.is_empty());
            for script in ["\"$@\" 2>&1", "\"$@\" >log 2>&1; cat log"] {
                assert_like_bare(&project, script, &line, 2);
            }
        }
        let compiles = project.counter("compiles");
        let line = split(&format!("{} -V -H a.frag", tool("shaderc/bin/glslang")));
        assert_like_bare(&project, "\"$@\" 2>&1", &line, 1);
        assert_eq!(project.counter("compiles"), compiles);
    }
}

#[test]
fn a_terminal_shows_the_compilers_colours_and_the_compiler_runs_once_for_each_kind() {
    for subject in [Subject::Clang, Subject::Slangc] {
        let (project, line) = with_warning(subject);
        let on_terminal = |setup: &str, redirection: &str| {
            format!("script -qec \"{setup} $* {redirection}\" /dev/null </dev/null")
        };
        let shown = assert_like_bare(&project, &on_terminal("TERM=xterm", ""), &line, 3);
        assert!(shown.contains("\x1b["), "{shown}");
        assert_like_bare(&project, "\"$@\" 2>&1", &line, 1);
        project.assert_counts([3, 1, 0]);
        assert_eq!(project.counter("compiles"), 2);
        for (setup, redirection) in [
            ("TERM=dumb", ""),
            ("TERM=xterm COLUMNS=20", ""),
            ("stty cols 20; TERM=xterm", ""),
            ("TERM=xterm NO_COLOR=1", ""),
            ("TERM=xterm", ">/dev/null"),
        ] {
            let script = on_terminal(setup, redirection);
            assert_like_bare(&project, &script, &line, 1);
            let compiles = project.counter("compiles");
            assert_eq!(through(&project, &script, &cached(&line)).0, "exit status: 0");
            assert_eq!(project.counter("compiles"), compiles, "{script}");
        }
    }
}

#[test]
fn a_terminal_gets_more_text_than_it_can_hold_at_once() {
    let project = Project::new();
    let warnings = String::from_iter((0..2000).map(|n| format!("#warning mind {n}\n")));
    project.write("a.cl", warnings + "kernel void k() {}\n");
    let line = split("clang-22 -c -emit-llvm --target=spir64 a.cl");
    let script = "TERM=xterm script -qec \"$*\" /dev/null </dev/null";
    assert!(assert_like_bare(&project, script, &line, 2).len() > 200_000);
    assert_eq!(project.counter("compiles"), 2);
}

#[test]
fn a_command_ends_in_silence_when_its_reader_has_left() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    project.write("m.toml", "[[shader]]\nsource = 'a.frag'\n");
    for line in [
        "--src a.frag --target spirv --out -",
        "batch m.toml",
        "batch m.toml --watch",
        "show a.frag",
        "stats",
        "stats --json",
        "explain",
        "doctor",
        "verify",
        "completions bash",
    ] {
        let (_, unread) = std::io::pipe().unwrap();
        let mut command = project.client(&words(&split(line)));
        let ran = command.stdout(unread).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((ran.status.signal(), text(&ran.stderr)), (Some(13), String::new()), "{line}");
    }
}
