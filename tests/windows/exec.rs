//! Any tool under the injected recorder, and the processes that the launcher starts.

use crate::project::Served::{Hit, Miss};
use crate::project::{Project, TEST_TOOL, program, wait_until};
use std::fs::File;
use std::os::windows::process::CommandExt;
use std::process::Stdio;

const CREATE_NO_WINDOW: u32 = 0x0800_0000;
const ENDED_BY_CTRL_C: i32 = 0xC000_013A_u32 as i32;

fn exec(words: &str) -> Vec<String> {
    let tool = program(TEST_TOOL).display().to_string();
    ["exec", &tool].into_iter().chain(words.split(' ')).map(String::from).collect()
}

fn printed(project: &Project, words: &str) -> String {
    let output = project.client(&exec(words)).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_lookups_and_outputs_of_a_child_are_recorded() {
    let mut project = Project::new();
    let expect = |project: &mut Project, served, content: &str| {
        project.remove("out");
        let _ = std::fs::remove_dir(project.here.join("made"));
        printed(project, "child copy-first out first second");
        project.expect_served(served);
        assert_eq!(project.read("out").unwrap(), content.as_bytes());
        assert!(project.here.join("made").is_dir() && project.read("draft").is_none());
    };
    project.write("second", "1");
    expect(&mut project, Miss, "1");
    expect(&mut project, Hit, "1");
    project.write("second", "2");
    expect(&mut project, Miss, "2");
    project.write("first", "3");
    expect(&mut project, Miss, "3");

    project.write(r"folder\a", "");
    for (count, served) in [("1", Miss), ("1", Hit)] {
        assert_eq!(printed(&project, "count folder"), count);
        project.expect_served(served);
    }
    project.write(r"folder\b", "");
    assert_eq!(printed(&project, "count folder"), "2");
}

#[test]
fn what_a_hit_could_not_repeat_is_not_stored() {
    let project = Project::new();
    let is_refused = |reason| project.text(&["explain"]).contains(reason);
    for expected in [".", "..", "..."] {
        printed(&project, "append log");
        assert_eq!(project.read("log").unwrap(), expected.as_bytes());
        assert!(is_refused("not stored"));
    }
    assert!(project.client(&exec("input")).stdin(Stdio::piped()).status().unwrap().success());
    assert!(is_refused("a pipe"));
    project.text(&["exec", "cmd", "/d", "/c", "echo %TIME%"]);
    assert!(is_refused("date or time"));

    project.write("input", "old");
    let client = project.client(&exec("read-and-wait input")).stdout(Stdio::piped()).spawn();
    wait_until(|| project.read("waits").is_some());
    project.write("input", "new");
    project.write("input", "old");
    project.remove("waits");
    assert_eq!(client.unwrap().wait_with_output().unwrap().stdout, b"old");
    assert!(is_refused("changed during"));
}

#[test]
fn a_command_line_and_a_status_pass_through_whole() {
    let project = Project::new();
    let words = ["a b", r"C:\folder name\", r#"say \"x""#, "", "%PATH%", "ü"];
    for start in [&exec("echo")[..], &exec("echo")[1..]] {
        let output = project.client(start).args(words).output().unwrap();
        assert_eq!(output.stdout, format!("{:?}", [&["echo"], &words[..]].concat()).as_bytes());
        let status =
            project.client(&start[..start.len() - 1]).args(["exit", "-2147467264"]).status();
        assert_eq!(status.unwrap().code(), Some(-2147467264));
    }
    // cmd keeps the quotes, so these two are different commands.
    for word in ["same", "\"same\""] {
        let output = project.client(&["exec", "cmd", "/d", "/c", "echo"]).raw_arg(word).output();
        assert_eq!(output.unwrap().stdout.trim_ascii(), word.as_bytes());
    }
}

#[test]
fn a_killed_client_takes_its_whole_tree_with_it() {
    let project = Project::new();
    for line in [&exec("child hold held")[..], &exec("child hold held")[1..]] {
        project.remove("waits");
        let mut client = project.client(line).spawn().unwrap();
        wait_until(|| project.read("waits").is_some());
        assert!(File::open(project.here.join("held")).is_err());
        client.kill().and_then(|()| client.wait()).unwrap();
        wait_until(|| File::open(project.here.join("held")).is_ok());
    }
}

#[test]
fn ctrl_c_ends_the_tool_and_the_client_but_not_the_daemon() {
    let project = Project::new();
    let mut console = project.command(program(TEST_TOOL));
    console.arg("interrupt").arg(program("shadercache.exe")).args(exec("hold held"));
    let status = console.creation_flags(CREATE_NO_WINDOW).status().unwrap();
    assert_eq!(status.code(), Some(ENDED_BY_CTRL_C));
    wait_until(|| File::open(project.here.join("held")).is_ok());
    assert!(project.root.join(r"cache\local\socket").exists());
}
