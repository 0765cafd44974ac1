//! libshaderc's C API.

use super::programs::{like_unhooked, linked, linked_with, shaderc_program, with_shader};
use crate::support::{Project, text, tool};
use bstr::ByteSlice;
use std::fs;

#[test]
fn a_hit_has_the_same_result_messages_and_callbacks_whether_linked_or_loaded() {
    let project = with_shader(Project::new());
    project.write("a.spvasm", "OpCapability Shader\nOpMemoryModel Logical GLSL450\n");
    let library = format!("-DLOADED=\"{}\"", tool("shaderc/lib/libshaderc.so.1"));
    let steps = ["a.frag", "function=assembly", "a.frag", "function=text", "a.frag", "a.spvasm"];
    for program in [linked(&project), shaderc_program(&project, "loaded", &[&library])] {
        let printed = like_unhooked(&project, &[&[&program[..]], &steps[..]].concat(), 2);
        assert!(printed.contains("a.frag: status 0, 1 warnings"), "{printed}");
        assert!(printed.contains("resolve c.h, type 1, from a.h, depth 2"), "{printed}");
    }
    project.assert_counts([12, 4, 0]);
    let shown = project.succeed(&["show", "a.frag"]);
    assert!(shown.contains("shaderc_compile_into_spv(") && shown.contains("  b.h\n"), "{shown}");
}

#[test]
fn another_answer_of_the_callback_is_a_miss_that_asks_nothing_twice() {
    let project = with_shader(Project::new());
    let line = [&linked(&project)[..], "a.frag"];
    like_unhooked(&project, &line, 1);
    for (file, content, cause) in [
        ("b.h", "#include <d.h>\n#define B 5.0\n", "b.h changed"),
        ("system/c.h", "#define C 7.0\n", "c.h changed"),
        ("c.h", "#define C 9.0\n", "c.h is new"),
        ("a.frag", "#version 310 es\nvoid main() {}\n", "the source a.frag changed"),
    ] {
        project.write(file, content);
        like_unhooked(&project, &line, 2);
        let explained = project.succeed(&["explain", "a.frag"]);
        assert!(explained.contains(cause), "{explained}");
    }
    fs::remove_file(project.path("c.h")).unwrap();
    let project = with_shader(project);
    like_unhooked(&project, &line, 1);
    project.assert_counts([5, 5, 0]);
}

#[test]
fn a_failure_is_the_librarys_own_and_is_not_stored() {
    let project = with_shader(Project::new());
    let program = linked(&project);
    like_unhooked(&project, &[&program, "a.frag"], 1);
    let printed = like_unhooked(&project, &[&program, "options=none", "a.frag"], 1);
    assert!(printed.contains("unexpected include directive"), "{printed}");
    fs::remove_file(project.path("system/d.h")).unwrap();
    assert!(like_unhooked(&project, &[&program, "a.frag"], 2).contains("no such file"));
    project.assert_counts([0, 4, 0]);
    assert_eq!(project.counter("entries"), 1);
}

#[test]
fn every_setter_and_each_of_its_values_is_in_the_key() {
    let project = with_shader(Project::new());
    project.write("b.frag", "#version 310 es\nvoid main() {}\n");
    let program = linked(&project);
    let printed = like_unhooked(&project, &[&program, "setters=b.frag"], 2);
    assert_eq!(printed.matches("b.frag: status 0").count(), 46);
    project.assert_counts([46, 46, 0]);
    project.succeed(&["stats", "--zero"]);
    let steps = "a.frag C=4.0 a.frag clone=it a.frag C=5.0 a.frag rounding=up a.frag".split(' ');
    like_unhooked(&project, &Vec::from_iter([&program[..]].into_iter().chain(steps)), 1);
    project.assert_counts([1, 4, 0]);
}

/// A copy of the real library, in which `old` has become `new`.
fn altered_library(project: &Project, folder: &str, old: &str, new: &str) -> String {
    let real = fs::read(tool("shaderc/lib/libshaderc.so.1")).unwrap();
    assert!(real.contains_str(old));
    let copy = project.outside(folder).join("libshaderc.so.1");
    fs::create_dir_all(project.outside(folder)).unwrap();
    fs::write(&copy, real.replace(old, new)).unwrap();
    copy.to_str().unwrap().into()
}

#[test]
fn a_setter_that_we_do_not_know_runs_uncached_in_a_program_that_has_it() {
    let project = with_shader(Project::new()).with_env("LD_LIBRARY_PATH", &tool("shaderc/lib"));
    // Both names have the same hash, so the loader finds the new one.
    let (old, new) =
        ("shaderc_compile_options_set_invert_y", "shaderc_compile_options_set_invesS_y");
    let library = altered_library(&project, "later", old, new);
    let (renamed, loaded) = (format!("-D{old}={new}"), format!("-DLOADED=\"{library}\""));
    let first = "-Wl,--disable-new-dtags";
    let user = linked_with(&project, "user", &library, &[first, &renamed]);
    like_unhooked(&project, &[&user, "a.frag", "invert=y", "a.frag"], 1);
    project.assert_counts([0, 0, 2]);
    assert_eq!(project.stats()["uncacheable_reasons"][format!("unknown flag {new}")], 2);
    let loader = shaderc_program(&project, "loader", &[&loaded, &renamed]);
    like_unhooked(&project, &[&loader, "a.frag", "invert=y", "a.frag"], 1);
    project.assert_counts([0, 1, 3]);
    let other = linked_with(&project, "other", &library, &[first, "-DWITHOUT_INVERT_Y"]);
    like_unhooked(&project, &[&other, "a.frag"], 1);
    project.assert_counts([1, 1, 3]);
}

#[test]
fn an_option_that_is_set_past_the_hook_never_gets_another_result() {
    let project = with_shader(Project::new());
    let (program, library) = (linked(&project), tool("shaderc/lib/libshaderc.so.1"));
    let plugin = |name: &str, code: &str| {
        let code = format!("#define _GNU_SOURCE\n#include <dlfcn.h>\n{code}");
        let source = project.write(format!("{name}.c"), &code);
        project.build_program(name, &source, &["-shared", "-fPIC", "-Wl,--no-as-needed", &library])
    };
    let setter = "shaderc_compile_options_set_optimization_level";
    let calling = |name: &str, function: &str| {
        let call = format!("((void (*)(void *, int)){function})(options, 2);");
        plugin(name, &format!("void {setter}(); void optimise(void *options) {{ {call} }}"))
    };
    let plain = like_unhooked(&project, &[&program, "a.frag"], 1);
    let deep = format!("deep={}", calling("deep", setter));
    let next = format!("plugin={}", calling("next", &format!("dlsym(RTLD_NEXT, \"{setter}\")")));
    for step in [deep, next] {
        assert_ne!(like_unhooked(&project, &[&program, &step, "a.frag"], 1), plain);
    }
    // An overlay's own `dlsym` hides every lookup from the hook.
    let real = "((void *(*)(void *, const char *))dlvsym(RTLD_NEXT, \"dlsym\", \"GLIBC_2.2.5\"))";
    let overlay = format!("void *dlsym(void *in, const char *name) {{ return {real}(in, name); }}");
    let mut hooked = project.client(&["hook", &program, "a.frag"]);
    assert!(
        hooked.env("LD_PRELOAD", plugin("overlay", &overlay)).output().unwrap().status.success()
    );
    project.assert_counts([0, 1, 3]);
}

#[test]
fn two_libraries_in_one_process_each_give_their_own_result() {
    let project = with_shader(Project::new()).with_env("LD_LIBRARY_PATH", &tool("shaderc/lib"));
    let real = tool("shaderc/lib/libshaderc.so.1");
    let altered = altered_library(&project, "other", "warning: ", "caution: ");
    // Another name lets the loader keep the two apart.
    let renamed = fs::read(&altered).unwrap().replace("libshaderc.so.1", "libshaderc.so.2");
    let altered = altered.replace(".so.1", ".so.2");
    fs::write(&altered, renamed).unwrap();
    let plugins = [("real", &real), ("altered", &altered)]
        .map(|(name, library)| linked_with(&project, name, library, &["-shared", "-fPIC"]));
    let loaders = [("loads-real", &real), ("loads-altered", &altered)].map(|(name, library)| {
        shaderc_program(&project, name, &["-shared", "-fPIC", &format!("-DLOADED=\"{library}\"")])
    });
    let host = "import ctypes as c, sys\nfor plugin in [c.CDLL(path) for path in sys.argv[1:]]:\n \
        plugin.main(2, (c.c_char_p * 2)(b'', b'a.frag'))";
    let all = plugins.iter().chain(&loaders).map(String::as_str);
    let printed =
        like_unhooked(&project, &Vec::from_iter(["python3", "-c", host].into_iter().chain(all)), 1);
    assert_eq!(
        [printed.matches("warning: ").count(), printed.matches("caution: ").count()],
        [2, 2]
    );
    project.assert_counts([2, 2, 0]);
}

#[test]
fn a_library_that_is_replaced_after_it_was_loaded_runs_uncached() {
    let project = with_shader(Project::new()).with_env("LD_LIBRARY_PATH", &tool("shaderc/lib"));
    let library = altered_library(&project, "old", "warning: ", "caution: ");
    let program = linked_with(&project, "old", &library, &["-Wl,--disable-new-dtags"]);
    let upgrade =
        format!("run=cp --remove-destination {} {library}", tool("shaderc/lib/libshaderc.so.1"));
    assert!(project.succeed(&["hook", &program, &upgrade, "a.frag"]).contains("caution: "));
    project.assert_counts([0, 0, 1]);
    assert!(like_unhooked(&project, &[&program, "a.frag"], 1).contains("warning: "));
}

#[test]
fn a_recheck_runs_the_library_and_asks_the_program_once() {
    let project = with_shader(Project::new()).with_env("SHADERCACHE_RECHECK", "100%");
    like_unhooked(&project, &[&linked(&project), "a.frag"], 2);
    let counted = ["rechecks", "recheck_failures", "compiles"].map(|name| project.counter(name));
    assert_eq!(counted, [1, 0, 2]);
}

#[test]
fn a_limit_of_size_is_named_and_the_program_gets_its_result() {
    let project = with_shader(Project::new()).with_env("SHADERCACHE_MAX_FILES", "2");
    let line = ["hook", &linked(&project), "a.frag"];
    let (bare, hooked) =
        (project.command(line[1]).arg("a.frag").output().unwrap(), project.run(&line));
    assert_eq!(text(&hooked.stdout), text(&bare.stdout));
    assert!(
        text(&hooked.stderr).contains("not cached: the compile reads more than the limit of 2")
    );
    assert_eq!(project.counter("entries"), 0);
}
