//! `shadercache exec` and `[programs.NAME]`, on the system's own tools.

use super::standard_input::piped;
use super::subjects::{Subject::*, value};
use crate::support::{CLIENT, Effect, Project, text, tool};
use std::fs::{self, File};
use std::time::{Duration, UNIX_EPOCH};

fn exec<'a>(line: &[&'a str]) -> Vec<&'a str> {
    [&["exec"], line].concat()
}

impl Project {
    /// The tool must do through `exec` what it does bare. Returns that, and whether it was a hit.
    #[track_caller]
    fn exec(&self, line: &[&str]) -> (Effect, bool) {
        let hits = self.counter("hits");
        let bare = self.effect_of(self.command(line[0]).args(&line[1..]));
        assert_eq!(self.effect_of(&mut self.client(&exec(line))), bare, "{line:?}");
        (bare, self.counter("hits") > hits)
    }

    #[track_caller]
    fn exec_misses_then_hits(&self, line: &[&str]) -> Effect {
        let (effect, is_hit) = self.exec(line);
        assert_eq!((effect.status, is_hit), (Some(0), false), "{line:?}: {effect:?}");
        assert!(self.exec(line).1, "{line:?}: {}", self.succeed(&["explain"]));
        effect
    }

    fn configure(&mut self, settings: &str) {
        let file = self.write(self.outside("config.toml"), settings);
        self.env.insert("SHADERCACHE_CONFIG".into(), file.to_str().unwrap().into());
    }
}

#[test]
fn inputs_and_outputs_are_found_through_children_and_temporary_files() {
    let project = Project::new();
    let script =
        "t=$(mktemp); sort a > $t; cat $t b > part; mv part out; rm $t; wc -l < out; echo >&2";
    for (a, b) in [("2\n1\n", "x"), ("3\n", "x"), ("3\n", "y")] {
        project.write("a", a);
        project.write("b", b);
        assert_eq!(project.exec_misses_then_hits(&["sh", "-c", script]).files.len(), 1);
    }
    project.write("b", "z");
    project.exec(&["sh", "-c", script]);
    assert!(project.succeed(&["explain", "out"]).contains("b changed"));
    project.exec_misses_then_hits(&["printf", "%s|", "--", "--help", "--env", ""]);
}

#[test]
fn a_file_that_was_looked_for_a_listing_and_the_tool_itself_are_inputs() {
    let project = Project::new();
    project.write("in/a", "");
    let line = ["sh", "-c", "cat maybe 2>/dev/null; find in -type f"];
    project.exec_misses_then_hits(&line);
    for file in ["maybe", "in/b", "in/c/d"] {
        project.write(file, "text");
        project.exec_misses_then_hits(&line);
    }
    project.delete("in/b");
    fs::create_dir(project.path("in/b")).unwrap();
    project.exec_misses_then_hits(&line);
    for word in ["one", "two"] {
        let tool = project.script("tool", &format!("echo {word}"));
        assert_eq!(project.exec_misses_then_hits(&[&tool]).stdout, format!("{word}\n"));
    }
}

#[test]
fn a_temporary_file_that_becomes_the_output_stays_private() {
    let project = Project::new();
    let script =
        "t=$(mktemp -p .); echo a > $t; mv $t private; echo b > public; echo c > /dev/stderr";
    let modes = |command: &mut std::process::Command| {
        project.write("private", "old");
        assert_eq!(command.output().unwrap().stderr, b"c\n");
        assert_eq!(project.read("private"), b"a\n");
        ["private", "public"].map(|name| {
            let mode = fs::metadata(project.path(name)).unwrap().permissions();
            project.delete(name);
            mode
        })
    };
    let bare = modes(project.command("sh").args(["-c", script]));
    assert_ne!(bare[0], bare[1]);
    for _ in 0..2 {
        assert_eq!(modes(&mut project.client(&["exec", "sh", "-c", script])), bare);
    }
    project.assert_counts([1, 1, 0]);
}

#[test]
fn a_hit_makes_the_folders_that_the_tool_made() {
    let project = Project::new();
    for _ in 0..2 {
        project.succeed(&["exec", "sh", "-c", "mkdir gen gen/empty && echo 1 > gen/a"]);
        assert!(project.read("gen/a") == b"1\n" && project.path("gen/empty").is_dir());
        project.delete("gen");
    }
    project.assert_counts([1, 1, 0]);
}

#[test]
fn a_tool_that_minds_its_earlier_output_gets_no_stale_hit() {
    let project = Project::new();
    for script in [
        "[ -e out ] || echo new > out",
        "set -C; echo new > out; true",
        "old=$(cat out 2>/dev/null); echo $old+ > out",
        "echo more >> out",
        "[ out -nt in ] || cat in > out",
        "ls > out",
    ] {
        project.write("in", "source");
        for earlier in [None, Some("a"), Some("b"), None, Some("a")] {
            project.delete("out");
            earlier.map(|content| project.write("out", content));
            project.exec(&["sh", "-c", script]);
        }
    }
    assert!(project.counter("hits") >= 4);
}

#[test]
fn what_cannot_be_replayed_is_not_stored_and_explain_says_why() {
    let project = Project::new();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    project.write("log", "");
    project.write("clock.py", "import time\nprint(time.strftime('%Y'))");
    for (script, reason) in [
        (&connect[..], "the network"),
        ("date +%Y", "date or time"),
        ("echo $EPOCHSECONDS", "date or time"),
        ("/usr/bin/python3 clock.py", "date or time"),
        ("head -c4 /dev/urandom", "a random device"),
        ("cat /proc/uptime", "/proc"),
        ("echo line >> log", "appended to"),
        ("(sleep 2; true) >/dev/null 2>&1 &", "left a process"),
        ("ln -sf log link", "made a link"),
        ("echo x > a; chmod +x a", "set a mode"),
        ("cd ..; mkdir -p far; echo x > far/a", "does not name"),
    ] {
        let tool = project.script("tool", &format!("exec bash -c '{script}'"));
        for _ in 0..2 {
            project.succeed(&["exec", &tool]);
        }
        let explained = project.succeed(&["explain"]);
        assert!(explained.contains(reason), "{script}: {explained}");
    }
    assert_eq!(project.counter("hits"), 0);
    assert_eq!(project.read("log"), b"line\nline\n");
}

#[test]
fn a_python_generator_is_cached() {
    let project = Project::new();
    project.write("tools/gen.py", "open('out.h', 'w').write(open('table').read().upper())");
    for table in ["a", "b"] {
        project.write("table", table);
        project.exec_misses_then_hits(&["/usr/bin/python3", "tools/gen.py"]);
    }
}

#[test]
fn a_file_time_in_the_result_is_an_input() {
    let project = Project::new();
    let file = File::open(project.write("a", "text")).unwrap();
    for seconds in [1_500_000_000, 1_600_000_000] {
        file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        project.exec_misses_then_hits(&["gzip", "-c", "a"]);
    }
}

#[test]
fn the_tool_sees_only_keyed_variables_and_the_user_adds_to_them() {
    let mut project = Project::new().with_env("A", "1").with_env("B", "2");
    let echo = |project: &Project, start: &[&str]| {
        project.succeed(&[start, &["sh", "-c", "echo $A.$B"]].concat())
    };
    assert_eq!(echo(&project, &["exec"]), ".\n");
    assert_eq!(echo(&project, &["exec", "--env", "A"]), "1.\n");
    project.configure("[programs.sh]\nvariables = ['B']");
    assert_eq!(echo(&project, &[]), ".2\n");
    project.env.insert("A".into(), "3".into());
    assert_eq!(echo(&project, &[]), ".2\n");
    assert_eq!(echo(&project, &["exec", "--env", "A"]), "3.2\n");
    project.assert_counts([1, 4, 0]);
    assert!(project.fail(&["exec", "--env", "A=1", "true"]).contains("without a value"));

    let mut without_cache = project.client(&["exec", "sh", "-c", "echo $A.$B"]);
    without_cache.env("SHADERCACHE_DIR", project.write("no folder", ""));
    assert_eq!(without_cache.output().unwrap().stdout, b".2\n");
}

#[test]
fn checkouts_share_unless_the_tool_learns_where_it_is() {
    let mut project = Project::new();
    let tops = ["a", "deep/b"].map(|name| project.path(name));
    for (line, is_shared) in [
        (&["sed", "-n", "w out", "sub/in"][..], true),
        (&["realpath", "sub/in"], false),
        (&["readlink", "/proc/self/cwd"], false),
        (&["grep", "-r", "", "../own"], false),
    ] {
        for (index, top) in tops.iter().enumerate() {
            project.root.clone_from(top);
            project.write("sub/in", "text");
            project.write("../own/file", top.to_str().unwrap());
            assert_eq!(project.exec(line).1, is_shared && index == 1, "{line:?}");
        }
    }
}

#[test]
fn standard_input_is_keyed_if_the_tool_reads_it() {
    let project = Project::new();
    let line = exec(&["sh", "-c", "read first; echo $first; sort"]);
    for (input, expected) in [("x\nb\na\n", "x\na\nb\n"), ("y\n", "y\n")] {
        for _ in 0..2 {
            assert_eq!(
                piped(&project, &mut project.client(&line), input.as_bytes()).stdout,
                expected
            );
        }
        let file = File::open(project.write("input", input)).unwrap();
        assert_eq!(project.effect_of(project.client(&line).stdin(file)).stdout, expected);
    }
    // A pipe that stays open is not waited for.
    let (reader, _writer) = std::io::pipe().unwrap();
    assert!(project.client(&["exec", "true"]).stdin(reader).status().unwrap().success());
    project.assert_counts([4, 3, 0]);
}

#[test]
fn input_that_is_read_through_a_copy_of_its_descriptor_gives_no_stale_hit() {
    let project = Project::new();
    let python = ["/usr/bin/python3", "-c", "import os; os.write(1, os.read(os.dup(0), 9))"];
    let bash = ["bash", "-c", "exec {fd}<&0; read -u $fd word; echo $word"];
    for line in [exec(&python), exec(&bash)] {
        for input in ["x\n", "y\n"] {
            assert_eq!(piped(&project, &mut project.client(&line), input.as_bytes()).stdout, input);
        }
        for input in ["a\n", "b\n"] {
            let file = File::open(project.write("input", input)).unwrap();
            assert_eq!(project.effect_of(project.client(&line).stdin(file)).stdout, input);
        }
    }
}

#[test]
fn merged_streams_keep_their_order_and_the_tool_runs_once() {
    let project = Project::new();
    for more in [":", ":", "echo >> log"] {
        let line = format!("{CLIENT} exec sh -c 'echo 1; echo 2 >&2; echo 3; {more}' 2>&1");
        assert_eq!(
            project.command("sh").args(["-c", &line]).output().unwrap().stdout,
            b"1\n2\n3\n"
        );
    }
    assert_eq!(project.read("log"), b"\n");
    project.assert_counts([1, 2, 0]);
}

#[test]
fn a_recheck_finds_a_tool_that_is_not_deterministic() {
    let project = Project::new().with_env("SHADERCACHE_RECHECK", "100%");
    let line = exec(&["bash", "-c", "echo $SRANDOM > out"]);
    project.succeed(&line);
    assert!(text(&project.run(&line).stderr).contains("out"));
    assert_eq!(project.counter("recheck_failures"), 1);
}

#[test]
fn a_renamed_compiler_is_named_until_the_settings_say_what_it_is_like() {
    let mut project = Project::new();
    project.link("sdk/hlsl-linux", &tool("dxc/bin/dxc"));
    project.write("a.hlsl", DxcSpirv.source(&value(1)));
    let mut line = DxcSpirv.line("a.hlsl", "out", &[]);
    line[0] = project.path("sdk/hlsl-linux").to_str().unwrap().into();
    let shims = |project: &Project| text(&project.run(&["shims", "links", &line[0]]).stderr);
    assert!(shims(&project).contains("warning: hlsl-linux is not a known compiler"));
    project.compare(&line);
    assert!(project.succeed(&["stats"]).contains("hlsl-linux is not a known compiler"));

    project.configure("[programs.hlsl-linux]\nlike = 'dxc'");
    assert_eq!(shims(&project), "");
    project.miss_then_hit(&line);
    assert!(project.command("links/hlsl-linux").args(&line[1..]).status().unwrap().success());
    project.assert_counts([2, 1, 1]);
    let job = "source = 'a.hlsl'\nstage = 'cs_6_0'\noutput = 'a'";
    project.write("m.toml", format!("[[shader]]\ncompiler = '{}'\n{job}", line[0]));
    project.succeed(&["batch", "m.toml"]);
    assert!(!project.read("out/a").is_empty());

    for (settings, message) in [
        ("[programs.a]\nlike = 'dcx'", "`like` names dcx, which is not a known compiler"),
        ("[programs.gen.py]", "a name with a dot needs quotes"),
        ("[programs.a]\nvariables = 'A'", "a list of names"),
    ] {
        project.configure(settings);
        assert!(project.fail(&["stats"]).contains(message), "{settings}");
    }
}

#[test]
fn a_batch_runs_a_tool_of_the_settings() {
    let mut project = Project::new();
    let tool = project.script("pack", "cat \"$1\" extra > \"$3\"");
    project.configure("[programs.pack]");
    project.write("a.txt", "a");
    project.write(
        "m.toml",
        format!("[[shader]]\ncompiler = '{tool}'\nsource = 'a.txt'\noutput = 'a'"),
    );
    for extra in ["1", "2", "1"] {
        project.write("extra", extra);
        project.delete("out");
        project.succeed(&["batch", "m.toml"]);
        assert_eq!(text(&project.read("out/a")), format!("a{extra}"));
    }
    project.assert_counts([1, 2, 0]);
}
