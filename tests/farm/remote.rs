//! The farm compiles the misses.

use super::rig::{COMPILE, GLSLC, Replica, shader};
use crate::support::{Project, text, tool};

fn not_remote(project: &Project) -> String {
    project.stats()["farm"]["not_remote_reasons"].to_string()
}

#[test]
fn the_farm_compiles_a_miss_as_the_own_compiler_would_and_is_sent_only_what_it_lacks() {
    let farm = Replica::start(&GLSLC);
    let project = farm.workstation("compile-secret").compiling_remotely();
    project.write("src/b.frag", shader("top.h"));
    project.write("include/top.h", "#define NEXT \"../lib/common.h\"\n#include \"middle.h\"\n");
    project.write("include/middle.h", "#extension GL_none : warn\n#include \"../lib/common.h\"\n");
    let source = project.path("src/b.frag");
    let line = ["glslc", source.to_str().unwrap(), "-Iinclude", "-MD", "-g", "-o", "b.spv"];
    project.assert_like_bare(&line, 2);
    project.assert_work([1, 1, 0]);
    let before = farm.metric("source_bytes_total");

    let edited = "#define LEVEL 2.0\n";
    project.write("lib/common.h", edited);
    project.assert_like_bare(&line, 1);
    assert!(project.succeed(&["explain"]).contains("common.h changed"));
    assert_eq!(farm.metric("source_bytes_total") - before, edited.len() as f64);
    assert_eq!((farm.metric("compiles_total"), farm.metric("unforeseen_total")), (2.0, 0.0));

    // A file that the compiler never opens counts against no limit.
    project.write("lib/common.h", "#if 0\n#include \"huge.h\"\n#endif\n#define LEVEL 3.0\n");
    std::fs::File::create(project.path("lib/huge.h")).unwrap().set_len(1 << 30).unwrap();
    project.succeed(&line);
    std::fs::remove_file(project.path("lib/huge.h")).unwrap();
    project.assert_work([1, 3, 0]);

    // A failure is the local compiler's to report.
    project.write("lib/common.h", "#error broken\n");
    assert_eq!(project.assert_like_bare(&line, 1).status, Some(1));

    // What the farm compiled, everybody has.
    let reader = farm.workstation("read-secret");
    project.write("lib/common.h", "#define LEVEL 1.0\n");
    assert_eq!(project.variant(1), reader.variant(1));
    reader.assert_work([1, 0, 0]);
}

#[test]
fn compilers_that_run_confined_give_their_own_bytes_on_the_farm() {
    let (dxc, glslang) = (tool("dxc/bin/dxc"), "/usr/bin/glslangValidator");
    let programs = [dxc.as_str(), glslang, "/usr/bin/clang-22"];
    let farm = Replica::start(&programs.map(|program| ["--toolchain", program]).concat());
    let project = farm.workstation("compile-secret").compiling_remotely();
    project.write(
        "a.hlsl",
        "#include \"lib/common.h\"\nfloat4 main() : SV_Target { return LEVEL; }\n",
    );
    project.write("k.cl", "#define Q(x) #x\n#include Q(lib/common.h)\nkernel void k(global float *a) { *a = LEVEL; }\n");
    project.write(
        "b.frag",
        shader("lib/common.h")
            .replace("precision", "#extension GL_GOOGLE_include_directive : require\nprecision"),
    );
    for line in [
        format!("{dxc} -T ps_6_0 -spirv a.hlsl -Fo a.spv"),
        format!("{glslang} -V b.frag -o b.spv"),
        "clang-22 --target=spir64 -c -emit-llvm -g -MD k.cl -o k.bc".into(),
    ] {
        let line: Vec<_> = line.split(' ').collect();
        assert_eq!(project.assert_like_bare(&line, 2).status, Some(0));
    }
    project.assert_work([3, 3, 0]);
}

#[test]
fn what_the_farm_cannot_compile_is_compiled_here_with_the_reason() {
    let (listed, bare) = (Replica::start(&GLSLC), Replica::start(&[]));
    let other_build = tool("shaderc/bin/glslc");
    for (farm, token, program, reason) in [
        (&listed, "compile-secret", other_build.as_str(), "does not have this build of glslc"),
        (&listed, "read-secret", "glslc", "the token's role is read"),
        (&bare, "compile-secret", "glslc", "without --toolchain"),
    ] {
        let project = farm.workstation(token).compiling_remotely();
        project.succeed(&[&[program], &COMPILE[1..]].concat());
        project.assert_work([0, 1, 1]);
        assert!(not_remote(&project).contains(reason), "{}", not_remote(&project));
    }
    assert_eq!(listed.metric("source_bytes_total"), 0.0);
}

#[test]
fn a_machine_with_no_compiler_builds_with_the_command_line_of_occ() {
    let programs = ["glslc", "spirv-val", "clang-15", "llvm-spirv-15"]
        .map(|it| format!("--toolchain=/usr/bin/{it}"));
    let farm = Replica::start(&programs.each_ref().map(String::as_str));
    let equipped = farm.workstation("read-secret").with_env("SHADERCACHE_SERVER", "");
    let empty = farm.workstation("compile-secret").compiling_remotely().with_env("PATH", "/none");
    let opencl = "--src k.cl --target spirv --sub-target opencl --out out.spv";
    for line in ["--src a.frag --target spirv --out out.spv", opencl] {
        let line: Vec<_> = line.split(' ').collect();
        for project in [&equipped, &empty, &empty] {
            project.write(
                "k.cl",
                "#include \"lib/common.h\"\nkernel void k(global float *a) { *a = LEVEL; }\n",
            );
            project.succeed(&line);
        }
        assert_eq!(empty.read("out.spv"), equipped.read("out.spv"));
    }
    empty.assert_work([2, 2, 0]);

    empty.write("lib/common.h", "#error broken\n");
    assert!(empty.fail(&["--src", "a.frag", "--target", "spirv"]).contains("broken"));
    // It is installed where the farm runs, but not listed.
    let unlisted = text(&empty.run(&["--src", "k.cl", "--target", "ptx"]).stderr);
    assert!(unlisted.contains("The farm cannot build it: clang-22"), "{unlisted}");
}
