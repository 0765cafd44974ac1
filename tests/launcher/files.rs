//! Whatever happens to sources and headers, the result is the compiler's own.

use super::portable;
use super::subjects::{QUICK, Subject, Subject::*, value, words};
use crate::support::Project;
use crate::support::processes::{children, signal, wait_until};
use rustix::process::Signal;
use std::fs::{self, File};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

/// One change to the tree that the edits before it have left.
struct Edit(&'static str, Bites, fn(&Project, Subject));

/// For which compilers the edit changes what happens, which shows that it tests something.
type Bites = fn(Subject) -> bool;
const ALL: Bites = |_| true;
const SOME: Bites = |_| false;
const CLANG_BASED: Bites = Subject::is_clang_based;

fn write_main(project: &Project, subject: Subject, directives: &str) {
    project.delete(&subject.file("src/main"));
    project.write(subject.file("src/main"), subject.source(directives));
}

fn encode_main(project: &Project, subject: Subject, encode: fn(&str) -> Vec<u8>) {
    project.write(subject.file("src/main"), encode(&subject.source("#include \"value.h\"")));
}

const ONCE: &str = "#pragma once\n#ifdef VALUE\n#undef VALUE\n#define VALUE 21\n#else\n\
    #define VALUE 20\n#endif\n";

const EDITS: &[Edit] = &[
    Edit("the first compile", ALL, |p, s| {
        write_main(p, s, "#include \"value.h\"");
        p.write("second/value.h", value(1));
    }),
    Edit("a header appears earlier", ALL, |p, _| drop(p.write("first/value.h", value(2)))),
    Edit(
        "a change keeps size and time",
        |s| s != DxcDepfile,
        |p, _| {
            let time = fs::metadata(p.path("first/value.h")).unwrap().modified().unwrap();
            let file = File::options().write(true).open(p.write("first/value.h", value(3)));
            file.unwrap().set_modified(time).unwrap();
        },
    ),
    Edit("a header appears beside the source", ALL, |p, _| drop(p.write("src/value.h", value(4)))),
    Edit("a folder takes its name", ALL, |p, _| {
        p.delete("src/value.h");
        fs::create_dir(p.path("src/value.h")).unwrap();
    }),
    Edit(
        "a header is a link",
        |s| s != DxcDepfile,
        |p, _| {
            p.delete("src/value.h");
            p.write("one/value.h", value(5));
            p.link("first/value.h", "../one/value.h");
        },
    ),
    Edit(
        "a folder is a link",
        |s| s != DxcDepfile,
        |p, _| {
            p.write("two/value.h", value(6));
            p.link("first", "two");
        },
    ),
    Edit("the folder's link moves", |s| s != DxcDepfile, |p, _| p.link("first", "one")),
    Edit("the source is a link", SOME, |p, s| {
        p.write(s.file("two/real"), s.source("#include \"value.h\"\n// elsewhere"));
        p.link(&s.file("src/main"), &s.file("../two/real"));
    }),
    Edit("one header has two spellings", ALL, |p, s| {
        write_main(p, s, "#include \"a.h\"\n#include \"../src/b.h\"");
        p.write("src/a.h", ONCE);
        p.link("src/b.h", "a.h");
    }),
    Edit(
        "the two are equal files",
        |s| s == Clang || s == Slangc,
        |p, _| {
            p.delete("src/b.h");
            p.write("src/b.h", ONCE);
        },
    ),
    Edit("lines end in CRLF", ALL, |p, s| encode_main(p, s, |t| t.replace('\n', "\r\n").into())),
    Edit("a byte order mark", SOME, |p, s| encode_main(p, s, |t| format!("\u{feff}{t}").into())),
    Edit("UTF-16", SOME, |p, s| {
        encode_main(p, s, |t| {
            format!("\u{feff}{t}").encode_utf16().flat_map(u16::to_le_bytes).collect()
        })
    }),
    Edit("__has_include is false", CLANG_BASED, |p, s| {
        let test = "#if __has_include(\"maybe.h\")\n#define NAME \"yes.h\"\n#else\n\
            #define NAME \"no.h\"\n#endif\n#include NAME";
        write_main(p, s, test);
        p.write("second/yes.h", value(7));
        p.write("second/no.h", value(8));
    }),
    Edit("__has_include flips", CLANG_BASED, |p, _| drop(p.write("second/maybe.h", ""))),
    Edit("a computed name is shadowed", CLANG_BASED, |p, _| drop(p.write("src/yes.h", value(9)))),
];

fn follow_every_edit(subjects: &[Subject]) {
    follow_edits(subjects, Project::new, EDITS.len());
}

/// Only the first `stored` edits leave a tree whose compile can be stored.
fn follow_edits(subjects: &[Subject], new_project: fn() -> Project, stored: usize) {
    for &subject in subjects {
        let project = new_project();
        let line = subject.line(&subject.file("src/main"), "out", &["-Ifirst", "-Isecond"]);
        let mut before = None;
        let usable = EDITS.len() - if subject.is_clang_based() { 0 } else { 3 };
        for (index, Edit(name, bites, edit)) in EDITS[..usable].iter().enumerate() {
            eprintln!("{subject:?}: {name}");
            edit(&project, subject);
            let (effect, _) = project.compare(&line);
            if effect.status == Some(0) && index < stored {
                project.assert_hit(&line, &effect);
            }
            assert!(!bites(subject) || before.as_ref() != Some(&effect), "{effect:?}");
            before = Some(effect);
        }
    }
}

#[test]
fn no_edit_gives_a_stale_hit_with_glslc() {
    follow_every_edit(&[Glslc, NewGlslc]);
}

#[test]
fn no_edit_gives_a_stale_hit_with_glslang() {
    follow_every_edit(&[Glslang, NewGlslang]);
}

#[test]
fn no_edit_gives_a_stale_hit_with_dxc() {
    follow_every_edit(&[Dxil, DxcDepfile]);
}

#[test]
fn no_edit_gives_a_stale_hit_with_slangc() {
    follow_every_edit(&[Slangc]);
}

#[test]
fn no_edit_gives_a_stale_hit_with_clang() {
    follow_every_edit(&[Clang]);
}

#[test]
fn no_edit_gives_a_stale_hit_with_clang_on_device_code() {
    follow_every_edit(&[ClangCuda, ClangHip]);
}

#[test]
fn no_edit_gives_a_stale_hit_with_hipcc() {
    follow_every_edit(&[Hipcc]);
}

#[test]
fn no_edit_gives_a_stale_hit_with_nvcc() {
    follow_every_edit(&[Nvcc]);
}

#[test]
fn no_edit_gives_a_stale_hit_under_the_portable_recorder() {
    let subjects = [Glslc, NewGlslang, Dxil, DxcDepfile, Clang];
    follow_edits(&subjects, portable::project, EDITS.len() - 3);
}

#[test]
fn no_edit_gives_a_stale_hit_under_the_portable_recorder_with_slangc_and_nvcc() {
    follow_edits(&[Slangc, Nvcc], portable::project, EDITS.len() - 3);
}

/// Runs a wrapper that stops before and after its compiler, and calls `meanwhile` at both stops.
fn run_with_stops(project: &Project, line: &[String], meanwhile: impl Fn(usize)) {
    let mut client = project.client(&words(line)).stdout(Stdio::null()).spawn().unwrap();
    let is_stopped = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") T "))
    };
    for stop in 0..2 {
        let stopped = || children(client.id()).into_iter().find(is_stopped);
        wait_until("the wrapper stops", || stopped().is_some());
        meanwhile(stop);
        signal(stopped().unwrap(), Signal::CONT);
    }
    assert!(client.wait().unwrap().success());
}

#[test]
fn a_file_that_is_saved_during_a_compile_and_put_back_poisons_nothing() {
    let project = Project::new();
    for (subject, victim) in QUICK.into_iter().flat_map(|s| [(s, s.file("a")), (s, "a.h".into())]) {
        let main = |more| subject.source(&format!("#include \"a.h\"\n{more}"));
        project.write(subject.file("a"), main(format!("// {victim}")));
        project.write("a.h", value(1));
        let mut line = subject.line(&subject.file("a"), "out", &[]);
        let bare = project.effect_of(project.command(&line[0]).args(&line[1..]));
        let body = format!(
            "[ $1 = --version ] && exec {0} $1\nkill -STOP $$; {0} \"$@\"; kill -STOP $$",
            line[0]
        );
        line[0] = project.script(line[0].rsplit('/').next().unwrap(), &body);
        let edited = if victim == "a.h" { value(2) } else { subject.source(&value(2)) };
        let saves = [edited.into_bytes(), project.read(&victim)];

        run_with_stops(&project, &line, |stop| drop(project.write(&victim, &saves[stop])));
        let expected = bare.files[&project.path("out.bin")].clone().unwrap();
        assert_ne!(project.read("out.bin"), *expected);
        run_with_stops(&project, &line, |_| {});
        assert_eq!(project.read("out.bin"), *expected);
        project.delete("out.bin");
    }
    project.assert_counts([0, 16, 0]);
}

#[test]
fn a_header_that_is_saved_all_the_time_poisons_nothing() {
    let projects = [Project::new(), portable::project()];
    for (project, subject) in projects.iter().flat_map(|it| QUICK.map(|subject| (it, subject))) {
        project.write(subject.file("a"), subject.source("#include \"a.h\""));
        let line = subject.line(&subject.file("a"), "out", &[]);
        let done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for round in (0..).take_while(|_| !done.load(Ordering::Relaxed)) {
                    project.write("a.h", value(round % 3));
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
            });
            (0..6).for_each(|_| drop(project.run(&words(&line))));
            done.store(true, Ordering::Relaxed);
        });
        for number in 0..3 {
            project.write("a.h", value(number));
            assert_eq!(project.compare(&line).0.status, Some(0));
        }
    }
}

#[test]
fn two_branches_with_one_main_file_compile_at_the_same_moment() {
    let project = Project::new();
    for subject in [Glslc, Glslang, DxcSpirv, Clang, Slangc] {
        let line = subject.line(&subject.file("src/a"), "out", &[]);
        let count = if subject == Slangc { 2 } else { 4 };
        let branches: Vec<_> =
            (0..count).map(|n| project.path(format!("{subject:?}{n}"))).collect();
        for (number, branch) in branches.iter().enumerate() {
            project.write(branch.join(subject.file("src/a")), subject.source("#include \"a.h\""));
            project.write(branch.join("src/a.h"), value(number % 2));
        }
        let start = |branch| {
            let mut client = project.client(&words(&line));
            client.current_dir(branch).stdout(Stdio::null()).spawn().unwrap()
        };
        for mut client in branches.iter().map(start).collect::<Vec<_>>() {
            assert!(client.wait().unwrap().success());
        }
        for branch in &branches {
            // Bare, it writes what is there already.
            let bare =
                project.effect_of(project.command(&line[0]).args(&line[1..]).current_dir(branch));
            assert_eq!((bare.status, bare.files), (Some(0), [].into()), "{subject:?}");
        }
    }
    project.assert_counts([8, 10, 0]);
}

#[test]
fn a_source_that_uses_the_clock_is_not_stored() {
    let project = Project::new();
    let pasted = "#define JOIN(a, b) a##b\n#define VALUE JOIN(__TI, ME__)[7]";
    for (subject, directives) in [
        (Clang, "#include \"date.h\""),
        (Clang, pasted),
        (DxcSpirv, "#define VALUE 1\n#ifdef __DATE__\n#endif"),
    ] {
        project.write("date.h", "#define VALUE __DATE__[0]\n");
        project.write(subject.file("a"), subject.source(directives));
        for _ in 0..2 {
            project.succeed(&words(&subject.line(&subject.file("a"), "out", &[])));
        }
    }
    assert_eq!(project.stats()["not_stored_reasons"]["the source uses the date or time"], 6);
}

#[test]
fn an_output_that_could_not_be_written_is_not_remembered_as_absent() {
    let projects = [Project::new().with_env("SHADERCACHE_COLD", "1"), portable::project()];
    for (project, subject) in projects.iter().flat_map(|it| QUICK.map(|subject| (it, subject))) {
        project.write(subject.file("a"), subject.source(&value(1)));
        let line = subject.line(&subject.file("a"), "missing/out", &[]);
        project.compare(&line);
        fs::create_dir(project.path("missing")).unwrap();
        assert!(!project.miss_then_hit(&line).files.is_empty());
        project.delete("missing");
        project.compare(&line);
    }
}

#[test]
fn a_header_that_the_compile_overwrites_is_still_an_input() {
    for project in [Project::new(), portable::project()] {
        project.write("a.hlsl", DxcSpirv.source("#include \"out.bin\""));
        for number in 0..2 {
            project.write("out.bin", value(number));
            assert_eq!(project.compare(&DxcSpirv.line("a.hlsl", "out", &[])).0.status, Some(0));
        }
    }
}
