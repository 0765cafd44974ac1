//! Results that hold paths, across checkouts: `base_dir`, and slangc's other forms of SPIR-V.

use super::subjects::{Subject, Subject::*, value, words};
use crate::support::{Project, text};

/// Returns the project, with its working folder in `NAME/build`, and the checkout's path.
fn checkout(mut project: Project, name: &str, subject: Subject) -> (Project, String) {
    let top = project.outside(name);
    project.root = top.join("build");
    std::fs::create_dir_all(&project.root).unwrap();
    project.write(top.join("include/value.h"), value(1));
    project.write(top.join("src").join(subject.file("a")), subject.source("#include \"value.h\""));
    let top = top.to_str().unwrap();
    (project.with_env("SHADERCACHE_BASE_DIR", top), top.into())
}

fn debug_line(subject: Subject, top: &str, out: &str) -> Vec<String> {
    let source = format!("{top}/src/{}", subject.file("a"));
    subject.line(&source, out, &[subject.debug_flag(), &format!("-I{top}/include")])
}

#[test]
fn debug_builds_hit_in_a_second_checkout_and_their_depfiles_have_its_paths() {
    let mut project = Project::new();
    for subject in [Glslc, Glslang, DxcSpirv, DxcDepfile, Clang] {
        for name in ["one", "second"] {
            let top;
            (project, top) = checkout(project, name, subject);
            let bare =
                |line: &[String]| project.effect_of(project.command(&line[0]).args(&line[1..]));
            let mut relative = debug_line(subject, "..", "a");
            if subject == Clang {
                relative.extend(["-fdebug-compilation-dir".into(), ".".into()]);
            }
            let absolute = debug_line(subject, &top, &format!("{top}/build/a"));
            let mut expected = bare(&relative);

            let hits = project.counter("hits");
            let mut cached = project.effect_of(&mut project.client(&words(&absolute)));
            let is_hit = project.counter("hits") > hits;
            assert_eq!(is_hit, name == "second", "{subject:?}: {}", project.succeed(&["explain"]));
            // Long lines are broken in other places.
            let names = |effect: &mut crate::support::Effect| {
                let depfile = text(&effect.files.remove(&project.path("a.d"))??);
                let names = depfile.split_whitespace().filter(|name| *name != "\\");
                Some(std::collections::BTreeSet::from_iter(names.map(String::from)))
            };
            assert_eq!(names(&mut cached), names(&mut bare(&absolute)), "{subject:?}");
            names(&mut expected);
            assert_eq!((cached.status, &cached), (Some(0), &expected), "{subject:?}");
        }
    }
}

#[test]
fn glslangs_rich_debug_information_is_shared_unless_it_holds_the_working_folder() {
    let mut project = Project::new();
    for (subject, is_shared) in [(Glslang, true), (NewGlslang, false)] {
        for name in ["one", "second"] {
            (project, _) = checkout(project, name, subject);
            let line = subject.line("../src/a.comp", "a", &["-gVS", "-I../include"]);
            let (effect, is_hit) = project.compare(&line);
            assert_eq!((effect.status, is_hit), (Some(0), is_shared && name == "second"));
        }
    }
    // The root folder's name stands in any module.
    let source = project.write("b.comp", NewGlslang.source(&value(1)));
    let output = project.outside("b.spv");
    let line = NewGlslang.line(source.to_str().unwrap(), output.to_str().unwrap(), &["-gV"]);
    let hits = project.counter("hits");
    for folder in [std::path::Path::new("/"), &project.root] {
        assert!(
            project.client(&words(&line)).current_dir(folder).output().unwrap().status.success()
        );
    }
    assert_eq!(project.counter("hits"), hits);
}

#[test]
fn a_batch_shares_its_debug_builds_too() {
    let mut project = Project::new();
    for (name, counts) in [("one", [0, 1, 0]), ("second", [1, 1, 0])] {
        let top;
        (project, top) = checkout(project, name, Glslc);
        let manifest = "[[shader]]\ncompiler = 'glslc'\nsource = 'src/a.comp'\n\
                        include = ['include']\nargs = ['-g']";
        let manifest = project.write(format!("{top}/m.toml"), manifest);
        project.succeed(&["batch", manifest.to_str().unwrap(), "--depfile", "m.d"]);
        project.assert_counts(counts);
        let depfile = text(&project.read("m.d"));
        assert!(depfile.contains(&format!(" {top}/include/value.h")), "{depfile}");
        assert!(!depfile.contains(".."), "{depfile}");
    }
}

#[test]
fn occs_command_line_gives_what_it_would_for_the_relative_paths() {
    let mut project = Project::new();
    for (subject, flags) in [(Glslc, "--emit-debug-info"), (Clang, "--target spir")] {
        let hits = project.counter("hits");
        let mut results = Vec::new();
        for (name, is_absolute) in [("one", false), ("second", true)] {
            let top;
            (project, top) = checkout(project, name, subject);
            let top = if is_absolute { top.as_str() } else { ".." };
            let source = subject.file("a");
            let line = format!("--src {top}/src/{source} {flags} --out a.bin -- -I{top}/include");
            project.succeed(&Vec::from_iter(line.split(' ')));
            results.push(project.read("a.bin"));
        }
        assert_eq!((project.counter("hits"), &results[0]), (hits + 1, &results[1]));
    }
}

#[test]
fn a_script_that_changes_folder_gets_the_paths_as_they_are() {
    let (project, top) = checkout(Project::new(), "one", Glslc);
    let mut line = debug_line(Glslc, &top, &format!("{top}/build/a"));
    line[0] = project.script("glslc", "cd / && exec /usr/bin/glslc \"$@\"");
    assert_eq!(project.compare(&line).0.status, Some(0));
}

#[test]
fn slangcs_headers_and_spirv_files_are_shared_unless_they_hold_a_path() {
    let project = Project::new();
    for (flags, is_shared) in [
        ("-source-embed-style text -o TOP/k.h", true),
        ("-o TOP/k.spirv", true),
        ("-g -source-embed-style u32 -o TOP/k.h", false),
    ] {
        for name in ["one", "second"] {
            project.write(format!("{name}/value.h"), value(1));
            project.write(format!("{name}/k.slang"), Slangc.source("#include \"value.h\""));
            let line = format!("{} -O0 -target spirv TOP/k.slang {flags}", Slangc.program());
            let line = line.replace("TOP", project.path(name).to_str().unwrap());
            let (effect, is_hit) = project.compare(&Vec::from_iter(line.split(' ')));
            assert_eq!((effect.status, is_hit), (Some(0), is_shared && name == "second"), "{line}");
        }
    }
}
