//! Paths as Windows users write them, shims, and outputs that are held open.

use crate::project::Served::{Hit, Miss};
use crate::project::{FXC, GLSLANG, Project, SLANGC, Subject, TEST_TOOL, program};
use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;
use std::time::Duration;

fn check_out(project: &mut Project, subject: &Subject, folder: &str) -> String {
    project.enter(folder);
    project.write(subject.source, subject.text);
    project.define("value.h", 1);
    project.here.join(subject.source).display().to_string()
}

/// glslang prints the path of its source.
#[test]
fn checkouts_share_hits_and_each_sees_its_own_spelling() {
    let mut project = Project::new();
    let source = check_out(&mut project, &GLSLANG, "one");
    project.expect(Miss, &GLSLANG.line(&source, &[]));
    project.expect(Miss, &GLSLANG.line(&source.replace('\\', "/"), &[]));
    let source = check_out(&mut project, &GLSLANG, "Number Two");
    project.expect(Hit, &GLSLANG.line(&source, &[]));
    project.expect(Hit, &GLSLANG.line(&source.replace('\\', "/"), &[]));
    for spelling in [
        source.to_lowercase(),
        source.to_uppercase().replace("A.FRAG", "a.frag"),
        source[2..].into(),
    ] {
        let line = GLSLANG.line(&spelling, &[]);
        project.compare(project.client(&line), &line);
    }
}

#[test]
fn names_need_not_be_ascii_or_short() {
    let mut project = Project::new();
    let source = check_out(&mut project, &SLANGC, "Größe 着色器");
    let line = SLANGC.line(&source, &[]);
    project.expect(Miss, &line);
    project.expect(Hit, &line);

    let long = format!(r"\\?\{}\{}\{1}", project.here.display(), "long-".repeat(30));
    project.define(&format!(r"{long}\value.h"), 2);
    let (tool, output) = (program(TEST_TOOL), format!(r"{long}\out"));
    let input = format!(r"{long}\value.h");
    for served in [Miss, Miss, Hit] {
        project.remove(&output);
        project.text(&["exec", tool.to_str().unwrap(), "copy-first", &output, &input]);
        project.expect_served(served);
        assert_eq!(project.read(&output), project.read(&input));
    }
}

#[test]
fn a_shim_stands_in_for_its_compiler() {
    let mut project = Project::new();
    check_out(&mut project, &FXC, "checkout");
    let line = FXC.line("a.hlsl", &[]);
    project.text(&["shims", r"..\tied", &FXC.program()]);
    project.text(&["shims", r"..\all"]);
    project.text(&["shims", r"..\all"]);
    let folder = FXC.program().replace(r"\fxc.exe", "");
    project.variables.push(("PATH", format!(r"{}\all;{folder}", project.root.display())));
    for (shim, served) in [(r"tied\fxc.exe", Miss), (r"all\FXC.EXE", Hit)] {
        let mut command = project.command(project.root.join(shim));
        command.args(&line[1..]);
        project.compare(command, &line);
        project.expect_served(served);
    }
}

#[test]
fn a_held_output_is_retried_and_then_fails_as_the_compiler_would() {
    let mut project = Project::new();
    check_out(&mut project, &FXC, "checkout");
    let line = FXC.line("a.hlsl", &[]);
    project.expect(Miss, &line);
    let built = project.read("out.spv");
    project.write("out.spv", "old");
    let hold = || File::options().read(true).share_mode(1).open(project.here.join("out.spv"));

    let held = hold().unwrap();
    let bare = project.command(&line[0]).args(&line[1..]).output().unwrap();
    assert!(!bare.status.success());
    assert_eq!(project.client(&line).output().unwrap(), bare);
    assert_eq!(project.read("out.spv").unwrap(), b"old");

    let mut client = project.client(&line).spawn().unwrap();
    std::thread::sleep(Duration::from_secs(1));
    drop(held);
    assert!(client.wait().unwrap().success());
    assert_eq!(project.read("out.spv"), built);
}
