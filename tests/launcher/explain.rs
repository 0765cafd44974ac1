//! `shadercache explain`, and rechecks.

use super::subjects::{Subject::*, value, words};
use crate::support::{Project, text};

#[test]
fn explain_names_the_cause_of_each_miss_even_after_a_restart() {
    for subject in [Glslc, DxcSpirv] {
        let project = Project::new();
        let source = subject.file("src/a");
        let why = |flags: &[&str], asked: &[&str]| {
            project.run(&words(&subject.line(&source, "out", &[&["-Iinc"], flags].concat())));
            project.succeed(&["stop"]);
            project.succeed(&[&["explain"], asked].concat())
        };
        let says = |answer: String, expected: &str| assert!(answer.contains(expected), "{answer}");
        says(project.fail(&["explain"]), "no miss is on record");
        project.write(&source, subject.source("#include \"a.h\""));
        project.write("inc/a.h", value(1));
        says(why(&[], &[]), "no earlier compile");
        project.write("inc/a.h", value(2));
        says(why(&[], &[&source]), "inc/a.h changed");
        project.write("src/a.h", value(2));
        says(why(&[], &["out.bin"]), "src/a.h is new");
        says(why(&["-DFAST"], &[&subject.file("a")]), "the option -DFAST was added");
        project.succeed(&["clear"]);
        says(why(&["-DFAST"], &[]), "evicted or cleared");
        project.write(&source, subject.source(""));
        says(why(&["-DFAST"], &[]), &format!("the source {source} changed"));
        says(why(&["-DFAST"], &[]), "was not stored: the compile failed");
        says(why(&["-fnew"], &[&source]), "unknown flag -fnew");
        says(project.fail(&["explain", "other.frag"]), "no miss of other.frag");
    }
}

#[test]
fn a_recheck_passes_a_right_hit_in_silence() {
    let project = Project::new().with_env("SHADERCACHE_RECHECK", "100%");
    for subject in [Glslc, Glslang, Dxil] {
        project.write(subject.file("a"), subject.source(&(value(1) + subject.warning())));
        project.miss_then_hit(&subject.line(&subject.file("a"), "out", &[]));
    }
    let counts = ["compiles", "rechecks", "recheck_failures"].map(|name| project.counter(name));
    assert_eq!(counts, [6, 3, 0]);
}

#[test]
fn a_recheck_reports_and_evicts_a_hit_that_differs() {
    let project = Project::new();
    project.write("a.comp", Glslc.source(""));
    let mut line = Glslc.line("a.comp", "out", &[]);
    // No cache can see that this compiler depends on its process id.
    line[0] = project.script("glslc", "exec /usr/bin/glslc -DVALUE=$$ \"$@\"");
    project.succeed(&words(&line));
    let stored = project.read("out.bin");

    let output = project.client(&words(&line)).env("SHADERCACHE_RECHECK", "1").output().unwrap();
    assert!(output.status.success());
    assert!(text(&output.stderr).contains("recheck of a.comp: out.bin differs"), "{output:?}");
    assert_ne!(project.read("out.bin"), stored);
    assert_eq!([project.counter("recheck_failures"), project.counter("entries")], [1, 0]);
}
