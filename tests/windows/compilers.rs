//! The launcher's hazards and a short differential run, for each compiler and each recorder.

use crate::project::Served::{Hit, Miss};
use crate::project::{DXC, FXC, GLSLANG, Project, SLANGC, Subject, TEST_TOOL, program};
use std::fs;

fn hazards(subject: &Subject, recorder: &str) {
    let mut project = Project::new();
    project.variables.push(("SHADERCACHE_RECORDER", recorder.into()));
    let source = format!(r"src\{}", subject.source);
    let line = subject.line(&source, &["first", "second"]);
    let check_out = |project: &Project| {
        project.write(&source, subject.text);
        project.write(r"first\other.h", "");
        project.define(r"second\value.h", 1);
    };
    check_out(&project);
    project.expect(Miss, &line);
    project.expect(Hit, &line);

    // An edit that keeps the size and the time of the last write.
    let header = project.here.join(r"second\value.h");
    let written = header.metadata().unwrap().modified().unwrap();
    project.define(r"second\value.h", 2);
    fs::File::options().write(true).open(&header).unwrap().set_modified(written).unwrap();
    project.expect(Miss, &line);

    // A header that shadows it, in another letter case.
    project.define(r"first\VALUE.H", 3);
    project.expect(Miss, &line);
    project.expect(Hit, &line);

    project.enter("another one");
    check_out(&project);
    project.expect(Hit, &line);

    // Each step changes one of the places, and may leave a header that does not compile, or none.
    let mut state = 7u32;
    for _ in 0..5 {
        state = state.wrapping_mul(1_103_515_245).wrapping_add(12345);
        let header = format!(r"{}\value.h", ["src", "first", "second"][(state >> 16) as usize % 3]);
        match (state >> 24) % 5 {
            0 => project.write(&header, "#error broken\n"),
            1 | 2 => project.remove(&header),
            value => project.define(&header, value - 2),
        }
        project.compare(project.client(&line), &line);
    }
}

#[test]
fn glslang_injected() {
    hazards(&GLSLANG, "auto");
}

#[test]
fn glslang_portable() {
    hazards(&GLSLANG, "portable");
}

#[test]
fn slangc_injected() {
    hazards(&SLANGC, "auto");
}

#[test]
fn slangc_portable() {
    hazards(&SLANGC, "portable");
}

#[test]
fn dxc_injected() {
    hazards(&DXC, "auto");
}

#[test]
fn dxc_portable() {
    hazards(&DXC, "portable");
}

#[test]
fn fxc_injected() {
    hazards(&FXC, "auto");
}

#[test]
fn fxc_takes_a_file_of_options() {
    let mut project = Project::new();
    project.write("a.hlsl", FXC.text);
    project.define("one/value.h", 1);
    project.define("two/value.h", 2);
    let mut line = FXC.line("a.hlsl", &[]);
    line.insert(1, "@options".into());
    for (folder, served) in [("one", Miss), ("two", Miss), ("one", Hit)] {
        project.write("options", &format!("/Zpr\r\n/I .\\{folder}\r\n"));
        project.expect(served, &line);
    }
}

#[test]
fn fxc_without_the_dll_runs_and_stores_nothing() {
    let mut project = Project::new();
    project.write("a.hlsl", FXC.text);
    project.define("value.h", 1);
    let line = FXC.line("a.hlsl", &[]);
    let alone = project.root.join("shadercache.exe");
    fs::copy(program("shadercache.exe"), &alone).unwrap();
    project.served();
    let mut command = project.command(&alone);
    command.args(&line);
    project.compare(command, &line);
    assert!(project.text(&["explain"]).contains("fxc's includes"));
    // The library's own handler of includes makes every path absolute.
    project.expect(Miss, &line);
    project.enter("other");
    project.write("a.hlsl", FXC.text);
    project.define("value.h", 1);
    project.expect(Hit, &line);
    project.define("value.h", 2);
    project.expect(Miss, &line);
}

#[test]
fn a_batch_shares_its_entries_with_the_launcher() {
    let mut project = Project::new();
    project.write("a.hlsl", FXC.text);
    project.define(r"inc\value.h", 1);
    let job = "include = ['inc']\nstage = 'ps_5_0'\n[[shader]]\nsource = 'a.hlsl'\n";
    project.write("m.toml", &format!("[defaults]\ncompiler = '{}'\n{job}", FXC.program()));
    project.text(&["batch", "m.toml", "-o", "out", "--depfile", "all.d"]);
    project.expect_served(Miss);
    let depfile = String::from_utf8(project.read("all.d").unwrap()).unwrap();
    assert!(depfile.contains("value.h") && !depfile.contains("/C"), "{depfile}");
    let line = [&FXC.program(), "-T", "ps_5_0", "-Iinc", "a.hlsl", "-Fo", "out.dxbc"];
    project.text(&line);
    project.expect_served(Hit);
    assert_eq!(project.read(r"out\a.hlsl.dxbc").unwrap(), project.read("out.dxbc").unwrap());
}

#[test]
fn occs_command_line_builds_for_vulkan() {
    let mut project = Project::new();
    project.write(r"..\tools\glslang", &GLSLANG.program());
    for name in ["glslc.exe", "spirv-val.exe"] {
        fs::copy(program(TEST_TOOL), project.root.join("tools").join(name)).unwrap();
    }
    project.variables.push(("PATH", project.root.join("tools").display().to_string()));
    project.write(r"src\a.frag", GLSLANG.text);
    project.define(r"src\value.h", 1);
    let occ = ["--src", r"src\a.frag", "--target", "spirv", "--out", "cached.spv"];
    let output = project.client(&occ).output().unwrap();
    // The stand-in is a wrapper, so its result is not stored.
    assert!(String::from_utf8_lossy(&output.stderr).contains("not cached"), "{output:?}");
    project.command(GLSLANG.program()).args(["-V", r"src\a.frag"]).output().unwrap();
    assert_eq!(project.read("cached.spv"), Some(project.read("frag.spv").unwrap()));
}
