//! Early cutoff for dxc and clang, whose first part is a command that the client runs.

use super::subjects::{Subject, Subject::*, words};
use crate::support::{CLIENT, Effect, Project};
use fastrand::Rng;

const SUBJECTS: [Subject; 3] = [Dxil, DxcSpirv, Clang];
const HEADER: &str = "static int twice(int x) { return 2 * x; }\n#define VALUE twice(3)\n";

/// Compiles `TOP/a.EXTENSION` with the optimiser on.
fn line(subject: Subject, top: &str, more: &[&str]) -> Vec<String> {
    let source = subject.file(&format!("{top}a"));
    let mut line = subject.line(&source, &format!("{top}out"), more);
    line.retain(|word| word != "-O0");
    line
}

fn project_of(subject: Subject, header: &str) -> Project {
    let project = Project::new();
    project.write("h.h", header);
    project.write(subject.file("a"), subject.source("#include \"h.h\""));
    project
}

/// The command must do what the bare compiler does. Also returns whether it was cut off.
#[track_caller]
fn compare(project: &Project, line: &[String]) -> (Effect, bool) {
    let cutoffs = project.counter("cutoffs");
    let (effect, _) = project.compare(line);
    (effect, project.counter("cutoffs") > cutoffs)
}

#[track_caller]
fn after_edit(project: &Project, header: &str, line: &[String]) -> (Effect, bool) {
    project.write("h.h", header);
    compare(project, line)
}

#[test]
fn an_edit_that_changes_nothing_is_cut_off_and_then_hits() {
    for subject in SUBJECTS {
        let (project, plain) = (project_of(subject, HEADER), line(subject, "", &[]));
        assert!(!compare(&project, &plain).1);
        for start in ["// one\n", "/* two\n\n */\n\n", "#define UNUSED 1\n", "#if 0\nbad\n#endif\n"]
        {
            let (effect, is_cut_off) = after_edit(&project, &format!("{start}{HEADER}"), &plain);
            assert!(is_cut_off, "{subject:?}: {start}");
            project.assert_hit(&plain, &effect);
        }
        assert!(compare(&project, &line(subject, "", &["-DIDLE=1"])).1);
        assert!(!after_edit(&project, &HEADER.replace('3', "4"), &plain).1);
    }
}

#[test]
fn another_checkout_is_cut_off_too() {
    let project = Project::new();
    for (top, comment, expected) in [("one", "", false), ("t wö/x", "// new\n", true)] {
        project.write(format!("{top}/h.h"), format!("{comment}{HEADER}"));
        project.write(format!("{top}/a.hlsl"), Dxil.source("#include \"h.h\""));
        let top = format!("{}/", project.path(top).display());
        assert_eq!(compare(&project, &line(Dxil, &top, &[])).1, expected);
    }
}

#[test]
fn a_batch_is_cut_off_too() {
    let project = project_of(Dxil, HEADER);
    let manifest = format!(
        "[[shader]]\nsource = 'a.hlsl'\ncompiler = '{}'\nstage = 'cs_6_0'\noutput = 'a.bin'\n",
        Dxil.program()
    );
    project.write("m.toml", manifest);
    project.succeed(&["batch", "m.toml"]);
    let built = project.read("out/a.bin");
    project.delete("out/a.bin");
    project.write("h.h", format!("// new\n{HEADER}"));
    project.succeed(&["batch", "m.toml"]);
    assert_eq!((project.read("out/a.bin"), project.counter("cutoffs")), (built, 1));
}

#[test]
fn diagnostics_and_line_numbers_are_those_of_the_new_source() {
    for subject in SUBJECTS {
        let (project, plain) = (project_of(subject, HEADER), line(subject, "", &[]));
        let warns =
            format!("{HEADER}static int idle(int x) {{ if (x = 1) return 1; return 0; }}\n");
        for header in [&warns, "#define VALUE here\nstatic const int here = __LINE__;\n"] {
            let header = header.replace(
                "static const",
                if subject == Clang { "constant" } else { "static const" },
            );
            let (old, _) = after_edit(&project, &header, &plain);
            let (new, _) = after_edit(&project, &format!("\n{header}"), &plain);
            assert!(old.status == Some(0) && old != new, "{old:?}");
        }
        after_edit(&project, HEADER, &plain);
        let broken = format!("{HEADER}static int idle() {{ return undeclared; }}\n");
        assert_ne!(after_edit(&project, &broken, &plain).0.status, Some(0));
    }
}

#[test]
fn clang_is_cut_off_after_an_unused_function_with_a_warning() {
    for flags in ["--target=spir64 -c -emit-llvm", "--target=nvptx64--nvidiacl -S"] {
        let project = project_of(Clang, HEADER);
        let line =
            Vec::from_iter(format!("clang-22 {flags} -MD a.cl").split(' ').map(String::from));
        compare(&project, &line);
        let header = format!("static int idle(int x) {{ if (x = 1) x++; return x; }}\n{HEADER}");
        let (effect, is_cut_off) = after_edit(&project, &header, &line);
        assert!(is_cut_off && !effect.stderr.is_empty(), "{effect:?}");
    }
}

#[test]
fn a_warning_that_a_macro_hid_appears_when_the_macro_is_written_out() {
    let header = |test: &str| {
        format!(
            "#define IS(a, b) (a==b)\n{HEADER}int idle(int x) {{ if ({test}) x++; return x; }}\n"
        )
    };
    let (project, line) = (project_of(DxcSpirv, HEADER), line(DxcSpirv, "", &[]));
    assert!(after_edit(&project, &header("IS(x, 1)"), &line).0.stderr.is_empty());
    assert!(!after_edit(&project, &header("(x==1)"), &line).0.stderr.is_empty());
}

#[test]
fn what_dxc_reads_after_preprocessing_comes_out_right() {
    let signature = |slot| format!("#define RS \"UAV(u0), CBV(b{slot})\"\n{HEADER}");
    let order = |name: &str, order: &str| {
        format!(
            "#define {name} {order}\n#pragma pack_matrix({name})\n\
             cbuffer C {{ int2x3 m; }}\n#define VALUE m[1][0]\n"
        )
    };
    let moved = [HEADER.into(), format!("// new\n{HEADER}")];
    for (flags, headers) in [
        (&["-rootsig-define", "RS"][..], [signature(1), signature(2)]),
        (&["-T", "rootsig_1_1", "-E", "RS"], [signature(1), signature(2)]),
        (&[], [order("ORDER", "row_major"), order("ORDER", "column_major")]),
        (&[], [order("row_major", "row_major"), order("row_major", "column_major")]),
        (&["-Zi", "-Qembed_debug"], moved.clone()),
        (&["-Zi", "-Zss", "-Qstrip_debug"], moved),
    ] {
        let (project, line) = (project_of(Dxil, HEADER), line(Dxil, "", flags));
        let [old, new] = headers.map(|header| after_edit(&project, &header, &line).0);
        assert!(old.status == Some(0) && old.files != new.files, "{flags:?}: {old:?}");
    }
}

#[test]
fn a_library_that_only_the_remainder_uses_is_keyed() {
    let project = project_of(Dxil, HEADER);
    let libraries = project.outside("libraries");
    let project = project.with_env("LD_LIBRARY_PATH", libraries.to_str().unwrap());
    let line = line(Dxil, "", &[]);
    let empty = project.write(project.outside("empty.c"), "");
    let library = project.build_program("libdxil.so", &empty, &["-shared"]);
    project.install(&library, libraries.join("other.so").to_str().unwrap());
    compare(&project, &line);
    assert!(after_edit(&project, &format!("\n{HEADER}"), &line).1);
    project.install(&library, libraries.join("libdxil.so").to_str().unwrap());
    assert!(!after_edit(&project, &format!("\n\n{HEADER}"), &line).1);
}

/// Lines that go into the header at random places. `@` stands for a small number.
#[rustfmt::skip]
const SNIPPETS: [&str; 17] = [
    "", "// note @", "/* note @\n */", "#define UNUSED @", "#if 0\nbad @\n#endif", "#include \"e.h\"",
    "#undef STEP\n#define STEP @", "#undef STEP\n#define STEP __LINE__", "#warning mind @",
    "#ifdef IDLE\n#undef STEP\n#define STEP 7\n#endif",
    "#ifdef __spirv__\n#undef STEP\n#define STEP 1@\n#endif",
    "static int idle@(int x) { return x; }",
    "static int hidden@(int x) { if (IS(x, 1)) x++; return x; }",
    "static int hidden@(int x) { if ((x==1)) x++; return x; }",
    "static int broken@() { return undeclared; }", "struct S@ { int x; };", "#line @0",
];

fn header_of(lines: &[String]) -> String {
    let (first, second) = lines.split_at(lines.len() / 2);
    format!(
        "#define IS(a, b) (a==b)\n#define STEP 1\n{}\nstatic int step_of(int x) {{ return x * STEP; }}\n\
         {}\n#define VALUE step_of(o[1]) + STEP\n",
        first.join("\n"),
        second.join("\n"),
    )
}

/// `DIFFERENTIAL_STEPS` and `DIFFERENTIAL_SEED` choose a longer or another run.
fn differential(subjects: &[Subject]) {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (steps, seed): (u64, u64) =
        (number("DIFFERENTIAL_STEPS", 40), number("DIFFERENTIAL_SEED", 1));
    let mut random = Rng::with_seed(seed);
    let mut project = Project::new();
    let tops = ["a", "deep/b"].map(|name| project.path(name));
    let (mut subject, mut flags, mut lines) = (subjects[0], Vec::new(), Vec::new());
    for step in 0..steps {
        if step % 20 == 0 {
            subject = *random.choice(subjects).unwrap();
            let strict = if subject == Clang { "-Werror" } else { "-WX" };
            let choices = ["-O1", strict, subject.debug_flag(), "", "", "", ""];
            flags = vec![random.choice(choices).filter(|_| step > 0).unwrap_or_default()];
            // A value of its own, so that a long run does not end in nothing but hits.
            lines = vec![format!("#undef STEP\n#define STEP {step}")];
        }
        // Half of the edits leave even the preprocessed text as it was.
        let snippets = if random.bool() { &SNIPPETS[..6] } else { &SNIPPETS[..] };
        let snippet = random.choice(snippets).unwrap();
        let mut edited = lines.clone();
        match random.usize(..4) {
            0 if edited.len() > 1 => drop(edited.remove(random.usize(..edited.len()))),
            _ => {
                let number = random.usize(1..4).to_string();
                let snippet = snippet.replace('@', &number);
                edited.insert(random.usize(..=edited.len()), snippet);
            }
        }
        project.root.clone_from(random.choice(&tops).unwrap());
        project.write("h.h", header_of(&edited));
        project.write("e.h", "// empty\n");
        project.write(subject.file("a"), subject.source("#include \"h.h\""));
        let define = random.choice(["", "", "-DIDLE", "-DOTHER"]).unwrap();
        let line = line(subject, "", &[&flags[..], &[define]].concat());
        let bare = project.effect_of(project.command(&line[0]).args(&line[1..]));
        let cached = project.effect_of(&mut project.client(&words(&line)));
        assert_eq!(cached, bare, "seed {seed}, step {step}: {line:?}\n{}", header_of(&edited));
        if bare.status == Some(0) {
            lines = edited;
        }
    }
    let stats = project.stats();
    eprintln!("{subjects:?}, {steps} steps: {stats:#}");
    assert!(stats["cutoffs"].as_u64().unwrap() > steps / 10, "{stats:#}");
}

#[test]
fn differential_of_small_edits_through_dxc() {
    differential(&[Dxil, DxcSpirv]);
}

#[test]
fn differential_of_small_edits_through_clang() {
    differential(&[Clang]);
}

#[test]
fn a_header_on_a_pipe_reaches_the_run_that_counts() {
    let descriptor = ("/dev/fd/7", "exec 7< <(cat h.h);");
    let fifo = ("../fifo", "rm -f ../fifo; mkfifo ../fifo; timeout 60 cp h.h ../fifo >&- 2>&- &");
    // Bare glslc opens a header twice, and so waits for ever on a FIFO.
    for (subject, recorder, (header, writer), is_flag) in [
        (Clang, "auto", descriptor, true),
        (Clang, "auto", descriptor, false),
        (Clang, "auto", fifo, false),
        (Clang, "portable", descriptor, true),
        (Clang, "portable", fifo, true),
        (Dxil, "auto", fifo, false),
        (Dxil, "portable", fifo, false),
        (Glslc, "auto", descriptor, false),
    ] {
        let project = project_of(subject, "#define VALUE 2\n");
        let project = project.with_env("SHADERCACHE_RECORDER", recorder);
        let (flags, include) = if is_flag {
            (&["-include", header][..], String::new())
        } else {
            (&[][..], format!("#include \"{header}\""))
        };
        let directives = format!("{include}\n#ifndef VALUE\n#define VALUE 1\n#endif");
        project.write(subject.file("a"), subject.source(&directives));
        let script = format!("{writer} timeout -s KILL 60 \"$@\"");
        let line = line(subject, "", flags);
        let run = |launcher| {
            let mut bash = project.command("bash");
            project.effect_of(bash.args(["-c", &script, "bash", launcher]).args(&line))
        };
        assert_eq!(run(CLIENT), run("env"), "{subject:?}, {recorder}, {header}");
    }
}

#[test]
fn the_producer_that_a_variable_puts_into_bitcode_is_keyed() {
    let (project, line) = (project_of(Clang, HEADER), line(Clang, "", &[]));
    let plain = compare(&project, &line).0;
    let named = compare(&project.with_env("LLVM_OVERRIDE_PRODUCER", "studio"), &line).0;
    assert_ne!(plain, named);
}
