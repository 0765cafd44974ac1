//! Chained steps in a TOML manifest, and how `show` tells permutations apart.

use crate::support::processes::wait_until;
use crate::support::{Project, text};
use std::process::Stdio;

const MANIFEST: &str = "[[shader]]
source = 'a.comp'
compiler = 'glslangValidator'
args = ['--quiet']
matrix.N = [1, 2]
then = [{ compiler = 'spirv-opt', args = ['-O'] }, { compiler = 'spirv-cross', target = 'glsl' }]
";
const OUTPUT: &str = "out/a.comp.N_2.glsl";

fn project() -> Project {
    let project = Project::new();
    project.write("m.toml", MANIFEST);
    project.write("value.h", "#define VALUE 10\n");
    project.write(
        "a.comp",
        "#version 310 es\n#extension GL_GOOGLE_include_directive : enable\n#include \"value.h\"\n\
         layout(binding = 0) buffer B { int o; };\nvoid main() { int n = N; o = n * VALUE; }\n",
    );
    project
}

#[test]
fn each_step_gets_the_output_of_the_one_before_and_is_cached_by_itself() {
    let project = project();
    project.succeed(&["batch", "m.toml"]);
    project.assert_counts([0, 6, 0]);
    for line in [
        "glslangValidator -V -DN=2 a.comp -o 1.spv",
        "spirv-opt -O 1.spv -o 2.spv",
        "spirv-cross 2.spv --output 3.glsl",
    ] {
        let words = Vec::from_iter(line.split(' '));
        assert!(project.command(words[0]).args(&words[1..]).output().unwrap().status.success());
    }
    assert_eq!(text(&project.read(OUTPUT)), text(&project.read("3.glsl")));
    let depfile = text(&project.read("out/m.toml.d"));
    assert!(depfile.contains("value.h") && !depfile.contains(".spv"), "{depfile}");

    project.write("value.h", "#define VALUE 10 // with a comment\n");
    project.succeed(&["batch", "m.toml"]);
    project.assert_counts([4, 8, 0]);

    project.write("m.toml", MANIFEST.replace("'-O'", "'--no-such-pass'"));
    assert!(project.fail(&["batch", "m.toml"]).contains(&format!("failed to make {OUTPUT}")));
    assert_eq!(project.read(OUTPUT), project.read("3.glsl"));
}

#[test]
fn a_watch_carries_an_edit_through_every_step() {
    let project = project();
    let mut command = project.client(&["batch", "--watch", "m.toml"]);
    let mut watch = command.stdout(Stdio::null()).spawn().unwrap();
    let holds =
        |part| std::fs::read_to_string(project.path(OUTPUT)).is_ok_and(|it| it.contains(part));
    let built = std::panic::catch_unwind(|| {
        wait_until("the first round", || holds("= 20;"));
        project.write("value.h", "#define VALUE 11\n");
        wait_until("the edit arrives", || holds("= 22;"));
    });
    watch.kill().and_then(|()| watch.wait()).unwrap();
    built.unwrap();
}

#[test]
fn show_prints_the_options_of_each_permutation() {
    let project = project();
    let source = project.path("a.comp");
    for define in ["-DN=1", "-DN=1 + 1"] {
        project.succeed(&["glslc", define, source.to_str().unwrap(), "-o", "a.spv"]);
    }
    let shown = project.succeed(&["show", "a.comp"]);
    let mut options = Vec::from_iter(shown.lines().filter_map(|it| it.strip_prefix("Options   ")));
    options.sort_unstable();
    assert_eq!(options, ["glslc '-DN=1 + 1' <root 1>/a.comp", "glslc -DN=1 <root 1>/a.comp"]);
    assert_eq!(project.succeed(&["evict", "a.comp"]), "Evicted 2 entries.\n");
}
