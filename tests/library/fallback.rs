//! A shader from memory is compiled wherever a local compiler can do it.

use super::compiling::shader;
use super::{Caller, Sources, callback, table};
use crate::launcher::subjects::Subject::{Clang, Glslc, Slangc};
use crate::launcher::subjects::value;
use crate::support::processes::{freeze, signal};
use rustix::process::Signal;

#[test]
fn a_daemon_that_is_stopped_killed_or_frozen_costs_no_compile() {
    let caller = Caller::new();
    let (line, sources) = shader(Glslc, 1);
    let first = caller.like_bare(&line, &sources, table(&sources));
    caller.project.succeed(&["stop"]);
    assert!(caller.compile(&line, table(&sources)).hit);
    signal(caller.project.daemon_pid(), Signal::KILL);
    assert_eq!(caller.compile(&line, table(&sources)).outputs, first.outputs);

    let daemon = caller.project.daemon_pid();
    freeze(daemon);
    let alone = caller.library.compile(&caller.request(&line, callback(&sources)));
    signal(daemon, Signal::CONT);
    let alone = alone.unwrap();
    assert_eq!((alone.outputs, alone.hit), (first.outputs, false));
    assert_eq!(alone.notice, "not cached: the daemon does not answer");
}

#[test]
fn with_no_daemon_at_all_the_bare_compiler_runs_on_copies() {
    let caller = Caller::with(|settings| settings.daemon = Some("/nowhere/shadercached".into()));
    let (line, sources) = shader(Glslc, 1);
    let compiled = caller.like_bare(&line, &sources, callback(&sources));
    assert!(compiled.notice.contains("cannot start shadercached"), "{}", compiled.notice);
    assert_eq!(compiled.inputs, ["src/a.comp", "inc/lib/top.h", "inc/value.h"]);

    let absolute = |name: &str| caller.project.path(name).to_str().unwrap().to_owned();
    let line =
        Glslc.line(&absolute("src/a.comp"), &absolute("o"), &[&format!("-I{}", absolute("inc"))]);
    assert_eq!(caller.like_bare(&line, &sources, table(&sources)).status, 0);

    // No scan of the sources finds these two files.
    let sources: Sources = vec![
        ("a.cl".into(), Clang.source("#define NAME(x) #x\n#include HEADER")),
        ("sub/value.h".into(), value(1)),
        ("a.slang".into(), Slangc.source("import m;")),
        ("m.slang".into(), "public static const int VALUE = 4;\n".into()),
    ];
    let by_macro = Clang.line("a.cl", "out", &["-DHEADER=NAME(sub/value.h)"]);
    for line in [by_macro, Slangc.line("a.slang", "out", &[])] {
        assert_eq!(caller.like_bare(&line, &sources, callback(&sources)).status, 0);
    }
}

#[test]
fn what_the_daemon_cannot_run_runs_bare_and_says_why() {
    let caller = Caller::new();
    let (_, sources) = shader(Glslc, 1);
    caller.project.stats();
    let wrapper = caller.project.script("glslc", "exec /usr/bin/glslc \"$@\"");
    let output = caller.project.path("a.txt").to_str().unwrap().to_owned();
    for (line, cause) in [
        (["glslc", "-E", "-Iinc", "src/a.comp", "-o", &output], "-E is not cached"),
        ([wrapper.as_str(), "-c", "-Iinc", "src/a.comp", "-o", "a.spv"], "through a wrapper"),
    ] {
        let compiled = caller.like_bare(&line, &sources, callback(&sources));
        assert!(compiled.status == 0 && compiled.notice.contains(cause), "{compiled:?}");
        assert_eq!(std::fs::read_dir(&caller.project.root).unwrap().count(), 0);
    }
    caller.project.assert_counts([0, 1, 1]);

    let caller = Caller::with(|settings| settings.disable = true);
    let (line, sources) = shader(Glslc, 1);
    caller.like_bare(&line, &sources, table(&sources));
    assert!(!caller.project.cache.exists());
}
