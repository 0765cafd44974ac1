//! Results, and what they are shared with.

use super::{Caller, Sources, callback, table};
use crate::launcher::subjects::Subject::{self, *};
use crate::launcher::subjects::{value, words};
use crate::support::tool;
use shadercache_client::library::{Error, Files, Request};

const SUBJECTS: [Subject; 7] = [Glslc, Glslang, DxcSpirv, Dxil, DxcDepfile, Slangc, Clang];

/// A source with a warning, whose value comes from a search folder and through a subfolder.
pub fn shader(subject: Subject, number: usize) -> (Vec<String>, Sources) {
    let source = format!("src/{}", subject.file("a"));
    let text = subject.source(&format!("{}#include \"lib/top.h\"", subject.warning()));
    let sources = vec![
        (source.clone(), text),
        ("inc/lib/top.h".into(), "#include \"../value.h\"\n".into()),
        ("inc/value.h".into(), value(number)),
        ("inc/unused.h".into(), "#error\n".into()),
    ];
    (subject.line(&source, "out", &["-Iinc"]), sources)
}

#[test]
fn each_compiler_gives_its_own_result_warm_and_shares_entries_with_the_launcher() {
    for subject in SUBJECTS {
        let caller = Caller::new();
        let (line, sources) = shader(subject, 1);
        let miss = caller.like_bare(&line, &sources, table(&sources));
        assert_eq!((miss.status, miss.hit, &miss.notice[..]), (0, false, ""), "{subject:?}");
        assert_eq!(miss.inputs, [&sources[0].0[..], "inc/lib/top.h", "inc/value.h"]);
        assert!(miss.program == line[0][..] && miss.toolchain_digest.is_some());
        assert_eq!(caller.project.counter("resident_compiles"), 1, "{subject:?}");
        let hit = caller.compile(&line, table(&sources));
        assert!(hit.hit, "{subject:?}");
        assert_eq!((hit.outputs, hit.stderr, hit.inputs), (miss.outputs, miss.stderr, miss.inputs));
        assert!(caller.on_disk(&sources, |project| project.compare(&line).1), "{subject:?}");

        let (_, edited) = shader(subject, 2);
        caller.on_disk(&edited, |project| project.succeed(&words(&line)));
        assert!(caller.like_bare(&line, &edited, table(&edited)).hit, "{subject:?}");

        let (_, edited) = shader(subject, 3);
        let asked = caller.like_bare(&line, &edited, callback(&edited));
        assert_eq!((asked.hit, &asked.notice[..]), (false, ""), "{subject:?}");
        assert!(caller.compile(&line, callback(&edited)).hit, "{subject:?}");
    }
}

#[test]
fn what_a_call_answers_ahead_of_time_is_that_calls_own() {
    let caller = Caller::new();
    let mut seen = Vec::new();
    for (number, is_shadowed) in [1, 1, 1, 2, 1, 2, 2, 1].into_iter().zip([0, 0, 0, 0, 0, 0, 1, 0])
    {
        let (line, mut sources) = shader(Glslc, number);
        sources.extend((is_shadowed == 1).then(|| ("src/lib/top.h".into(), value(7))));
        let hit = caller.like_bare(&line, &sources, table(&sources)).hit;
        assert_eq!(hit, seen.contains(&sources));
        seen.push(sources);
    }
}

#[test]
fn a_failure_has_the_compilers_words_and_a_new_header_hides_the_old_one() {
    let caller = Caller::new();
    for subject in [Glslc, DxcSpirv, Clang] {
        let (line, mut sources) = shader(subject, 1);
        caller.compile(&line, table(&sources));
        sources.push(("src/lib/top.h".into(), value(2)));
        assert!(!caller.like_bare(&line, &sources, table(&sources)).hit);
        sources.push(("src/lib/top.h".into(), "#error broken\n".into()));
        assert_ne!(caller.like_bare(&line, &sources, table(&sources)).status, 0);
    }
}

#[test]
fn debug_information_entry_points_modules_and_absolute_paths_are_the_compilers_own() {
    let caller = Caller::new();
    let absolute = |name: &str| caller.project.path(name).to_str().unwrap().to_owned();
    let (_, sources) = shader(Glslc, 1);
    let sources: Sources =
        sources.into_iter().map(|(path, text)| (absolute(&path), text)).collect();
    let line = Glslc.line(&absolute("src/a.comp"), &absolute("o"), &["-g", "-I", &absolute("inc")]);
    assert_eq!(
        caller.like_bare(&line, &sources, callback(&sources)).inputs[2],
        absolute("inc/value.h")[..]
    );

    let source = |path: &str, text: &str| (path.to_owned(), text.to_owned());
    let sources = vec![
        source("p.hlsl", "float4 Shade() : SV_Target { return N; }\n"),
        source("flags", "-DVALUE=2"),
        source("a.cl", &Clang.source("")),
        source("m.slang", "public static const int VALUE = 4;\n"),
        source("a.slang", &Slangc.source("import m;")),
        source("a.wgsl", "@compute @workgroup_size(1) fn main() {}\n"),
    ];
    for line in [
        [
            Dxil.program().as_str(),
            "-T",
            "ps_6_0",
            "-E",
            "Shade",
            "-DN=2",
            "p.hlsl",
            "-Fo",
            "p.dxil",
        ]
        .map(String::from)
        .to_vec(),
        Clang.line("a.cl", "out", &["@flags"]),
        Slangc.line("a.slang", "out", &[]),
        vec![tool("naga/bin/naga"), "a.wgsl".into(), "a.spv".into()],
    ] {
        let miss = caller.like_bare(&line, &sources, callback(&sources));
        assert_eq!((miss.status, &miss.notice[..]), (0, ""), "{line:?}");
        assert!(caller.compile(&line, callback(&sources)).hit, "{line:?}");
    }
}

#[test]
fn the_disk_is_read_only_under_the_given_folders_and_after_memory() {
    let caller = Caller::new();
    let (line, sources) = shader(Glslc, 1);
    let from_memory = caller.compile(&line, table(&sources)).outputs;
    let (_, on_disk) = shader(Glslc, 2);
    caller.on_disk(&on_disk, |project| {
        let source = Files::default().with_file(&sources[0].0, sources[0].1.clone());
        assert_eq!(caller.compile(&line, source.clone()).status, 1);
        let mixed = source.with_folder("inc");
        let bare =
            project.assert_like_bare(&words(&line), 0).files[&project.path("out.bin")].clone();
        assert_eq!(
            caller.compile(&line, mixed.clone()).output("out.bin").unwrap()[..],
            bare.unwrap()
        );
        let replaced =
            mixed.with_callback(|path| (path == b"inc/value.h").then(|| value(1).into()));
        assert_eq!(caller.compile(&line, replaced).outputs, from_memory);
        assert!(!project.path("out.bin").exists());
    });
}

#[test]
fn a_comment_in_a_header_is_cut_off_and_a_hit_can_be_rechecked() {
    let caller = Caller::with(|settings| settings.preferences.recheck = 1.0);
    let (mut line, mut sources) = shader(Glslc, 1);
    line.push("-O".into());
    assert_eq!([(); 2].map(|()| caller.compile(&line, table(&sources)).hit), [false, true]);
    assert_eq!(caller.project.counter("rechecks"), 1);

    let caller = Caller::new();
    caller.compile(&line, table(&sources));
    sources[2].1 += "// A comment\n";
    assert!(!caller.like_bare(&line, &sources, table(&sources)).hit);
    assert_eq!(caller.project.counter("cutoffs"), 1);
}

#[test]
fn a_bad_request_is_refused_with_its_cause() {
    let caller = Caller::with(|it| it.preferences.limits.file_bytes = 1000);
    let files = Files::default()
        .with_file("large.h", " ".repeat(1001))
        .with_file("a.comp", Glslc.source("#include \"large.h\""))
        .with_file("b.comp", Glslc.source("#include \"cycle.h\""))
        .with_file("cycle.h", "#include \"cycle.h\"\n");
    for (line, cause) in [
        ("", "no command"),
        ("glslc none.comp", "none.comp is not among the files"),
        ("glslc a\0.comp", "NUL"),
        ("glslc -fshader-stage=comp - -o -", "no standard input"),
        ("glslc large.h", "SHADERCACHE_MAX_FILE_SIZE"),
        ("glslc a.comp", "SHADERCACHE_MAX_FILE_SIZE"),
        ("glslc b.comp", "SHADERCACHE_MAX_INCLUDE_DEPTH"),
    ] {
        let result = caller.library.compile(&Request::new(line.split_whitespace(), files.clone()));
        assert!(
            matches!(&result, Err(Error::Invalid(it)) if it.contains(cause)),
            "{line}: {result:?}"
        );
    }
    let missing = caller.library.compile(&Request::new(["no-compiler"], files));
    assert_eq!(missing, Err(Error::Failed("no-compiler: no such compiler or command".into())));
}
