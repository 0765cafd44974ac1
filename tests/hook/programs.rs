//! Programs that call the two libraries, and running them with and without the hook.

use crate::support::{Effect, Project, repository, text, tool};

const SHADER: &str = "#version 310 es\n#extension GL_none : warn\nprecision highp float;\n\
    #include \"a.h\"\n#include \"b.h\"\n#include \"empty.h\"\n\
    layout(location = 0) out vec4 colour;\nvoid main() { colour = vec4(A + B + C); }\n";

/// `a.frag` has nested and empty headers, and one that is found at the second attempt.
pub fn with_shader(project: Project) -> Project {
    project.write("a.frag", SHADER);
    project.write("a.h", "#define A (1.0 / 3.0)\n#include \"c.h\"\n#include <d.h>");
    project.write("b.h", "#define B 2.0\n");
    project.write("system/c.h", "#ifndef C\n#define C 3.0\n#endif\n");
    project.write("system/d.h", "// d\n");
    project.write("empty.h", "");
    project
}

/// Builds `tests/tools/shaderc_program.c`.
pub fn shaderc_program(project: &Project, name: &str, flags: &[&str]) -> String {
    let include = format!("-I{}", tool("shaderc/include"));
    let source = repository().join("tests/tools/shaderc_program.c");
    project.build_program(name, &source, &[&[&include[..], "-pthread"], flags].concat())
}

/// That program, linked with `library`.
pub fn linked_with(project: &Project, name: &str, library: &str, flags: &[&str]) -> String {
    let folder = library.rsplit_once('/').unwrap().0;
    let search = format!("-Wl,-rpath,{folder},-rpath-link,{}", tool("shaderc/lib"));
    shaderc_program(project, name, &[&[library, &search], flags].concat())
}

pub fn linked(project: &Project) -> String {
    linked_with(project, "linked", &tool("shaderc/lib/libshaderc.so.1"), &[])
}

/// Runs the command line bare and then `times` hooked. Each must do the same. Returns what it printed.
#[track_caller]
pub fn like_unhooked(project: &Project, line: &[&str], times: usize) -> String {
    let bare: Effect = project.effect_of(project.command(line[0]).args(&line[1..]));
    assert_eq!(bare.status, Some(0), "{line:?}: {bare:?}");
    for round in 0..times {
        let hooked = project.effect_of(project.client(&["hook"]).args(line));
        assert_eq!(hooked, bare, "round {round} of {line:?}");
    }
    text(&bare.stdout)
}
