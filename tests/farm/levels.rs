//! A farm behind a replica, tokens that read a second namespace, and tokens that replace others.

use super::rig::services::bare_variants;
use super::rig::{Replica, TOKENS};
use crate::support::Project;
use crate::support::processes::wait_until;

#[test]
fn an_office_reads_and_writes_through_to_its_upstream_farm_and_obeys_its_purges() {
    let studio = Replica::start(&[]);
    let home = Project::new()
        .with_env("SHADERCACHE_TOKEN", "second-secret")
        .with_env("SHADERCACHE_SERVER_TIMEOUT", "30s");
    let office = Replica::start_in(home, "127.0.0.1:0", &["--upstream", &studio.url]);
    let (ci, desk) = (studio.workstation("write-secret"), office.workstation("write-secret"));
    ci.variant(0);
    ci.succeed(&["flush"]);
    assert_eq!(desk.variants(0..2), bare_variants(0..2));
    desk.assert_work([1, 1, 1]);

    // Another namespace of the office has no part in it.
    let contractor = office.workstation("other-secret");
    contractor.variant(0);
    contractor.succeed(&["flush"]);
    contractor.assert_work([0, 1, 1]);
    desk.succeed(&["flush"]);
    wait_until("the upload is passed on", || studio.metric("uploads_total") == 2.0);
    ci.variant(1);
    ci.assert_work([1, 1, 1]);

    ci.succeed(&["purge", "--producer", "ci"]);
    wait_until("the purge arrives", || {
        desk.variant(0);
        desk.counter("compiles") == 2
    });
}

#[test]
fn a_token_reads_one_namespace_and_writes_another() {
    let farm = Replica::start(&[]);
    let [main, pull, next] =
        ["write-secret", "pull-secret", "pull-secret"].map(|token| farm.workstation(token));
    main.variant(0);
    main.succeed(&["flush"]);
    pull.variants(0..2);
    pull.succeed(&["flush"]);
    pull.assert_work([1, 1, 1]);
    assert_eq!(next.variants(0..2), bare_variants(0..2));
    next.assert_work([2, 0, 0]);
    main.variant(1);
    main.assert_work([0, 2, 2]);

    main.succeed(&["purge", "--producer", "ci"]);
    wait_until("the purge arrives", || {
        next.variant(0);
        next.counter("compiles") == 1
    });
}

#[test]
fn a_new_token_keeps_the_entries_of_its_namespace_and_of_no_other() {
    let farm = Replica::start(&[]);
    let (ci, mut desk) = (farm.workstation("write-secret"), farm.workstation("read-secret"));
    ci.variants(0..5);
    ci.succeed(&["flush"]);
    desk.variants(0..5);
    desk.succeed(&["stop"]);
    farm.home.write("tokens", TOKENS.replace("read-secret", "rotated-secret"));
    wait_until("the new token holds", || farm.get("/", &["-u", ":rotated-secret"]).0 == 200);

    for (number, token) in ["other-secret", "unknown-secret", ""].into_iter().enumerate() {
        desk = desk.with_env("SHADERCACHE_TOKEN", token);
        desk.variant(number);
    }
    desk.assert_work([5, 3, 3]);
    desk = desk.with_env("SHADERCACHE_TOKEN", "rotated-secret");
    desk.variant(3);
    desk.assert_work([6, 3, 3]);
    assert_eq!(desk.stats()["farm"]["hits"], 0);

    // The old token hears of no purge any more.
    ci.succeed(&["purge", "--producer", "ci"]);
    wait_until("the purge arrives", || {
        desk.variant(4);
        desk.counter("compiles") == 4
    });
}
