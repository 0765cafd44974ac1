//! Programs that others wrote.

use super::programs::like_unhooked;
use crate::support::{Project, text, tool};
use std::process::Command;

#[test]
fn the_shaderc_crates_own_tests_end_as_they_do_unhooked() {
    let project = Project::new();
    let tests = tool("shaderc-crate/tests");
    let verdicts = |command: &mut Command| {
        let printed = text(&command.arg("--test-threads=4").output().unwrap().stdout);
        let mut lines =
            Vec::from_iter(printed.lines().filter(|it| it.contains(" ... ")).map(String::from));
        lines.sort();
        lines
    };
    let bare = verdicts(&mut project.command(&tests));
    assert!(bare.iter().filter(|line| line.ends_with(" ok")).count() > 30, "{bare:?}");
    for _ in 0..2 {
        project.succeed(&["stats", "--zero"]);
        assert_eq!(verdicts(&mut project.client(&["hook", &tests])), bare);
    }
    // The misses that remain are the compiles that are meant to fail.
    let stats = project.stats();
    assert!(
        project.counter("hits") >= project.counter("entries") && project.counter("entries") > 20,
        "{stats:#}"
    );
    assert_eq!(stats["uncacheable"], 0);
}

/// The extension asks `dlsym` for whichever library the package has loaded, and uses `IDxcCompiler`.
#[test]
fn compushady_gets_the_same_bytes_and_errors() {
    let script = "import ctypes, glob, sys, importlib.util as util\n\
        spec = util.spec_from_file_location('dxc', *glob.glob(sys.argv[1] + '/dxc.*.so'))\n\
        dxc = util.module_from_spec(spec)\n\
        def show(body):\n \
            source = 'RWBuffer<uint> b; [numthreads(1, 1, 1)] void main() { %s; }' % body\n \
            try: print(dxc.compile(source, 'main', 1, 'cs_6_0').hex())\n \
            except Exception as error: print(error)\n\
        show('')\n\
        ctypes.CDLL(sys.argv[1] + '/libdxcompiler_x86_64.so', ctypes.RTLD_GLOBAL)\n\
        for body in ['b[0] = 1', 'b[0] = 2', 'undeclared']: show(body)";
    let project = Project::new();
    let printed =
        like_unhooked(&project, &["python3", "-c", script, &tool("dxc/compushady/backends")], 2);
    assert!(printed.starts_with("unable to load dxcompiler library\n03022307"), "{printed}");
    project.assert_counts([2, 4, 0]);
}

#[test]
fn slangc_writes_the_same_dxil() {
    let project = Project::new().with_env("LD_LIBRARY_PATH", &tool("dxc/lib"));
    project.write("a.slang", "RWBuffer<uint> b; [numthreads(1, 1, 1)] void main() { b[0] = 1; }");
    let slangc = tool("slang/slangtorch/bin/slangc");
    let line = "a.slang -entry main -stage compute -profile sm_6_0 -target dxil -o a.dxil";
    like_unhooked(&project, &Vec::from_iter([&slangc[..]].into_iter().chain(line.split(' '))), 2);
    project.assert_counts([1, 1, 0]);
}
