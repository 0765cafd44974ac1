//! A runaway compile gets a refusal that names the limit, warm and cold, and costs nothing but that request.

use crate::support::{CLIENT, FRAGMENT, Project, text};
use crate::workers::faulty_glslc;
use std::fs::File;

/// Runs with a cap on memory and time, so that a limit that fails to hold fails the test.
#[track_caller]
fn assert_refused(project: &Project, setting: (&str, &str), line: &[&str], message: &str) {
    project.write("a.spv", "the last output");
    for cold in ["0", "1"] {
        let mut command = project.command("sh");
        command
            .args(["-c", "ulimit -d 1500000 && exec timeout 40 \"$@\"", "sh", CLIENT])
            .args(line);
        let output =
            command.env(setting.0, setting.1).env("SHADERCACHE_COLD", cold).output().unwrap();
        let error = text(&output.stderr);
        assert_eq!((output.status.code(), error.lines().count()), (Some(1), 1), "{cold}: {error}");
        assert!(error.contains(message) && error.contains(setting.0), "cold {cold}: {error}");
        // A compiler that has begun to write has emptied its output.
        assert!([&b"the last output"[..], b""].contains(&&project.read("a.spv")[..]));
    }
    assert_eq!(project.counter("entries"), 0);
}

fn with_includes(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let lines = names.into_iter().map(|name| format!("#include \"{name}.h\"\n"));
    FRAGMENT.to_owned() + &lines.collect::<String>()
}

const GLSLC: &[&str] = &["glslc", "a.frag"];

#[test]
fn a_huge_source_is_left_to_the_compiler_unread() {
    let project = Project::new();
    // This one does not read what it is given.
    let glslc = project.script("glslc", "true");
    File::create(project.path("a.frag")).unwrap().set_len(50 << 30).unwrap();
    let ran = project.run(&[&glslc, "a.frag"]);
    assert!(ran.status.success());
    assert_eq!(
        text(&ran.stderr),
        "shadercache: not cached: a.frag is larger than the limit of 64.0 MiB \
         (SHADERCACHE_MAX_FILE_SIZE)\n"
    );
}

#[test]
fn an_include_cycle_is_refused() {
    let project = Project::new();
    project.write("a.frag", with_includes(["a"]));
    project.write("b.h", "#include \"a.h\"\n");
    for cycle in ["#include \"a.h\"\n", "#define A_H\n#include \"b.h\"\n"] {
        project.write("a.h", cycle);
        let default = ("SHADERCACHE_MAX_INCLUDE_DEPTH", "");
        assert_refused(&project, default, GLSLC, "is included deeper than the limit of 200");
    }
    let build = ["--src", "a.frag", "--target", "spirv", "--out", "a.spv"];
    assert_refused(&project, ("SHADERCACHE_MAX_INCLUDE_DEPTH", "9"), &build, "limit of 9");
}

#[test]
fn depth_counts_nesting_and_not_repeats_or_guarded_cycles() {
    let mut project = Project::new().with_env("SHADERCACHE_MAX_INCLUDE_DEPTH", "3");
    project.write("a.frag", with_includes(["a", "b", "plain"].repeat(20)));
    project.write("a.h", "#ifndef A\n#define A\n#include \"b.h\"\n#endif\n");
    project.write("b.h", "#ifndef B\n#define B\n#include \"a.h\"\n#include \"plain.h\"\n#endif\n");
    project.write("plain.h", "// no guard\n");
    assert_refused(&project, ("SHADERCACHE_MAX_INCLUDE_DEPTH", "2"), GLSLC, "plain.h is included");
    for cold in ["0", "1"] {
        project.env.insert("SHADERCACHE_COLD".into(), cold.into());
        project.succeed(&["glslc", "a.frag", &format!("-DCOLD={cold}")]);
    }
}

#[test]
fn a_compiler_that_never_ends_eats_memory_or_prints_for_ever_is_ended() {
    let project = Project::new();
    let line = [&faulty_glslc(&project, &[]), "a.frag"];
    for (fault, setting, message) in [
        ("hang", ("SHADERCACHE_MAX_COMPILE_TIME", "700ms"), "time limit of 700ms"),
        ("gorge", ("SHADERCACHE_MAX_COMPILE_MEMORY", "60M"), "memory limit of 60.0 MiB"),
        ("babble", ("SHADERCACHE_MAX_COMPILE_MEMORY", "60M"), "memory limit of 60.0 MiB"),
    ] {
        project.write("a.frag", fault);
        assert_refused(&project, setting, &line, message);
    }
    project.write("a.frag", "sound");
    project.assert_like_bare(&line, 1);
}

#[test]
fn a_misspelt_setting_is_named() {
    let project = Project::new().with_env("SHADERCACHE_MAXSIZE", "1G");
    let warning = text(&project.run(&["stats"]).stderr);
    assert_eq!(warning, "shadercache: warning: SHADERCACHE_MAXSIZE is not a setting\n");
}
