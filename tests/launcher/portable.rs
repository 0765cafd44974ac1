//! The portable recorder: what it stores, what it refuses, and where it is chosen by itself.

use super::subjects::{QUICK, Subject::*, value, words};
use crate::support::{CLIENT, Project, repository, text, tool};
use std::collections::BTreeSet;
use std::process::Stdio;

/// Every miss of this project runs under the portable recorder, and none on a worker.
pub fn project() -> Project {
    Project::new().with_env("SHADERCACHE_RECORDER", "portable").with_env("SHADERCACHE_COLD", "1")
}

/// A program that runs its arguments where seccomp(2) fails as these macros say.
fn refuser(project: &Project, macros: &[&str]) -> String {
    project.build_program("refuser", &repository().join("tests/tools/without_seccomp.c"), macros)
}

/// The project's own files that the entries for `source` read or missed.
fn queried(project: &Project, source: &str) -> BTreeSet<String> {
    let shown = project.succeed(&["show", source]);
    let paths = shown.split_whitespace().filter(|word| word.contains(".h") || word.contains(".sl"));
    let own = paths.filter(|path| !path.starts_with('/'));
    own.map(|path| path.replace("//", "/").trim_start_matches("./").into()).collect()
}

#[test]
fn it_makes_every_query_about_headers_that_the_tracer_sees() {
    for subject in [Glslc, NewGlslc, Glslang, NewGlslang, Dxil, Slangc, Clang, Nvcc] {
        let source = subject.file("main");
        let [traced, portable] =
            [Project::new().with_env("SHADERCACHE_COLD", "1"), project()].map(|p| {
                let import = if subject == Slangc { "import my_lib.part;" } else { "" };
                let directives = format!("#include \"sub/a.h\"\n#include \"../one/c.h\"\n{import}");
                p.write(format!("src/{source}"), subject.source(&directives));
                p.write("two/sub/a.h", "#include \"b.h\"\n#if 0\n#include \"unused.h\"\n#endif\n");
                p.write("two/b.h", "#include \"value.h\"\n");
                p.write("two/value.h", value(1));
                p.write("two/my-lib/part.slang", "int part() { return 1; }\n");
                p.write("one/c.h", "\n");
                p.miss_then_hit(&subject.line(
                    &format!("src/{source}"),
                    "out",
                    &["-Ione", "-Itwo/"],
                ));
                queried(&p, &source)
            });
        assert!(traced.len() >= 5, "{subject:?}: {traced:?}");
        assert!(traced.is_subset(&portable), "{subject:?}: {traced:?} {portable:?}");
    }
}

#[test]
fn a_header_beside_an_outer_includer_shadows_where_the_compiler_says_so() {
    for subject in QUICK {
        let project = project();
        project.write(subject.file("src/a"), subject.source("#include \"outer.h\""));
        project.write("inc/outer.h", "#include \"sub/inner.h\"\n");
        project.write("inc/sub/inner.h", "#include \"value.h\"\n");
        project.write("last/value.h", value(1));
        let line = subject.line(&subject.file("src/a"), "out", &["-Ilast", "-Iinc"]);
        project.miss_then_hit(&line);
        for (number, path) in (2..).zip(["src/value.h", "inc/value.h", "inc/sub/value.h"]) {
            project.write(path, value(number));
            project.compare(&line);
        }
    }
}

#[test]
fn an_edit_of_a_header_that_was_not_read_is_a_hit_and_a_guarded_cycle_ends() {
    for subject in [Glslc, Glslang, Clang] {
        let project = project();
        let directives = "#include \"inc/a.h\"\n#ifdef OTHER\n#include \"other.h\"\n#endif";
        project.write(subject.file("a"), subject.source(directives));
        project
            .write("inc/a.h", "#ifndef VALUE\n#define VALUE 1\n#include \"../inc/a.h\"\n#endif\n");
        project.write("other.h", "#include COMPUTED\n");
        let line = subject.line(&subject.file("a"), "out", &[]);
        let effect = project.miss_then_hit(&line);
        project.write("other.h", value(2));
        project.assert_hit(&line, &effect);
    }
}

#[test]
fn a_command_without_a_depfile_leaves_none_and_hits_in_another_checkout() {
    let mut project = project();
    let tops = ["one", "deep/two"].map(|name| project.path(name));
    let lines = [
        (Glslc, "-o out.spv"),
        (Glslang, "-V -o out.spv"),
        (Dxil, "-T cs_6_0 -Fo out.dxil"),
        (Slangc, "-O0 -target spirv -o out.spv"),
    ];
    for (subject, flags) in lines {
        for (index, top) in tops.iter().enumerate() {
            project.root.clone_from(top);
            let source = project.write(subject.file("src/a"), subject.source("#include \"a.h\""));
            project.write("inc/a.h", value(1));
            let program = subject.program();
            let line = format!("{program} {flags} -I{}/inc {}", top.display(), source.display());
            let (effect, is_hit) = project.compare(&line.split(' ').collect::<Vec<_>>());
            assert_eq!((effect.files.len(), is_hit), (1, index == 1), "{line}");
        }
    }
}

#[test]
fn where_it_cannot_be_sure_nothing_is_stored_and_explain_says_why() {
    let project = project();
    let refuses = |line: &[String], reason: &str| {
        for _ in 0..2 {
            let (effect, is_hit) = project.compare(line);
            assert_eq!((effect.status, is_hit), (Some(0), false), "{line:?}: {effect:?}");
        }
        let answer = project.succeed(&["explain"]);
        assert!(answer.contains(reason), "{line:?}: {answer}");
    };
    project.write("a.h", value(1));
    project.write("m.slang", "int m() { return 1; }\n");
    let pasted = "#define JOIN(a, b) a##b\n#define VALUE sizeof(JOIN(__TI, ME__))";
    for (subject, directives, reason) in [
        (Clang, "#define NAME \"a.h\"\n#include NAME", "a computed include"),
        (Dxil, "#if __has_include(\"a.h\")\n#include \"a.h\"\n#endif", "__has_include"),
        (Slangc, "#include \"a.h\"\n#define WHICH m\nimport WHICH;", "a computed import"),
        (Clang, pasted, "the date or time"),
        (ClangHip, "#include \"a.h\"", "clang's search for a toolkit"),
    ] {
        project.write(subject.file("a"), subject.source(directives));
        refuses(&subject.line(&subject.file("a"), "out", &[]), reason);
    }
    project.write("a.comp", Glslc.source(&value(1)));
    let mut line = Glslc.line("a.comp", "out", &[]);
    line[0] = project.script("glslc", "exec /usr/bin/glslc \"$@\"");
    refuses(&line, "a wrapper script");
    let wrapper =
        "#include <unistd.h>\nint main(int n, char **w) { execv(\"/usr/bin/glslc\", w); }";
    line[0] = project.build_program("glslc", &project.write(project.outside("w.c"), wrapper), &[]);
    refuses(&line, "a wrapper program");
    assert_eq!(project.counter("entries"), 0);
}

#[test]
fn a_library_that_changes_or_appears_is_a_miss() {
    let project = project();
    project.write("a.hlsl", Dxil.source(&value(1)));
    let outside = |name: &str| project.outside(name).to_str().unwrap().to_owned();
    let mut line = Dxil.line("a.hlsl", "out", &[]);
    line[0] = project.install(&line[0], &outside("bin/dxc"));
    project.link(&outside("lib/libdxcompiler.so"), &tool("dxc/lib/libdxcompiler.so"));
    project.miss_then_hit(&line);
    for number in 0..2 {
        let source = project.write(outside("dxil.c"), format!("int number = {number};"));
        let library = project.build_program("libdxil.so", &source, &["-shared", "-fPIC"]);
        project.install(&library, &outside("lib/libdxil.so"));
        project.miss_then_hit(&line);
    }
}

#[test]
fn both_recorders_share_entries_unless_the_toolchain_has_late_libraries() {
    let mut project = project();
    for (subject, is_shared) in [(Glslc, true), (NewGlslc, true), (NewGlslang, true), (Dxil, false)]
    {
        project.write(subject.file("a"), subject.source("#include \"a.h\""));
        let line = subject.line(&subject.file("a"), "out", &[]);
        for (number, recorders) in
            [["portable", "auto"], ["auto", "portable"]].into_iter().enumerate()
        {
            project.write("a.h", value(number));
            let hits = recorders.map(|recorder| {
                project.env.insert("SHADERCACHE_RECORDER".into(), recorder.into());
                project.compare(&line).1
            });
            assert_eq!(hits, [false, is_shared], "{subject:?}");
        }
    }
}

/// No release that old can be had, so the program is a stand-in that refuses the flag.
#[test]
fn a_compiler_that_knows_no_depfile_still_compiles() {
    let project = project();
    let old = "#include <string.h>\n#include <unistd.h>\nconst char *usage = \"Usage: glslang\";\n\
        int main(int n, char **w) {\n if (!strcmp(w[1], \"--depfile\")) return 1;\n\
        execv(\"/usr/bin/glslangValidator\", w);\n}";
    let old = project.build_program("glslang", &project.write(project.outside("old.c"), old), &[]);
    project.write("a.comp", Glslang.source(&value(1)));
    assert_eq!(project.assert_like_bare(&[&old, "-V", "a.comp"], 2).status, Some(0));
    assert!(project.succeed(&["explain"]).contains("lists no dependencies"));
}

#[test]
fn the_spirv_tools_are_cached() {
    let project = project();
    project.write("a.comp", Glslc.source(&value(1)));
    project.succeed(&["glslc", "a.comp", "-o", "a.spv"]);
    project.succeed(&["spirv-dis", "a.spv", "-o", "a.spvasm"]);
    for line in [
        "spirv-opt -O a.spv -o b.spv",
        "spirv-val a.spv",
        "spirv-dis a.spv",
        "spirv-as a.spvasm",
        "spirv-link a.spv",
        "spirv-cross a.spv --output a.glsl",
    ] {
        project.miss_then_hit(&line.split(' ').collect::<Vec<_>>());
    }
}

#[test]
fn compiles_that_write_one_output_at_once_poison_nothing() {
    let project = project();
    project.write("a.comp", Glslc.source(""));
    let lines: Vec<_> =
        (0..6).map(|n| Glslc.line("a.comp", "out", &[&format!("-DVALUE={n}")])).collect();
    project.succeed(&words(&lines[0]));
    let start = |line| project.client(&words(line)).stdout(Stdio::null()).spawn().unwrap();
    for mut client in lines.iter().map(Vec::as_slice).map(start).collect::<Vec<_>>() {
        assert!(client.wait().unwrap().success());
    }
    assert!(project.stats()["not_stored_reasons"].to_string().contains("two writers"));
    lines.iter().for_each(|line| drop(project.compare(line)));
}

#[test]
fn it_is_chosen_where_tracing_is_refused_even_if_the_toolchain_was_traced_before() {
    for was_traced in [false, true] {
        let project = Project::new().with_env("SHADERCACHE_COLD", "1");
        let refuser = refuser(&project, &[]);
        for subject in QUICK {
            project.write(subject.file("a"), subject.source("#include \"a.h\""));
            project.write("inc/a.h", value(1));
            project.delete("a.h");
            let line = subject.line(&subject.file("a"), "out", &["-Iinc"]);
            if was_traced {
                project.succeed(&[&words(&line)[..], &["-DEARLIER"]].concat());
            }
            for _shadowed in [false, true] {
                let bare = project.effect_of(project.command(&line[0]).args(&line[1..]));
                for _ in 0..2 {
                    let mut refused = project.command(&refuser);
                    assert_eq!(project.effect_of(refused.arg(CLIENT).args(&line)), bare);
                }
                project.write("a.h", value(2));
            }
        }
        project.assert_counts([8, if was_traced { 12 } else { 8 }, 0]);
    }
}

#[test]
fn workers_stay_warm_where_only_tracing_is_refused() {
    let wsl = ["-DERROR=EBUSY", "-DFLAGS=SECCOMP_FILTER_FLAG_NEW_LISTENER"];
    for macros in [wsl, ["-DERROR=EINVAL", "-DFLAGS=~0u"]] {
        let project = Project::new();
        let refuser = refuser(&project, &macros);
        project.write("a.comp", Glslc.source(&value(1)));
        for _ in 0..2 {
            let mut refused = project.command(&refuser);
            let ran = refused.arg(CLIENT).args(Glslc.line("a.comp", "out", &[])).output().unwrap();
            assert_eq!((ran.status.code(), text(&ran.stderr)), (Some(0), "".into()));
        }
        project.assert_counts([1, 1, 0]);
        assert_eq!(project.counter("resident_compiles"), 1, "{macros:?}");
    }
}

/// Apple's programs cannot be had: a script stands in for xcrun, and clang for metal.
#[test]
fn metal_is_found_through_xcrun_and_keyed_by_its_sdk() {
    let project = project();
    let metal = project.outside("bin/metal").to_str().unwrap().to_owned();
    project.link(&metal, &Clang.program());
    let xcrun = format!(
        "export SDKROOT=/$2; shift 2\n[ $1 = --find ] && exec echo {metal}\n\
         PATH=$(dirname {metal}):$PATH exec \"$@\""
    );
    let xcrun = project.script("xcrun", &xcrun);
    project.write("a.metal", "#include \"a.h\"\nint x = VALUE;\n");
    for (sdk, number) in [("macosx", 1), ("macosx", 2), ("iphoneos", 2)] {
        project.write("a.h", value(number));
        let line = format!("{xcrun} -sdk {sdk} metal -x c++ -c a.metal -o a.air");
        project.miss_then_hit(&line.split(' ').collect::<Vec<_>>());
    }
    assert_eq!(project.compare(&[&xcrun, "-sdk", "macosx", "echo", "metal"]).0.stdout, "metal\n");
}
