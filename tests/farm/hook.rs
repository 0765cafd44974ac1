//! Hooked programs on different machines share their results.

use super::rig::Replica;
use crate::hook::programs::{like_unhooked, linked, with_shader};
use crate::support::Project;

fn assert_shared(first: Project, second: Project) {
    let [first, second] = [first, second].map(with_shader);
    let line = [&linked(&first)[..], "a.frag"];
    for level in ["1.0", "2.0"] {
        first.write("b.h", format!("#define B {level}\n"));
        like_unhooked(&first, &line, 1);
    }
    first.succeed(&["flush"]);
    for level in ["2.0", "1.0", "3.0"] {
        second.write("b.h", format!("#define B {level}\n"));
        like_unhooked(&second, &line, 1);
    }
    second.assert_counts([2, 1, 0]);
}

#[test]
fn through_a_farm() {
    let farm = Replica::start(&[]);
    assert_shared(farm.workstation("write-secret"), farm.workstation("read-secret"));
}

#[test]
fn through_a_storage_service() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("file://{}", folder.path().display());
    let machine = || Project::new().with_env("SHADERCACHE_STORAGE", &url);
    assert_shared(machine(), machine());
}
