//! Launchers that find each other on `PATH`: ours, ccache, and scripts around either.

use super::subjects::{Subject::Clang, value};
use crate::support::{CLIENT, DAEMON, Project};
use std::path::PathBuf;

const CCACHE: &str = "/usr/bin/ccache";
const KERNEL: &str = "clang-15 -c -emit-llvm --target=spir64 a.cl -o out";
const PLAIN_C: &str = "clang-15 -c a.c -o out";

/// Makes one folder for each way in which a program named `clang-15` can be a launcher.
fn project() -> Project {
    let project = Project::new();
    project.write("a.cl", Clang.source("#include \"value.h\""));
    project.write("value.h", value(1));
    project.write("a.c", "int f(void) { return 1; }\n");
    let place = |name: &str| project.outside(name).to_str().unwrap().to_owned();
    project.succeed(&["shims", &place("our-link")]);
    project.link(&place("ccache-link/clang-15"), CCACHE);
    project.succeed(&["shims", &place("tied-to-ccache"), &place("ccache-link/clang-15")]);
    project.install(CCACHE, &place("ccache-copy/clang-15"));
    project.install(CLIENT, &place("our-copy/clang-15"));
    project.link(&place("our-copy/shadercached"), DAEMON);
    for (folder, launcher) in [("our-script", CLIENT), ("ccache-script", CCACHE)] {
        let script = project.script("wrapper", &format!("exec '{launcher}' clang-15 \"$@\""));
        project.install(&script, &place(&format!("{folder}/clang-15")));
    }
    project
}

/// With those folders first on `PATH`, `launchers` and then `line` must do what `line` does bare.
#[track_caller]
fn assert_like_bare(project: &Project, folders: &[&str], launchers: &[&str], line: &str) {
    let words: Vec<_> = line.split(' ').collect();
    let bare = project.effect_of(project.command(words[0]).args(&words[1..]));
    let system = std::env::var_os("PATH").unwrap();
    let first = folders.iter().map(|folder| project.outside(folder));
    let folders: Vec<PathBuf> = first.chain(std::env::split_paths(&system)).collect();
    let mut command = project.command("timeout");
    command.args(["-s", "KILL", "60"]).args(launchers).args(words);
    command.env("PATH", std::env::join_paths(&folders).unwrap());
    assert_eq!(project.effect_of(&mut command), bare, "{launchers:?} {line} with {folders:?}");
}

#[test]
fn our_links_and_ccaches_work_in_either_order_and_a_kernel_still_hits() {
    let project = project();
    for folders in [["our-link", "ccache-link"], ["ccache-link", "our-link"]] {
        assert_like_bare(&project, &folders, &[], KERNEL);
        assert_like_bare(&project, &folders, &[], PLAIN_C);
        assert_like_bare(&project, &folders, &[CCACHE, CLIENT], PLAIN_C);
        assert_like_bare(&project, &folders, &[CLIENT, CCACHE], KERNEL);
    }
    // clang looks for its tools on PATH, so each order has a result of its own.
    assert_eq!([project.counter("misses"), project.counter("hits")], [2, 2]);
}

#[test]
fn no_pair_of_launchers_loops_or_hides_an_edited_header() {
    let project = project();
    let pairs = [
        ["our-link", "ccache-copy"],
        ["our-link", "our-copy"],
        ["our-link", "our-script"],
        ["our-copy", "ccache-link"],
        ["our-script", "ccache-link"],
        ["tied-to-ccache", "ccache-link"],
    ];
    for [first, second] in pairs {
        for folders in [[first, second], [second, first]] {
            for number in [1, 2] {
                project.write("value.h", value(number));
                assert_like_bare(&project, &folders, &[], KERNEL);
            }
            assert_like_bare(&project, &folders, &[], PLAIN_C);
        }
    }
    // In the other order ccache finds its own script, and loops without our help.
    assert_like_bare(&project, &["our-link", "ccache-script"], &[], KERNEL);
}

#[test]
fn launchers_with_no_compiler_behind_them_say_so() {
    let project = project();
    let folders = ["our-link", "ccache-link"].map(|folder| project.outside(folder));
    let mut command = project.command("/usr/bin/timeout");
    command.args(["-s", "KILL", "60"]).args(KERNEL.split(' '));
    let effect = project.effect_of(command.env("PATH", std::env::join_paths(folders).unwrap()));
    assert_eq!(effect.stderr, "shadercache: clang-15: no such compiler or command\n");
    assert_eq!(effect.status, Some(127));
}

#[test]
fn an_empty_entry_of_path_is_the_working_folder() {
    let project = Project::new();
    project.link("here", "/usr/bin/true");
    assert!(project.client(&["here"]).env("PATH", "/usr/bin:").status().unwrap().success());
}

#[test]
fn our_launcher_in_front_of_itself_counts_once() {
    let project = project();
    assert_like_bare(&project, &[], &[CLIENT, CLIENT], KERNEL);
    assert_like_bare(&project, &[], &[CLIENT, "shadercache"], KERNEL);
    project.assert_counts([1, 1, 0]);
}
