//! A source on standard input is keyed by its content, and is still whole for the bare compiler.

use super::subjects::{Subject::*, value};
use crate::support::{Effect, Project};
use std::io::Write;
use std::process::Command;

pub fn piped(project: &Project, command: &mut Command, input: &[u8]) -> Effect {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let input = input.to_vec();
    std::thread::spawn(move || writer.write_all(&input));
    project.effect_of(command.stdin(reader))
}

/// Returns what the bare command does, and how many of two calls through the cache were hits.
#[track_caller]
fn twice(project: &Project, line: &[&str], input: &[u8]) -> (Effect, u64) {
    let hits = project.counter("hits");
    let bare = piped(project, project.command(line[0]).args(&line[1..]), input);
    for _ in 0..2 {
        assert_eq!(piped(project, &mut project.client(line), input), bare, "{line:?}");
    }
    (bare, project.counter("hits") - hits)
}

#[test]
fn a_piped_source_and_its_headers_are_followed() {
    let project = Project::new();
    for (subject, flags) in [
        (Glslc, "-fshader-stage=comp -I. - -o a.spv -MD"),
        (NewGlslang, "--stdin -S comp -V -I. -o a.spv"),
        (Clang, "-x cl -c -emit-llvm --target=spir64 -I. - -o a.bc"),
    ] {
        let program = subject.program();
        let line: Vec<_> = [program.as_str()].into_iter().chain(flags.split(' ')).collect();
        let mut effects = Vec::new();
        for (header, directives) in
            [(1, "#include \"a.h\""), (2, "#include \"a.h\""), (2, &value(3))]
        {
            project.write("a.h", value(header));
            let (effect, hits) = twice(&project, &line, subject.source(directives).as_bytes());
            assert_eq!((effect.status, hits), (Some(0), 1), "{line:?}: {effect:?}");
            assert!(!effects.contains(&effect));
            effects.push(effect);
        }
        assert_eq!(twice(&project, &line, b"no shader").1, 0);
    }
}

#[test]
fn a_piped_module_is_cached_and_is_whole_again_when_the_tool_has_to_run() {
    let project = Project::new();
    project.write("a.comp", Glslc.source(&value(1)));
    project.succeed(&["glslc", "a.comp"]);
    let module = project.read("a.spv");
    assert_eq!(twice(&project, &["spirv-opt", "-O", "-", "-o", "-"], &module).1, 1);
    assert_eq!(twice(&project, &["spirv-dis", "-", "-o", "out/a.txt"], &module).1, 0);
    project.write("out/other", "");
    assert_eq!(twice(&project, &["spirv-dis", "-", "-o", "out/a.txt"], &module).1, 1);
    // A hit that cannot be written.
    project.delete("out");
    assert_ne!(twice(&project, &["spirv-dis", "-", "-o", "out/a.txt"], &module).0.status, Some(0));
}

#[test]
fn a_source_past_the_limit_reaches_the_compiler_whole() {
    let project = Project::new().with_env("SHADERCACHE_MAX_FILE_SIZE", "1K");
    let source = Glslc.source(&("// padding\n".repeat(20_000) + &value(1)));
    let line = ["glslc", "-fshader-stage=comp", "-", "-o", "-"];
    let (effect, hits) = twice(&project, &line, source.as_bytes());
    assert_eq!((effect.status, hits), (Some(0), 0));
}
