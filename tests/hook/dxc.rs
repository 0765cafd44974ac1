//! libdxcompiler's interfaces.

use super::programs::like_unhooked;
use crate::support::{Project, repository, tool};

const SHADER: &str = "#include \"a.h\"\n#warning mind\n#ifndef SCALE\n#define SCALE 1\n#endif\n\
    [RootSignature(\"CBV(b0)\")] float4 main(float4 c : C) : SV_Target { return c * A * SCALE; }\n";

fn with_program() -> (Project, String) {
    let project = Project::new();
    project.write("a.hlsl", SHADER);
    project.write("lib/a.h", "#include \"b.h\"\n");
    project.write("lib/b.h", "#define A 2\n");
    let (headers, folder) = (tool("dxc/compushady/backends"), tool("dxc/lib"));
    let flags = [
        &format!("-I{headers}")[..],
        &format!("-L{folder}"),
        &format!("-Wl,-rpath,{folder}"),
        "-ldxcompiler",
    ];
    let program =
        project.build_program("dxc", &repository().join("tests/tools/dxc_program.cpp"), &flags);
    (project, program)
}

fn run(project: &Project, program: &str, line: &str, times: usize) -> String {
    like_unhooked(project, &Vec::from_iter([program].into_iter().chain(line.split(' '))), times)
}

#[test]
fn a_hit_has_every_output_with_its_name_and_encoding_and_a_miss_names_its_cause() {
    let (project, program) = with_program();
    let lines = [
        "3 a.hlsl -Ilib -T ps_6_0",
        "3 a.hlsl -Ilib -T ps_6_0 -no-warnings -spirv",
        "3 a.hlsl -Ilib -T ps_6_0 -Zi -Fd a.pdb -Fo a.o -Fre a.re -Frs a.rs -Fsh a.sh -Fe a.txt",
        "3 a.hlsl -Ilib -T ps_6_0 -encoding utf8 -Vi",
        "3 a.hlsl -Ilib -T lib_6_3 -Qstrip_reflect",
        "older a.hlsl -Ilib 2",
        "older a.hlsl -Ilib 3",
    ];
    for line in lines {
        let printed = run(&project, &program, line, 2);
        assert!(
            printed.contains("one object 1\nload ./a.h\n") && printed.contains("status 0\n"),
            "{printed}"
        );
    }
    project.assert_counts([7, 7, 0]);
    for (file, content, cause) in
        [("lib/b.h", "#define A 3\n", "b.h changed"), ("a.h", "#define A 4\n", "a.h is new")]
    {
        project.write(file, content);
        run(&project, &program, lines[0], 2);
        assert!(project.succeed(&["explain", "a.hlsl"]).contains(cause));
    }
    project.assert_counts([9, 9, 0]);

    project.write("a.h", "#define A undeclared\n");
    assert!(run(&project, &program, lines[0], 2).contains("undeclared"));
    project.write("a.h", "#define A 5\n#define UNUSED __TIME__\n");
    run(&project, &program, lines[0], 2);
    project.assert_counts([9, 13, 0]);
}

#[test]
fn what_we_do_not_know_goes_to_the_library_and_is_counted() {
    let (project, program) = with_program();
    let cases = [
        ("3 a.hlsl -Ilib -T ps_6_0 -fnot-known", "unknown flag -fnot-known"),
        ("3 a.hlsl -Ilib -T ps_6_0 -spirv -Zi", "SPIR-V with debug information"),
        ("3 a.hlsl -Ilib -T ps_6_0 -setprivate a.hlsl", "names an input file"),
        ("extended a.hlsl -Ilib -T ps_6_0", "an interface that the hook does not know"),
        ("preprocess a.hlsl 2", "IDxcCompiler::Preprocess"),
    ];
    for (line, reason) in cases {
        run(&project, &program, line, 1);
        assert!(project.succeed(&["stats"]).contains(reason), "{reason}");
    }
    project.assert_counts([0, 0, 5]);
}
