//! The DLL that stands in for `dxcompiler.dll`, under a program that knows nothing of it.

use crate::project::Served::{Hit, Miss};
use crate::project::{DXC, Project, program};
use std::fs;
use std::path::Path;

#[test]
fn a_program_gets_the_results_of_the_real_library() {
    let mut project = Project::new();
    let real = DXC.program();
    let hooked = project.root.join("dxc.exe");
    fs::copy(&real, &hooked).unwrap();
    fs::copy(program("shadercache_hook.dll"), hooked.with_file_name("dxcompiler.dll")).unwrap();
    project.variables.push(("PATH", program("").display().to_string()));
    project.write("a.hlsl", &format!("#warning look\n{}", DXC.text));
    project.define(r"inc\value.h", 1);
    let line = DXC.line("a.hlsl", &["inc"]);
    let command = |project: &Project| {
        let mut command = project.command(&hooked);
        command.args(&line[1..]);
        command
    };
    let alone = command(&project).output().unwrap();
    assert!(String::from_utf8_lossy(&alone.stderr).contains("cannot load dxcompiler-real.dll"));

    let library = Path::new(&real).with_file_name("dxcompiler.dll");
    fs::copy(library, hooked.with_file_name("dxcompiler-real.dll")).unwrap();
    let steps = [(r"inc\value.h", 1, Miss), (r"inc\value.h", 1, Hit), (r"inc\value.h", 2, Miss)];
    for (header, value, served) in
        steps.into_iter().chain([("value.h", 3, Miss), ("value.h", 3, Hit)])
    {
        project.define(header, value);
        assert!(project.compare(command(&project), &line).is_some());
        project.expect_served(served);
    }
}
