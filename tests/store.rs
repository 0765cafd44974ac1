//! The store as a user meets it: its commands, its cap, and a disk that fails.

use crate::support::{CLIENT, FRAGMENT, Project, text};
use std::fs;
use std::path::PathBuf;

fn shader(number: usize) -> String {
    FRAGMENT.replace("1.0", &format!("{number}.0"))
}

fn segments(project: &Project) -> Vec<PathBuf> {
    let files =
        fs::read_dir(project.cache.join("store/v1")).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|end| end == "seg")).collect()
}

#[test]
fn verify_finds_damage_logs_it_and_keeps_the_intact_entries() {
    let project = Project::new();
    for number in 0..3 {
        project.write(format!("{number}.frag"), shader(number));
        project.succeed(&["glslc", &format!("{number}.frag")]);
    }
    assert!(project.succeed(&["verify"]).ends_with(": no damage. The store has 3 entries.\n"));
    let segment = segments(&project).remove(0);
    let mut bytes = fs::read(&segment).unwrap();
    bytes[150] ^= 1;
    fs::write(&segment, bytes).unwrap();
    let report = project.succeed(&["verify"]);
    assert!(report.ends_with(": repaired 1 damaged file. The store has 2 entries.\n"), "{report}");
    assert!(!segment.exists());
    let log = fs::read_to_string(project.cache.join("local/daemon.log")).unwrap();
    assert!(log.contains("removing damage from the store"), "{log}");
    for number in 0..3 {
        project.assert_like_bare(&["glslc", &format!("{number}.frag")], 1);
    }
    project.assert_counts([2, 4, 0]);
}

#[test]
fn verify_draws_a_progress_bar_on_a_terminal() {
    let project = Project::new().with_env("TERM", "xterm");
    let mut script = project.command("python3");
    script.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", CLIENT, "verify"]);
    let screen = text(&script.output().unwrap().stdout);
    assert!(screen.contains("Verifying") && screen.contains("no damage"), "{screen}");
}

#[test]
fn one_entry_can_be_shown_and_evicted() {
    let project = Project::new();
    project.write("src/a.frag", FRAGMENT.to_owned() + "#include \"tint.h\"\n");
    project.write("include/tint.h", "");
    let compile = |flag| project.succeed(&["glslc", "src/a.frag", "-Iinclude", flag]);
    compile("-DA");
    compile("-DB");
    let shown = project.succeed(&["show", "src/a.frag"]);
    let names: Vec<_> = shown.lines().filter_map(|line| line.strip_prefix("Entry     ")).collect();
    assert_eq!(names.len(), 2, "{shown}");
    let one = project.succeed(&["show", names[0]]);
    assert!(shown.starts_with(&one) && one.contains("Source    a.frag"), "{one}");
    assert!(one.lines().any(|line| line.contains("absent") && line.ends_with("tint.h")), "{one}");
    assert_eq!(project.succeed(&["evict", names[0]]), "Evicted 1 entry.\n");
    assert_eq!(
        project.fail(&["show", names[0]]),
        format!("shadercache: no entry matches {}\n", names[0])
    );
    compile("-DA");
    compile("-DB");
    project.assert_counts([1, 3, 0]);
    assert_eq!(project.succeed(&["evict", "a.frag"]), "Evicted 2 entries.\n");
    assert_eq!(project.counter("entries"), 0);
}

#[test]
fn a_lower_cap_shrinks_the_whole_folder_from_the_next_command_on() {
    let mut project = Project::new();
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..20 {
        let noise: String = (0..60_000).map(|_| random.alphanumeric()).collect();
        project.write(format!("{number}.frag"), format!("{FRAGMENT}// {noise}\n"));
        project.succeed(&["glslc", "-g", &format!("{number}.frag")]);
    }
    project.succeed(&["glslc", "-g", "0.frag"]);
    project.env.insert("SHADERCACHE_MAX_SIZE".into(), "400K".into());
    project.stats();
    project.succeed(&["stop"]);
    let du = text(&project.command("du").arg("-sk").arg(&project.cache).output().unwrap().stdout);
    let kilobytes: u32 = du.split('\t').next().unwrap().parse().unwrap();
    assert!((200..=440).contains(&kilobytes), "{du}");
    for kept in ["0.frag", "19.frag"] {
        project.succeed(&["glslc", "-g", kept]);
    }
    project.assert_counts([3, 20, 0]);
}

#[test]
fn a_store_of_a_newer_release_is_left_untouched_and_the_build_goes_on() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    fs::create_dir_all(project.cache.join("store/v99")).unwrap();
    assert!(project.assert_told_once().contains("has format 99"));
    assert!(project.fail(&["clear"]).contains("has format 99, from a newer shadercache"));
    assert_eq!(fs::read_dir(project.cache.join("store")).unwrap().count(), 1);
}

#[test]
fn a_store_that_is_unpacked_under_a_running_daemon_is_merged_with_its_own() {
    let [earlier, project] = [Project::new(), Project::new()];
    // One key, and an entry for each content of the header.
    let compile = |project: &Project, header: &str| {
        project.write("a.frag", FRAGMENT.to_owned() + "#include \"tint.h\"\n");
        project.write("tint.h", header);
        project.succeed(&["glslc", "a.frag"]);
    };
    compile(&earlier, "// saved\n");
    earlier.succeed(&["glslc", "a.frag", "-DOTHER"]);
    earlier.succeed(&["stop"]);
    compile(&project, "// own\n");
    compile(&project, "// own\n");
    let mut copy = project.command("cp");
    assert!(
        copy.arg("-a")
            .args([&earlier.cache.join("store"), &project.cache])
            .status()
            .unwrap()
            .success()
    );
    project.write("tint.h", "// saved\n");
    project.succeed(&["glslc", "a.frag", "-DOTHER"]);
    for _ in 0..2 {
        compile(&project, "// saved\n");
        compile(&project, "// own\n");
        project.succeed(&["stop"]);
    }
    project.assert_counts([6, 1, 0]);
    assert!(project.succeed(&["verify"]).ends_with(": no damage. The store has 3 entries.\n"));
}

/// Runs a script with mounts of its own. `build N` compiles a shader and compares the result, and
/// `counts` prints the hits and the entries. The number of notices is added to what it printed.
fn with_own_mounts(project: &Project, script: &str) -> String {
    for number in 0..3 {
        project.write(format!("{number}.frag"), shader(number));
        let mut bare = project.command("glslc");
        assert!(
            bare.args([&format!("{number}.frag"), "-o", &format!("{number}.right")])
                .status()
                .unwrap()
                .success()
        );
    }
    let prelude = r#"
        cache=$SHADERCACHE_DIR; mkdir -p "$cache/store"; trap '"$0" stop' EXIT
        build() { rm -f a.spv; "$0" glslc "$1.frag"; cmp a.spv "$1.right"; }
        counts() { "$0" stats --json | grep -E '"(hits|entries)"' | sort -r | tr -dc '0-9,'; echo; }
    "#;
    let mut unshare = project.command("unshare");
    unshare.args(["--map-root-user", "--mount", "sh", "-ec", &[prelude, script].concat(), CLIENT]);
    let output = unshare.output().unwrap();
    let told = text(&output.stderr);
    let is_notice = |line: &str| line.contains("set SHADERCACHE_DIR to another folder");
    assert!(output.status.success() && told.lines().all(is_notice), "{told}");
    format!("{}told {}", text(&output.stdout), told.lines().count())
}

#[test]
fn on_a_full_disk_builds_succeed_and_caching_resumes_when_there_is_room() {
    let script = r#"
        mount -t tmpfs -o size=4m none "$cache"
        fill() { cat /dev/zero >>"$cache/filler" 2>/dev/null || true; }
        fill; build 0; build 0; counts
        rm "$cache/filler"; build 0; build 0; counts
        "$0" stop; fill; "$0" stats >/dev/null; fill
        for n in $(seq 40); do "$0" glslc 1.frag "-DN=$n"; cmp a.spv 1.right; done
        build 0; "$0" --src 2.frag --target spirv --out b.spv
        rm "$cache/filler"; "$0" stats --zero >/dev/null; build 2; "$0" stop; build 2; build 0
        counts | cut -d, -f1
    "#;
    assert_eq!(with_own_mounts(&Project::new(), script), "0,0,\n1,1,\n2\ntold 2");
}

#[test]
fn on_a_read_only_disk_builds_succeed_and_caching_resumes_when_it_is_writable() {
    let script = r#"
        mount -t tmpfs none "$cache/store"; build 0; "$0" stop
        mount --options-mode ignore -o remount,ro "$cache/store"; build 0; build 1; counts
        mount --options-mode ignore -o remount,rw "$cache/store"; build 1; build 1; counts; "$0" stop
        mount -t tmpfs -o ro none "$cache"; build 2; "$0" --src 2.frag --target spirv --out b.spv
    "#;
    assert_eq!(with_own_mounts(&Project::new(), script), "1,1,\n2,2,\ntold 2");
}

#[test]
fn a_limit_on_the_size_of_files_ends_neither_client_nor_daemon() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    let script =
        "ulimit -f 2; for n in 1 2 3 4 5 6 7 8; do \"$0\" glslc a.frag -DN=$n || exit; done";
    assert!(project.command("sh").args(["-c", script, CLIENT]).status().unwrap().success());
    project.assert_counts([0, 8, 0]);
}
