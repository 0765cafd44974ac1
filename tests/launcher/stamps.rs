//! An edit that leaves a file's size and times as they were is seen all the same.

use super::subjects::Subject::Glslc;
use crate::support::{CLIENT, Project, text};

/// Edits a header and then a wrapper in the folder `$1`, through a mapping that stays open.
const EDITS: &str = r##"
import mmap, pathlib, subprocess, sys, time
client, folder = sys.argv[1], pathlib.Path(sys.argv[2]).absolute()
header, wrapper = folder / "a.h", folder / "glslc"
header.write_text("#define VALUE (BASE + 1)\n")
wrapper.write_text(f"#!/bin/sh\n. {folder}/settings\nexec /usr/bin/glslc -DBASE=$base \"$@\"\n")
wrapper.chmod(0o755)
(folder / "settings").write_text("base=1\n")

def build(*launcher):
    subprocess.run([*launcher, wrapper, f"-I{folder}", "a.comp"], check=True)
    return pathlib.Path("a.spv").read_bytes()

results = set()
for path in header, folder / "settings":
    with path.open("r+b") as file:
        mapped = mmap.mmap(file.fileno(), 0)
    place = mapped.find(b"1")
    for digit in b"23":
        mapped[place] = digit
        time.sleep(0.15)
        bare = build()
        assert build(client) == bare and build(client) == bare, (path, digit)
        results.add(bare)
    mapped.close()
print(len(results))
"##;

/// `mount` prepares the folder `sdk`, in a namespace of its own.
fn assert_edits_are_seen(mount: &str) {
    let project = Project::new();
    project.write("a.comp", Glslc.source("#include \"a.h\""));
    project.write("edits.py", EDITS);
    let script = format!(
        "trap '\"$0\" stop' EXIT; mkdir sdk layers; {mount}\n/usr/bin/python3 edits.py \"$0\" sdk"
    );
    let mut unshare = project.command("unshare");
    unshare.args(["--map-root-user", "--mount", "sh", "-ec", &script, CLIENT]);
    let output = unshare.output().unwrap();
    assert!(text(&output.stdout).starts_with("4\n"), "{}", text(&output.stderr));
    project.assert_counts([4, 4, 0]);
}

const OVERLAY: &str = "mkdir layers/lower layers/upper layers/work; mount -t overlay none sdk \
    -o userxattr,lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work";

#[test]
fn a_write_through_an_open_mapping_is_seen() {
    assert_edits_are_seen("");
}

#[test]
fn a_write_through_a_mapping_is_seen_on_tmpfs() {
    assert_edits_are_seen("mount -t tmpfs none sdk");
}

#[test]
fn a_write_through_a_mapping_is_seen_under_an_overlay() {
    assert_edits_are_seen(OVERLAY);
    assert_edits_are_seen(&format!("mount -t tmpfs none layers; {OVERLAY}"));
}
