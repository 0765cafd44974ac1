//! What one machine compiled, no other compiles again.

use super::rig::relay::Relay;
use super::rig::{COMPILE, Replica, shader, workstation};
use crate::support::processes::wait_until;
use crate::support::{FRAGMENT, Project};
use bstr::ByteSlice;

#[test]
fn a_second_workstation_hits_with_its_own_paths_and_keeps_what_it_got() {
    let mut farm = Replica::start(&[]);
    let [first, second] = ["write-secret", "read-secret"].map(|token| farm.workstation(token));
    let compile = |project: &Project| {
        project.write("lib/common.h", "#extension GL_none : warn\n#define LEVEL 1.0\n");
        let source = project.path("a.frag");
        project.assert_like_bare(&["glslc", source.to_str().unwrap(), "-MD", "-o", "a.spv"], 1)
    };
    compile(&first);
    // No flush: a container's last command.
    first.succeed(&["stop"]);
    assert!(compile(&second).stderr.contains_str(second.root.to_str().unwrap()));
    second.assert_work([1, 0, 0]);
    assert_eq!(second.stats()["farm"]["hits"], 1);

    farm.service.kill();
    second.succeed(&["stop"]);
    compile(&second);
    second.assert_work([2, 0, 0]);
}

#[test]
fn each_version_of_a_header_gets_its_own_result_even_outside_the_source_folder() {
    let farm = Replica::start(&[]);
    let [first, second] = ["write-secret", "read-secret"].map(|token| farm.workstation(token));
    for project in [&first, &second] {
        project.write("src/b.frag", shader("../lib/common.h"));
        for level in ["1.0", "2.0", "3.0"] {
            project.write("lib/common.h", format!("#define LEVEL {level}\n"));
            project.assert_like_bare(&["glslc", "src/b.frag", "-o", "b.spv"], 1);
        }
        project.succeed(&["flush"]);
    }
    second.assert_work([3, 0, 0]);
}

#[test]
fn a_result_of_many_pieces_arrives_whole() {
    let farm = Replica::start(&[]);
    let [first, second] = ["write-secret", "read-secret"].map(|token| farm.workstation(token));
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..700_000).map(|_| random.alphanumeric()).collect();
    for project in [&first, &second] {
        project.write("big.frag", format!("{FRAGMENT}// {noise}\n"));
        project.assert_like_bare(&["glslc", "-g", "big.frag", "-o", "big.spv"], 1);
        project.succeed(&["flush"]);
    }
    second.assert_work([1, 0, 0]);
}

#[test]
fn what_was_compiled_before_there_was_a_farm_is_uploaded_at_its_next_hit() {
    let farm = Replica::start(&[]);
    let first = farm.workstation("write-secret");
    assert!(first.client(&COMPILE).env_remove("SHADERCACHE_SERVER").status().unwrap().success());
    first.contribute();
    first.succeed(&["stop"]);
    first.contribute();
    assert_eq!(farm.metric("uploads_total"), 1.0);
}

#[test]
fn two_jobs_with_different_tokens_on_one_machine_never_mix() {
    let farm = Replica::start(&[]);
    farm.workstation("other-secret").contribute();
    let shared = farm.workstation("other-secret");
    shared.contribute();
    shared.assert_work([1, 0, 0]);

    // Neither served what the first job fetched, nor uploaded with the first job's right to.
    let shared = shared.with_env("SHADERCACHE_TOKEN", "read-secret");
    shared.contribute();
    shared.assert_work([1, 1, 1]);
    assert_eq!(farm.metric("uploads_total"), 1.0);
}

#[test]
fn without_remote_compiling_no_source_leaves_the_machine() {
    let farm = Replica::start(&super::rig::GLSLC);
    let relay = Relay::to(farm.address());
    let project = workstation(&relay.url, "compile-secret");
    project.contribute();
    project.assert_work([0, 1, 1]);
    let sent = relay.sent.lock().unwrap();
    assert!(!sent.is_empty() && !sent.contains_str("common.h") && !sent.contains_str("a.frag"));
    assert_eq!(farm.metric("source_bytes_total") + farm.metric("uploads_total"), 0.0);
}

#[test]
fn a_purge_by_producer_reaches_running_and_stopped_workstations_and_spares_others() {
    let farm = Replica::start(&[]);
    let [producer, nightly, running, stopped] =
        ["write-secret", "second-secret", "read-secret", "read-secret"]
            .map(|it| farm.workstation(it));
    for (project, variant) in [(&producer, 1), (&nightly, 2)] {
        project.variant(variant);
        project.succeed(&["flush"]);
    }
    for project in [&running, &stopped] {
        project.variants(1..3);
    }
    stopped.succeed(&["stop"]);
    assert!(running.fail(&["purge", "--producer", "ci"]).contains("needs the role write"));
    farm.workstation("other-secret").succeed(&["purge", "--producer", "nightly"]);
    nightly.succeed(&["purge", "--producer", "ci"]);

    stopped.variants(1..3);
    stopped.assert_work([3, 1, 1]);
    for (project, compiles) in [(&running, 1), (&producer, 2)] {
        wait_until("the purge arrives", || {
            project.variant(1);
            project.counter("compiles") == compiles
        });
    }
    // The producer's new result is good.
    producer.succeed(&["flush"]);
    let newcomer = farm.workstation("read-secret");
    newcomer.variants(1..3);
    newcomer.assert_work([2, 0, 0]);
}

#[test]
fn a_purge_by_key_outlives_the_farm() {
    let mut farm = Replica::start(&[]);
    let [producer, user] = ["write-secret", "read-secret"].map(|token| farm.workstation(token));
    producer.contribute();
    user.succeed(&COMPILE);
    let (_, page) = farm.get("/", &["-u", ":read-secret"]);
    let key = &page.split_once("<code>").unwrap().1[..64];
    producer.succeed(&["purge", "--key", key]);
    // It hears of the purge without looking at the entry.
    user.succeed(&["stop"]);
    user.stats();
    user.succeed(&["stop"]);
    farm.service.kill();
    user.succeed(&COMPILE);
    user.assert_work([1, 1, 1]);
}

#[test]
fn compilers_that_look_around_the_system_share_their_results() {
    use crate::launcher::subjects::{Subject::*, value};
    let farm = Replica::start(&[]);
    let [first, second] = ["write-secret", "read-secret"].map(|token| farm.workstation(token));
    for project in [&first, &second] {
        project.write("a.h", value(1));
        for (subject, other) in
            [(Clang, ""), (Clang, "/usr/bin/clang-22"), (Dxil, ""), (Slangc, "")]
        {
            project.write(subject.file("a"), subject.source("#include \"a.h\""));
            let mut line = subject.line(&subject.file("a"), "out", &[]);
            if !other.is_empty() {
                line[0] = other.into();
            }
            project.compare(&line);
        }
        project.succeed(&["flush"]);
    }
    second.assert_work([4, 0, 0]);
}

#[test]
fn a_result_with_observed_outputs_is_not_shared_but_one_from_standard_input_is() {
    let farm = Replica::start(&[]);
    let [first, second] = ["write-secret", "write-secret"].map(|token| farm.workstation(token));
    for project in [&first, &second] {
        let source = std::fs::File::open(project.write("a.frag", FRAGMENT)).unwrap();
        let mut piped = project.client(&["glslc", "-fshader-stage=frag", "-", "-o", "a.spv"]);
        assert!(piped.stdin(source).status().unwrap().success());
        project.succeed(&["exec", "printf", "the same everywhere"]);
        project.succeed(&["flush"]);
    }
    second.assert_counts([1, 1, 0]);
    assert_eq!(second.read("a.spv"), first.read("a.spv"));
}

#[test]
fn the_first_edit_on_another_workstation_is_cut_off_for_dxc_and_clang() {
    use crate::launcher::subjects::Subject::{Clang, Dxil};
    let farm = Replica::start(&[]);
    let [first, second] = ["write-secret", "read-secret"].map(|token| farm.workstation(token));
    for (project, comment) in [(&first, ""), (&second, "// new\n")] {
        for subject in [Dxil, Clang] {
            let source = subject.file("b");
            project.write(&source, subject.source(&format!("{comment}#define VALUE 1")));
            project.compare(&subject.line(&source, "b", &["-O1"]));
        }
        project.succeed(&["flush"]);
    }
    assert_eq!(second.counter("cutoffs"), 2);
}
