//! What the hooked process sees of the hook, and of a cache that does not work.

use super::programs::{like_unhooked, linked, linked_with, with_shader};
use crate::support::processes::signal;
use crate::support::{CLIENT, Project, text, tool};
use rustix::process::Signal;
use std::fs;

#[test]
fn the_program_has_no_more_threads_descriptors_children_or_signal_handlers() {
    let project = with_shader(Project::new());
    let printed =
        like_unhooked(&project, &[&linked(&project), "state=first", "a.frag", "state=last"], 2);
    assert!(printed.contains("Threads:\t1\n") && printed.contains("children -1\ndxc 0, error 1"));
    project.assert_counts([1, 1, 0]);
}

#[test]
fn threads_and_forked_children_share_one_compile() {
    let project = with_shader(Project::new());
    // The library itself is not safe in a child that is forked while it compiles.
    let program = linked(&project);
    let once = like_unhooked(&project, &[&program, "a.frag"], 1);
    assert_eq!(project.succeed(&["hook", &program, "threads=a.frag"]), once.repeat(220));
    project.assert_counts([220, 1, 0]);
}

#[test]
fn equal_calls_of_several_programs_compile_once() {
    let project = with_shader(Project::new());
    let line = ["hook", &linked(&project), "a.frag"];
    let printed = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| project.succeed(&line))).map(|it| it.join().unwrap())
    });
    assert!(printed.iter().all(|it| *it == printed[0] && it.contains("status 0")));
    project.assert_counts([3, 1, 0]);
}

#[test]
fn a_daemon_that_dies_or_hangs_leaves_the_compile_to_the_library_and_is_named_once() {
    let project = with_shader(Project::new());
    let program = linked(&project);
    let once = like_unhooked(&project, &[&program, "a.frag"], 1);
    for (how, said) in [("STOP", "the daemon does not answer"), ("KILL", "its daemon does not run")]
    {
        let mut hooked = project.client(&["hook", &program, "a.frag"]);
        let daemon = project.daemon_pid();
        let harm = format!("run=kill -{how} {daemon}; sleep 0.2");
        let output =
            hooked.args([&harm, "a.frag", "a.frag"]).env("TMPDIR", &project.root).output().unwrap();
        if how == "STOP" {
            signal(daemon, Signal::CONT);
        }
        assert_eq!(text(&output.stdout), format!("{once}ran 0\n{once}{once}"));
        let complaint = text(&output.stderr);
        assert!(complaint.contains(said) && complaint.lines().count() == 1, "{complaint}");
    }
}

#[test]
fn a_cache_that_cannot_be_used_or_is_disabled_leaves_the_program_as_it_is() {
    let project = Project::new();
    let line = ["hook", "sh", "-c", "echo \"[$LD_PRELOAD]\" \"$@\"; exit 7", "sh", "--help", "-x"];
    let disabled = project.client(&line).env("SHADERCACHE_DISABLE", "1").output().unwrap();
    let unusable =
        project.client(&line).env("SHADERCACHE_DIR", project.write("file", "")).output().unwrap();
    for output in [&disabled, &unusable] {
        assert_eq!((output.status.code(), &text(&output.stdout)[..]), (Some(7), "[] --help -x\n"));
    }
    assert!(disabled.stderr.is_empty() && text(&unusable.stderr).contains("is not a folder"));
    assert_eq!(project.run(&["hook", "no-such-program"]).status.code(), Some(127));
    assert!(project.fail(&["hook"]).contains("PROGRAM"));
}

#[test]
fn children_are_hooked_once_from_any_folder_and_a_damaged_library_is_replaced() {
    let mut project = with_shader(Project::new());
    project.cache = project.outside("a cache");
    let temporary = project.outside("tmp");
    fs::create_dir(&temporary).unwrap();
    let project = project.with_env("TMPDIR", temporary.to_str().unwrap());
    let program = linked(&project);
    let once = like_unhooked(&project, &[&program, "a.frag"], 1);
    let library = project.succeed(&["hook", CLIENT, "hook", "printenv", "LD_PRELOAD"]);
    fs::write(library.trim(), "damaged").unwrap();
    let mut relative = project.client(&["hook", "env", "-C", "project", &program, "a.frag"]);
    let relative = relative.current_dir(project.outside("")).env("SHADERCACHE_DIR", "a cache");
    assert_eq!(text(&relative.output().unwrap().stdout), once);
    project.assert_counts([1, 1, 0]);
}

#[test]
fn a_program_with_address_sanitizer_runs() {
    let project = with_shader(Project::new()).with_env("ASAN_OPTIONS", "detect_leaks=0");
    let library = tool("shaderc/lib/libshaderc.so.1");
    let program = linked_with(&project, "checked", &library, &["-fsanitize=address"]);
    like_unhooked(&project, &[&program, "a.frag"], 2);
    project.assert_counts([1, 1, 0]);
}
