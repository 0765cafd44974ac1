//! Command lines with many search folders, headers or defines.

use crate::support::{FRAGMENT, Project};

const FOLDERS: usize = 30;
const HEADERS: usize = 90;

/// Writes a shader whose headers are spread over the folders, and returns its command line.
fn write_shader(project: &Project) -> Vec<String> {
    let mut source = "#version 450\n#extension GL_GOOGLE_include_directive : enable\n".to_owned();
    for header in 0..HEADERS {
        let text = format!("const float h{header} = 1.0;\n");
        project.write(format!("inc{}/h{header}.h", header % FOLDERS), text);
        source += &format!("#include \"h{header}.h\"\n");
    }
    project.write("inc0/unused.h", "");
    source += "#if 0\n#include \"unused.h\"\n#endif\n";
    source += "layout(location = 0) out float o;\nvoid main() { o = h89; }\n";
    project.write("src/a.frag", source);
    let folders = (0..FOLDERS).map(|folder| format!("-Iinc{folder}"));
    ["glslc", "-MD", "src/a.frag"].map(String::from).into_iter().chain(folders).collect()
}

#[test]
fn a_header_that_was_sent_ahead_counts_if_and_only_if_the_compiler_looked_for_it() {
    let project = Project::new();
    let line = write_shader(&project);
    let line: Vec<_> = line.iter().map(String::as_str).collect();
    project.assert_like_bare(&line, 2);
    project.assert_counts([1, 1, 0]);
    project.write("inc0/unused.h", "// never opened");
    project.write("inc29/h3.h", "// hidden by the one in inc3");
    project.assert_like_bare(&line, 1);
    project.assert_counts([2, 1, 0]);
    project.write("inc17/h89.h", "const float h89 = 2.0;\n");
    project.assert_like_bare(&line, 1);
    project.write("inc17/h89.h", "const float h89 = 3.0;\n");
    project.assert_like_bare(&line, 1);
    project.assert_counts([2, 3, 0]);
    assert_eq!(project.counter("resident_compiles"), 3);
}

#[test]
fn explain_finds_the_one_define_that_changed_among_thousands() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    let defines: Vec<_> = (0..5000).map(|number| format!("-DD{number}=1")).collect();
    let mut line = vec!["glslc", "a.frag"];
    line.extend(defines.iter().map(String::as_str));
    project.assert_like_bare(&line, 2);
    line[2502] = "-DD2500=2";
    project.assert_like_bare(&line, 1);
    let why = project.succeed(&["explain", "a.frag"]);
    assert!(why.contains("-DD2500=2 was added") && why.contains("-DD2500=1 was removed"), "{why}");
}
