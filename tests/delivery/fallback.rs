//! Where the cache cannot serve a compile, it runs as it would without us.

use super::{cached, split};
use crate::launcher::subjects::words;
use crate::support::{FRAGMENT, Project, repository, text};
use crate::workers::faulty_glslc;
use std::os::unix::process::ExitStatusExt;

const MANIFEST: &str = "[[shader]]\nsource = 'a.frag'\ncompiler = 'glslc'\noutput = 'own.spv'\n";

/// A shader with ten headers. Returns bare glslc's result too.
fn with_headers() -> (Project, Vec<u8>) {
    let project = Project::new();
    let includes = (0..10).map(|header| format!("#include \"{header}.h\"\n"));
    project.write("a.frag", FRAGMENT.to_owned() + &String::from_iter(includes));
    for header in 0..10 {
        project.write(format!("{header}.h"), " ".repeat(1000));
    }
    project.write("m.toml", MANIFEST);
    let bare = project.command("glslc").args(["a.frag", "-o", "-"]).output().unwrap().stdout;
    (project, bare)
}

#[test]
fn past_a_limit_of_size_every_interface_compiles_uncached_and_names_the_limit() {
    let (project, bare) = with_headers();
    project.write("pipeline.toml", "[[shader]]\nsource = 'a.frag'\noutput = 'built.spv'\n");
    project.succeed(&words(&split("--src a.frag --target spirv --out built.spv -- -DUNLIMITED")));
    let built = project.read("built.spv");
    let entries = project.counter("entries");
    for (setting, value) in [
        ("SHADERCACHE_MAX_FILE_SIZE", "100"),
        ("SHADERCACHE_MAX_FILE_SIZE", "900"),
        ("SHADERCACHE_MAX_FILES", "10"),
        ("SHADERCACHE_MAX_INPUT_SIZE", "8K"),
        ("SHADERCACHE_MAX_RESULT_SIZE", "100"),
    ] {
        for (cold, line, output, expected) in [
            ("0", "glslc a.frag", "a.spv", &bare),
            ("1", "glslc a.frag", "a.spv", &bare),
            ("0", "batch m.toml", "out/own.spv", &bare),
            ("1", "batch m.toml", "out/own.spv", &bare),
            ("0", "batch pipeline.toml", "out/built.spv", &built),
            ("0", "--src a.frag --target spirv --out a.spv", "a.spv", &built),
        ] {
            project.delete(output);
            let mut command = project.client(&words(&split(line)));
            let ran = command.env(setting, value).env("SHADERCACHE_COLD", cold).output().unwrap();
            let said = text(&ran.stderr);
            let case = format!("{setting}={value}, cold {cold}, {line}: {said}");
            assert!(ran.status.success() && project.read(output) == *expected, "{case}");
            assert!(said.lines().count() == 1 && said.contains(setting), "{case}");
        }
    }
    assert_eq!(project.counter("entries"), entries);
}

#[test]
fn the_bare_compiler_inherits_our_callers_signals_and_descriptors() {
    let project = Project::new();
    let glslc = project.outside("glslc");
    let glslc = project.install("/usr/bin/grep", glslc.to_str().unwrap());
    let line = split(&format!("{glslc} -shE ^Sig(Ign|Blk) /proc/self/status"));
    let descriptors = split(&format!("{glslc} -sl flags /proc/self/fdinfo/0 /proc/self/fdinfo/2"));
    for (line, script) in [
        (&line, "exec \"$@\""),
        (&line, "exec env --ignore-signal=CHLD,HUP,PIPE,XFSZ --block-signal=USR1 \"$@\""),
        (&descriptors, "exec \"$@\" 2>&-"),
        (&descriptors, "exec \"$@\" <&-"),
    ] {
        let shown = |line: &[String]| {
            let ran = project.command("sh").args(["-c", script, "sh"]).args(line).output();
            text(&ran.unwrap().stdout)
        };
        let bare = shown(line);
        assert!(!bare.is_empty());
        assert_eq!(shown(&cached(line)), bare, "{script}");
    }
    project.assert_counts([0, 0, 4]);
}

#[test]
fn the_launcher_dies_of_the_signal_that_ended_the_compiler() {
    let project = Project::new();
    project.write("a.frag", "crash");
    assert_eq!(project.run(&[&faulty_glslc(&project, &[]), "a.frag"]).status.signal(), Some(6));
    for (end, expected) in [("kill -SEGV $$", (None, Some(11))), ("exit 139", (Some(139), None))] {
        let script = project.script("glslc", &format!("[ $1 = --version ] || {end}"));
        let status = project.run(&[&script, "a.frag"]).status;
        assert_eq!((status.code(), status.signal()), expected, "{end}");
    }
}

#[test]
fn few_descriptors_fail_no_compile() {
    let (project, bare) = with_headers();
    project.succeed(&["glslc", "a.frag"]);
    for limit in [5, 6, 8, 10, 12, 14] {
        for flag in [format!("-DMISS{limit}"), "-DUNCACHED=__DATE__".into()] {
            project.delete("a.spv");
            let mut command = project.command("prlimit");
            command.arg(format!("--nofile={limit}")).env("SHADERCACHE_COLD", "1");
            let ran =
                command.args(cached(&split(&format!("glslc a.frag {flag}")))).output().unwrap();
            assert_eq!((ran.status.code(), text(&ran.stderr)), (Some(0), "".into()), "{limit}");
            assert_eq!(project.read("a.spv"), bare);
        }
    }
}

#[test]
fn without_seccomp_a_batch_is_cached_or_its_depfile_has_it_run_again() {
    let (project, bare) = with_headers();
    let project = project.with_env("SHADERCACHE_COLD", "1");
    let refuse = repository().join("tests/tools/without_seccomp.c");
    let refuse = project.build_program("without-seccomp", &refuse, &[]);
    for _ in 0..2 {
        project.delete("out");
        let ran = project.command(&refuse).args(cached(&split("batch m.toml"))).output().unwrap();
        assert!(ran.status.success(), "{}", text(&ran.stderr));
        assert_eq!(project.read("out/own.spv"), bare);
        assert!(text(&project.read("out/m.toml.d")).contains(" 9.h"));
    }
    let jobs = project.counter("misses");
    project.assert_counts([jobs, jobs, 0]);
    // What is not stored may have read more than the depfile lists, so that has it run again.
    let wrapper = project.script("glslc", "exec /usr/bin/glslc \"$@\"");
    let path = format!("{}:/usr/bin:/bin", wrapper.trim_end_matches("/glslc"));
    let mut refused = project.command(&refuse);
    assert!(
        refused.env("PATH", path).args(cached(&split("batch m.toml"))).status().unwrap().success()
    );
    assert!(text(&project.read("out/m.toml.d")).contains(" 9.h"));
    project.write("Makefile", "out/own.spv:\n\t@echo again\ninclude out/m.toml.d\n");
    assert_eq!(project.command("make").output().unwrap().stdout, b"again\n");
}

#[test]
fn no_input_of_a_batch_is_overwritten_through_a_link_or_as_its_depfile() {
    let project = Project::new();
    let manifest = "[[shader]]\ncompiler = 'glslc'\nsource = 'src/a.frag'\noutput = 'a.frag'\n";
    project.write("m.toml", manifest);
    project.write("src/a.frag", FRAGMENT);
    project.link("linked", "src");
    for options in [["-o", "linked"], ["--depfile", "linked/a.frag"], ["--depfile", "m.toml"]] {
        let said = project.fail(&[&["batch", "m.toml"], &options[..]].concat());
        assert!(said.contains("is an input, and would be overwritten"), "{said}");
        assert_eq!(text(&project.read("src/a.frag")), FRAGMENT);
        assert_eq!(text(&project.read("m.toml")), manifest);
    }
}

#[test]
fn an_output_whose_name_ends_in_a_slash_is_left_to_the_compiler() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    for output in ["a.spv", "new.spv/"] {
        project.assert_like_bare(&["glslangValidator", "-V", "a.frag", "-o", output], 1);
    }
}
