//! What becomes of files that are in the outputs' places.

use super::{cached, split, with_warning};
use crate::launcher::subjects::{Subject, words};
use crate::support::{FRAGMENT, Project, text, tool};
use rustix::fs::{XattrFlags, lgetxattr, lsetxattr};
use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// It gets an output that holds the right content already.
type Situation = fn(&Path);

const SITUATIONS: &[(&str, Situation)] = &[
    ("an equal file with a mode and an attribute", |output| {
        set_mode(output, 0o700);
        lsetxattr(output, "user.mark", b"1", XattrFlags::empty()).unwrap();
    }),
    ("a longer file with another name", |output| {
        fs::write(output, "old ".repeat(10_000)).unwrap();
        fs::hard_link(output, other(output)).unwrap();
    }),
    ("a symbolic link", |output| {
        fs::write(other(output), "old ".repeat(10_000)).unwrap();
        link(output, &other(output));
    }),
    ("a dangling link", |output| link(output, &other(output))),
    ("a link to the null device", |output| link(output, "/dev/null".as_ref())),
    ("a link to a full device", |output| link(output, "/dev/full".as_ref())),
    ("a read-only file", |output| {
        fs::write(output, "old").unwrap();
        set_mode(output, 0o444);
    }),
    ("a read-only folder", |output| {
        fs::write(output, "old").unwrap();
        set_mode(output.parent().unwrap(), 0o555);
    }),
];

fn other(output: &Path) -> PathBuf {
    output.with_added_extension("other")
}

fn link(output: &Path, target: &Path) {
    fs::remove_file(output).unwrap();
    symlink(target, output).unwrap();
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn listing(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()));
    paths.sort();
    paths
}

/// Runs the line in that situation. Returns all that can be seen afterwards.
fn outcome(
    project: &Project,
    line: &[String],
    made: &BTreeMap<PathBuf, Vec<u8>>,
    situation: Situation,
) -> Vec<String> {
    let folder = project.path("out");
    listing(&folder).iter().for_each(|path| fs::remove_file(path).unwrap());
    made.iter().for_each(|(path, content)| fs::write(path, content).unwrap());
    made.keys().for_each(|path| situation(path));
    // They stay open, so that no new file gets the number of an old one.
    let plain = listing(&folder).into_iter().filter(|path| !path.is_symlink());
    let old: BTreeMap<_, _> = plain.map(|path| (path.clone(), File::open(path).unwrap())).collect();
    old.values().for_each(|file| file.set_modified(SystemTime::UNIX_EPOCH).unwrap());

    let mut command = project.command("setpriv");
    if rustix::process::geteuid().is_root() {
        command.arg("--bounding-set=-dac_override");
    }
    let ran = command.arg("--").args(line).env("TMPDIR", project.outside("")).output().unwrap();
    // clang's report of a full device goes on with addresses.
    let stderr = text(&ran.stderr).split("Stack dump").next().unwrap().to_owned();
    set_mode(&folder, 0o755);

    let describe = |path: PathBuf| {
        let now = path.symlink_metadata().unwrap();
        let is_same = old.get(&path).map(|file| file.metadata().unwrap().ino() == now.ino());
        let has_mark = lgetxattr(&path, "user.mark", &mut [0; 1]).is_ok();
        let content = now.is_file().then(|| text(&fs::read(&path).unwrap()));
        let (mode, is_touched) = (now.mode(), now.mtime() > 0);
        format!("{path:?} {mode:o} same {is_same:?} mark {has_mark} new {is_touched} {content:?}")
    };
    let files = listing(&folder).into_iter().map(describe);
    [ran.status.to_string(), text(&ran.stdout), stderr].into_iter().chain(files).collect()
}

#[track_caller]
fn assert_hits_write_like_bare(project: &Project, line: &[String]) {
    project.succeed(&words(line));
    let read = |path: PathBuf| (path.clone(), fs::read(path).unwrap());
    let made = listing(&project.path("out")).into_iter().map(read).collect();
    let compiles = project.counter("compiles");
    for (index, &(name, situation)) in SITUATIONS.iter().enumerate() {
        let bare = outcome(project, line, &made, situation);
        assert_eq!(outcome(project, &cached(line), &made, situation), bare, "{name}: {line:?}");
        if index == 3 {
            assert_eq!(project.counter("compiles"), compiles, "a link needs no compiler");
        }
    }
    project.assert_counts([SITUATIONS.len() as u64, 1, 0]);
}

#[test]
fn glslc_glslang_and_dxc_rewrite_an_output_and_clang_replaces_it() {
    for subject in [Subject::Glslc, Subject::NewGlslang, Subject::DxcSpirv, Subject::Clang] {
        let (project, line) = with_warning(subject);
        assert_hits_write_like_bare(&project, &line);
    }
}

#[test]
fn slangc_rewrites_an_output_unless_it_is_equal_text() {
    let (project, mut line) = with_warning(Subject::Slangc);
    line.extend(split("-target hlsl -entry main -o out/a.hlsl -reflection-json out/a.json"));
    assert_hits_write_like_bare(&project, &line);
}

#[test]
fn the_spirv_tools_rewrite_an_output() {
    for (make, line) in [
        ("glslc a.frag", "spirv-opt -O a.spv -o out/a"),
        ("glslc -S a.frag -o a.spvasm", "spirv-as a.spvasm -o out/a"),
        ("glslc a.frag", "spirv-cross a.spv --output out/a"),
        ("clang-15 -c -emit-llvm --target=spir64 a.cl", "llvm-spirv-15 a.bc -o out/a"),
    ] {
        let (project, _) = with_warning(Subject::Clang);
        project.write("a.frag", FRAGMENT);
        let make = split(make);
        assert!(project.command(&make[0]).args(&make[1..]).output().unwrap().status.success());
        assert_hits_write_like_bare(&project, &split(line));
    }
}

#[test]
fn only_a_script_knows_what_it_does_with_a_link() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    let body =
        "[ $1 = --version ] && exec /usr/bin/glslc $1\n/usr/bin/glslc $1 -o new && mv new $3";
    let line = [&project.script("glslc", body), "a.frag", "-o", "a.spv"];
    project.succeed(&line);
    project.write("target", "old");
    project.link("a.spv", "target");
    project.succeed(&line);
    assert!(!project.path("a.spv").is_symlink() && project.read("target") == b"old");
}

#[test]
fn a_batch_writes_as_its_compilers_do_and_a_failure_leaves_the_old_output() {
    let project = Project::new();
    project.write("a.cl", "kernel void k(global int *o) { *o = 1; }\n");
    project.write("a.frag", FRAGMENT);
    let glslc = tool("shaderc/bin/glslc");
    project.write(
        "m.toml",
        format!(
            "[[shader]]\nsource = 'a.cl'\ncompiler = 'clang-15'\ntarget = 'spir64'\noutput = 'k'\n\
             [[shader]]\nsource = 'a.frag'\ncompiler = '{glslc}'\noutput = 'f'\n"
        ),
    );
    for _miss_then_hit in 0..2 {
        for name in ["k", "f"] {
            project.write(name, "old");
            project.link(&format!("out/{name}"), &format!("../{name}"));
        }
        project.succeed(&["batch", "m.toml"]);
        assert_eq!(["k", "f"].map(|name| project.read(name) == b"old"), [true, false]);
    }
    project.write("bad.spv", "no module");
    project
        .write("bad.toml", "[[shader]]\nsource = 'bad.spv'\ncompiler = 'spirv-opt'\noutput = 'o'");
    let cold = project.client(&["batch", "bad.toml"]).env("SHADERCACHE_COLD", "1").output();
    assert!(!cold.unwrap().status.success() && !project.path("out/o").exists());
    let state = || (project.read("out/k"), project.path("out/k").metadata().unwrap().mtime_nsec());
    let before = state();
    project.write("a.cl", "broken");
    project.fail(&["batch", "m.toml"]);
    assert_eq!(state(), before);
}
