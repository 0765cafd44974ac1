//! Checkouts share results, and each gets its own paths.

use super::subjects::{Subject, Subject::*, value};
use crate::support::{Effect, Project};

/// Makes a checkout and returns its command line, with absolute paths as CMake gives them.
fn checkout(project: &Project, subject: Subject, name: &str, flags: &[&str]) -> Vec<String> {
    let top = project.path(name).to_str().unwrap().to_owned();
    let source = subject.file(&format!("{top}/src/a"));
    project.write(&source, subject.source("#include \"z.h\"\n#include \"a b#$é.h\""));
    project.write(format!("{top}/src/z.h"), subject.warning());
    project.write(format!("{top}/inc/a b#$é.h"), value(1));
    let include = format!("-I{top}/inc");
    subject.line(&source, &format!("{top}/out"), &[&[&include[..]], flags].concat())
}

fn mentions(effect: &Effect, word: &str) -> bool {
    format!("{:?}{:?}{:?}", effect.stdout, effect.stderr, effect.files.values()).contains(word)
}

#[test]
fn another_checkout_hits_and_gets_its_own_depfile_and_warnings() {
    for subject in [Glslc, Glslang, NewGlslang, DxcSpirv, DxcDepfile, Slangc] {
        let project = Project::new();
        project.compare(&checkout(&project, subject, "first", &[]));
        project.delete("first");
        let (effect, is_hit) = project.compare(&checkout(&project, subject, "deep/second", &[]));
        assert!(is_hit, "{subject:?}: {}", project.succeed(&["explain"]));
        assert!(mentions(&effect, "deep/second/src/z.h"), "{effect:?}");

        // Where a compiler might quote such a path, it is compiled again.
        let (effect, is_hit) = project.compare(&checkout(&project, subject, "a b#$é", &[]));
        assert_eq!((effect.status, is_hit), (Some(0), subject.is_glsl()));
    }
}

#[test]
fn a_checkout_behind_a_link_gets_the_depfile_that_slangc_resolves() {
    let project = Project::new();
    project.compare(&checkout(&project, Slangc, "first", &[]));
    project.write("real/file", "");
    project.link("linked", "real");
    assert!(mentions(&project.compare(&checkout(&project, Slangc, "linked", &[])).0, "real/src"));
}

#[test]
fn checkouts_that_compile_by_relative_paths_share_even_bitcode() {
    let mut project = Project::new();
    let top = project.root.clone();
    for subject in [Clang, Slangc, DxcDepfile] {
        for name in ["first", "second"] {
            project.root = top.join(name);
            project.write(subject.file("src/a"), subject.source("#include \"z.h\""));
            project.write("inc/z.h", value(1) + subject.warning());
            project.write("build/file", "");
            project.root.push("build");
            project.env.insert("PWD".into(), project.root.to_str().unwrap().into());
            let line = subject.line(&subject.file("../src/a"), name, &["-I../inc"]);
            let (effect, is_hit) = project.compare(&line);
            let why = project.succeed(&["explain"]);
            assert_eq!((effect.status, is_hit), (Some(0), name == "second"), "{subject:?}: {why}");
        }
    }
}

#[test]
fn with_debug_information_each_checkout_gets_its_own_bytes() {
    let project = Project::new();
    for subject in [Glslc, Glslang, DxcSpirv, Clang, Slangc] {
        let results = ["first", "other"].map(|name| {
            let line = checkout(&project, subject, name, &[subject.debug_flag()]);
            project.miss_then_hit(&line).files.into_values().next()
        });
        assert_ne!(results[0], results[1], "{subject:?}");
    }
}

#[test]
fn debug_information_names_the_working_folder_as_the_shell_does() {
    let mut project = Project::new();
    project.write("a.cl", Clang.source(&value(1)));
    project.link("here", ".");
    let results = [project.root.clone(), project.path("here")].map(|name| {
        project.env.insert("PWD".into(), name.to_str().unwrap().into());
        project.miss_then_hit(&Clang.line("a.cl", "out", &["-g"]))
    });
    assert_ne!(results[0], results[1]);
}

#[test]
fn the_working_folder_in_glslangs_debug_information_is_the_callers_even_as_hexadecimal_text() {
    let mut project = Project::new();
    let results = ["one", "two"].map(|name| project.path(name)).map(|folder| {
        project.root = folder;
        project.write("a.comp", NewGlslang.source(&value(1)));
        project
            .miss_then_hit(&NewGlslang.line("a.comp", "out", &["-gV", "-x"]))
            .files
            .into_values()
            .next()
    });
    assert_ne!(results[0], results[1]);
}

#[test]
fn files_with_one_text_and_other_names_each_get_their_own_depfile_and_warnings() {
    let project = Project::new();
    for subject in [Glslc, Glslang, DxcDepfile, Clang, Slangc] {
        for name in ["left", "right"].map(|stem| subject.file(stem)) {
            project.write(&name, subject.source(&(value(1) + subject.warning())));
            assert!(mentions(&project.compare(&subject.line(&name, "out", &[])).0, &name));
        }
    }
    for subject in [Glslc, Glslang] {
        let results = ["a.vert", "a.frag"].map(|name| {
            project.write(name, "#version 310 es\nvoid main() {}\n");
            project.miss_then_hit(&subject.line(name, "out", &[])).files.into_values().next()
        });
        assert_ne!(results[0], results[1]);
    }
}

#[test]
fn a_depfile_with_an_escaped_folder_is_not_served_to_another_checkout() {
    let mut project = Project::new();
    let top = project.root.clone();
    for checkout in ["c #1", "plain"] {
        project.root = top.join(checkout);
        project.write("src/a.slang", Slangc.source("#include \"a.h\""));
        project.write("base/a.h", value(1));
        project.link("inc/a.h", "../base/a.h");
        project.miss_then_hit(&Slangc.line("src/a.slang", "out", &["-Iinc"]));
    }
}
