//! A change of the toolchain or its environment is never missed, while the daemon runs on.

use super::subjects::{Subject, Subject::*, value};
use crate::support::{Project, tool};
use std::fs;

fn project_for(subject: Subject) -> (Project, Vec<String>) {
    let project = Project::new();
    project.write(subject.file("a"), subject.source("#include <a.h>"));
    project.write("inc/a.h", value(1));
    (project, subject.line(&subject.file("a"), "out", &["-Iinc"]))
}

fn outside(project: &Project, name: &str) -> String {
    project.outside(name).to_str().unwrap().into()
}

/// A program or library with a byte more is another one, and still works.
fn lengthen(project: &Project, path: &str) {
    let script = "cp \"$0\" \"$0.new\"; echo >>\"$0.new\"; mv \"$0.new\" \"$0\"";
    assert!(project.command("sh").args(["-c", script, path]).status().unwrap().success());
}

#[test]
fn a_replaced_compiler_gives_its_own_result() {
    for (old, new) in [(Glslc, NewGlslc), (Glslang, NewGlslang)] {
        let (project, mut line) = project_for(old);
        project.write("a.comp", old.source(&value(1)));
        let name = line[0].rsplit('/').next().unwrap().to_owned();
        project.link(&outside(&project, "lib"), &tool("shaderc/lib"));
        let results = [old, new].map(|subject| {
            line[0] =
                project.install(&subject.program(), &outside(&project, &format!("bin/{name}")));
            project.miss_then_hit(&line)
        });
        // Both ran resident, so neither was served by the other's process.
        assert_eq!(project.counter("resident_compiles"), 2, "{results:?}");
    }
}

#[test]
fn libraries_are_part_of_the_toolchain_even_if_loaded_late() {
    let cases = [
        (Dxil, "dxc/lib", "libdxcompiler.so"),
        (NewGlslc, "shaderc/lib", "libSPIRV-Tools.so"),
        (Slangc, "slang/slangtorch/bin", "libslang-glsl-module-2026.14.1.so"),
    ];
    for (subject, folder, library) in cases {
        let (project, mut line) = project_for(subject);
        let name = line[0].rsplit('/').next().unwrap();
        line[0] = project.install(&line[0], &outside(&project, &format!("bin/{name}")));
        for entry in fs::read_dir(tool(folder)).unwrap().map(Result::unwrap) {
            let link = outside(&project, &format!("lib/{}", entry.file_name().display()));
            project.link(&link, entry.path().to_str().unwrap());
        }
        project.miss_then_hit(&line);
        lengthen(&project, &outside(&project, &format!("lib/{library}")));
        assert!(!project.compare(&line).1, "{subject:?}");
        assert!(project.succeed(&["explain"]).contains(&format!("{library} changed")));
    }
}

#[test]
fn a_signing_library_that_appears_for_dxc_is_noticed() {
    let (project, line) = project_for(Dxil);
    let folder = outside(&project, "lib");
    fs::create_dir(&folder).unwrap();
    let project = project.with_env("LD_LIBRARY_PATH", &folder);
    project.miss_then_hit(&line);
    // The real one cannot be had. dxc loads this, and finds that it cannot sign.
    project.link(&format!("{folder}/libdxil.so"), &tool("shaderc/lib/libgcc_s.so.1"));
    project.miss_then_hit(&line);
}

#[test]
fn an_equal_compiler_elsewhere_reads_its_own_built_in_headers() {
    let (project, mut line) = project_for(Clang);
    let folder = project.command(&line[0]).arg("-print-resource-dir").output().unwrap().stdout;
    let version = crate::support::text(&folder).trim().rsplit('/').next().unwrap().to_owned();
    project.write("a.cl", Clang.source(""));
    for number in 0..2 {
        let top = project.outside(&format!("sdk{number}"));
        project
            .write(top.join(format!("lib/clang/{version}/include/opencl-c-base.h")), value(number));
        line[0] = project.install(&Clang.program(), top.join("bin/clang").to_str().unwrap());
        project.miss_then_hit(&line);
    }
}

#[test]
fn a_wrapper_is_followed_to_its_target_and_its_variables_count() {
    let (mut project, mut line) = project_for(Glslc);
    let (target, log) = (outside(&project, "target"), outside(&project, "log"));
    line[0] = project.script("glslc", &format!("echo call >>{log}\nexec {target} $EXTRA \"$@\""));
    project.link(&target, &Glslc.program());
    let first = project.miss_then_hit(&line);
    project.link(&target, &NewGlslc.program());
    let second = project.miss_then_hit(&line);
    project.env.insert("EXTRA".into(), "-g".into());
    let third = project.miss_then_hit(&line);
    assert!(first != third && second != third);
    assert!(project.succeed(&["explain"]).contains("the variable EXTRA was set"));
}

#[test]
fn a_wrapper_whose_variables_cannot_be_known_is_not_stored() {
    let (project, mut line) = project_for(Glslc);
    let inner = project.script("inner", "exec /usr/bin/glslc $EXTRA \"$@\"");
    line[0] = project.script("glslc", &format!("[ $1 = --version ] || exec {inner} \"$@\""));
    let plain = project.compare(&line).0;
    assert_ne!(project.with_env("EXTRA", "-g").compare(&line).0, plain);
}

#[test]
fn a_wrapper_in_python_is_cached_but_not_one_that_passes_on_the_date() {
    let (project, mut line) = project_for(Glslc);
    let text = "#!/usr/bin/python3\nimport os, sys\nos.execv('/usr/bin/glslc', sys.argv)\n";
    let script = project.write("wrapper.py", text);
    line[0] = project.install(script.to_str().unwrap(), &outside(&project, "python/glslc"));
    project.miss_then_hit(&line);
    line[0] = project.script("glslc", "exec /usr/bin/glslc -DYEAR=$(date +%Y) \"$@\"");
    project.compare(&line);
    assert_eq!(project.stats()["not_stored_reasons"]["the source uses the date or time"], 1);
}

#[test]
fn callers_with_another_cpath_get_their_own_headers() {
    let (mut project, _) = project_for(Clang);
    project.write("other/a.h", value(2));
    let results = ["inc", "other"].map(|folder| {
        project.env.insert("CPATH".into(), folder.into());
        project.miss_then_hit(&Clang.line("a.cl", "out", &[]))
    });
    assert_ne!(results[0], results[1]);
    assert!(project.succeed(&["explain"]).contains("the variable CPATH changed"));
}

#[test]
fn a_tool_that_the_compiler_finds_on_path_is_the_callers_own() {
    let (mut project, mut line) = project_for(Clang);
    line.extend(["--target=spirv64".into(), "-Xclang".into(), "-no-opaque-pointers".into()]);
    line.retain(|word| word != "-emit-llvm");
    // Elsewhere than beside clang, which would be searched first.
    line[0] = project.install(&Clang.program(), &outside(&project, "sdk/bin/clang"));
    project.link(&outside(&project, "sdk/lib"), "/usr/lib/llvm-15/lib");
    for (folder, program) in [("real", "/usr/bin/llvm-spirv-15"), ("broken", "/usr/bin/false")] {
        for name in ["llvm-spirv", "llvm-spirv-15"] {
            project.link(&outside(&project, &format!("{folder}/{name}")), program);
        }
        project.env.insert("PATH".into(), outside(&project, folder));
        match folder {
            "real" => drop(project.miss_then_hit(&line)),
            _ => assert_ne!(project.run(&super::subjects::words(&line)).status.code(), Some(0)),
        }
    }
}

#[test]
fn an_edited_response_file_counts() {
    let (project, mut line) = project_for(Clang);
    project.write("a.cl", Clang.source(""));
    line.push("@flags".into());
    let results = ["'-DVALUE=(1 + 1)'\r\n", "\u{feff}-DVALUE=3"].map(|text| {
        project.write("flags", text);
        project.miss_then_hit(&line)
    });
    assert_ne!(results[0], results[1]);
}

#[test]
fn a_server_that_a_wrapper_leaves_behind_goes_on_working() {
    use crate::support::processes::wait_until;
    let project = Project::new();
    project.write("a.comp", Glslc.source(&value(1)));
    let [go, done] = ["go", "done"].map(|name| project.outside(name));
    let server = format!(
        "for _ in $(seq 600); do sleep 0.1; cp {} {} && break; done",
        go.display(),
        done.display()
    );
    let body =
        format!("[ $1 = --version ] || ({server}) >/dev/null 2>&1 &\nexec /usr/bin/glslc \"$@\"");
    project.succeed(&[&project.script("glslc", &body), "a.comp"]);
    std::fs::write(go, "").unwrap();
    wait_until("the server's work", || done.exists());
}
