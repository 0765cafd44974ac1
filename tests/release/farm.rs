//! A farm: a replica's disk, its bucket, and the copies that a workstation fetched.

use super::machine::{Machine, call, copy, fixture, get, lines, put};
use super::{
    assert_as_recorded, hex, keys, record_folder, record_or_compare, recorded_programs, today,
};
use crate::farm::rig::Replica;
use crate::farm::rig::stock::{ObjectStore, with_keys};
use crate::support::processes::wait_until;
use crate::support::{Project, text};
use prost::Message;
use shadercache_client::harness::{Address, Blocking};
use shadercache_model::{Digest, unseal};
use shadercache_proto::{PurgeRules, SharedEntry, StoredManifest};
use std::fs;
use std::path::Path;

/// The token `nightly` uploads this, and is then purged.
const PURGED: &str = "glslc src/a.frag -Isrc/include -DPURGED -o out/a.spv";

fn replica(programs: &Path, home: Project, options: &[&str]) -> Replica {
    Replica::start_as(home.command(programs.join("shadercached")), home, "127.0.0.1:0", options)
}

fn replica_on(store: &ObjectStore, programs: &Path, prefix: &str) -> Replica {
    let replica = replica(programs, with_keys(), &["--shared-store", &store.url(prefix)]);
    wait_until("the replica reaches the object store", || replica.metric("object_store_up") == 1.0);
    replica
}

fn harness(replica: &Replica, token: &str) -> Blocking {
    Blocking::new(Address::Url { url: replica.url.clone(), token: Some(token.into()) })
}

/// One compile through the launcher, and one through occ's command line.
fn build(machine: &Machine) -> String {
    ["launcher-lines.txt", "occ-lines.txt"].map(|name| machine.run(&lines(name)[0])).concat()
}

fn s3(store: &ObjectStore, path: &str, options: &[&str]) -> Vec<u8> {
    let home = with_keys();
    let user = format!("{}:{}", home.env["AWS_ACCESS_KEY_ID"], home.env["AWS_SECRET_ACCESS_KEY"]);
    let mut curl = home.command("curl");
    curl.args(["-sS", "--fail-with-body", "--aws-sigv4", "aws:amz:test:s3", "--user", &user]);
    curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]).args(options);
    let output = curl.arg(format!("{}/bucket{path}", store.endpoint())).output().unwrap();
    assert!(output.status.success(), "{path}: {}{}", text(&output.stdout), text(&output.stderr));
    output.stdout
}

/// The names and contents of the objects under a prefix.
fn download(store: &ObjectStore, prefix: &str) -> Vec<(String, Vec<u8>)> {
    let listing = text(&s3(store, &format!("?list-type=2&prefix={prefix}"), &[]));
    let paths = listing.split("<Key>").skip(1).map(|rest| rest.split_once('<').unwrap().0);
    let object =
        |path: &str| (path[prefix.len() + 1..].into(), s3(store, &format!("/{path}"), &[]));
    paths.map(object).collect()
}

/// A line for each object, without the times, the host's name and what depends on those.
fn layout(objects: &[(String, Vec<u8>)]) -> String {
    let describe = |(name, content): &(String, Vec<u8>)| match name.split('/').nth(1) {
        Some("entries") => {
            let entry = SharedEntry::decode(&content[..content.len() - 32]).unwrap();
            let producer = entry.producer.split('@').next().unwrap();
            let (kind, label, result) = (entry.shelf, &entry.label, hex(&entry.result));
            format!("{name} kind={kind} producer={producer} label={label} result={result}\n")
        }
        Some("results") => format!("{name} starts with {}\n", hex(&content[..4])),
        Some("purges") => format!("v1/purges/ and a name of {} digits\n", name.len() - 10),
        _ => format!("{name} holds {}\n", text(content)),
    };
    let mut lines = Vec::from_iter(objects.iter().map(describe));
    lines.sort();
    lines.concat()
}

/// Today's manifests and list of purges, as the single objects in which the release held the same.
fn as_single_objects(objects: &[(String, Vec<u8>)]) -> Vec<(String, Vec<u8>)> {
    let mut single = vec![("v1/probe".into(), "shadercache".into())];
    // The release had nothing like the replicas' reports.
    let is_stored = |name: &str| name != "v1/entries/probe" && !name.starts_with("v1/replicas/");
    for (name, content) in objects.iter().filter(|(name, _)| is_stored(name)) {
        let record = unseal(content).unwrap();
        let Some(folder) = name.strip_suffix(".manifest") else {
            assert_eq!(name, "v1/purges/all");
            let rules = PurgeRules::decode(record).unwrap().rules;
            let object = |rule: Vec<u8>| (format!("v1/purges/{}", Digest::of(&rule)), rule);
            single.extend(rules.iter().map(Message::encode_to_vec).map(object));
            continue;
        };
        for stored in StoredManifest::decode(record).unwrap().entries {
            let entry = stored.entry.unwrap();
            let name = format!("{folder}/{}", Digest::of(&entry.trace));
            single.push((name, shadercache_model::seal(&entry.encode_to_vec())));
            single.push((format!("v1/results/{}", hex(&entry.result)), stored.packed.into()));
        }
    }
    single
}

fn fill_a_farm(store: &ObjectStore, programs: &Path) {
    let farm = replica_on(store, programs, "written");
    let machine = |token| Machine::new(programs).with_farm(&farm.url, token);
    let [writer, nightly, reader] = ["write-secret", "second-secret", "read-secret"].map(machine);
    record_or_compare("farm.txt", &build(&writer));
    call(&harness(&farm, "other-secret"), put());
    nightly.run(PURGED);
    for uploader in [&writer, &nightly] {
        uploader.run("flush");
    }
    build(&reader);
    reader.run(PURGED);
    wait_until("all is in the bucket", || farm.metric("object_store_backlog") == 0.0);
    writer.run("purge --producer nightly");
    reader.run("stop");
    // A new daemon hears of the purge before it answers.
    build(&reader);
    reader.run("stop");
    let has_purge = |(name, _): &(String, Vec<u8>)| name.starts_with("v1/purges/");
    wait_until("the purge is in the bucket", || download(store, "written").iter().any(has_purge));
    let mut objects = download(store, "written");
    if objects.iter().any(|(name, _)| name.ends_with(".manifest")) {
        objects = as_single_objects(&objects);
    }
    record_or_compare("bucket.txt", &layout(&objects));
    record_or_compare("replica-keys.txt", &keys(&farm.home.cache));
    if recorded_programs().is_none() {
        return;
    }
    for (name, content) in objects {
        farm.home.write(format!("bucket/{name}"), content);
    }
    record_folder(&farm.home.path("bucket"), "bucket");
    // As after a crash: its index is behind its segments.
    record_folder(&farm.home.cache.join("store"), "replica/store");
    fs::copy(farm.home.cache.join("purges"), fixture("replica/purges")).unwrap();
    record_folder(&reader.project.cache.join("store"), "fetched/store");
    record_folder(&reader.project.cache.join("local/farms"), "fetched/local/farms");
    fs::write(fixture("fetched-from.txt"), format!("{}\n", farm.url)).unwrap();
}

/// The entries hit in their namespace and in no other, and the purge holds.
fn assert_serves_the_releases_entries(farm: &Replica) {
    let reader = Machine::new(today()).with_farm(&farm.url, "read-secret");
    assert_as_recorded("farm.txt", &build(&reader));
    reader.project.assert_work([2, 0, 0]);
    reader.run(PURGED);
    reader.project.assert_work([2, 1, 1]);
    assert!(call(&harness(farm, "other-secret"), get()).ends_with("data: a value\n"));
    assert!(!harness(farm, "read-secret").call(get()).unwrap().hit);
}

fn upload(store: &ObjectStore, folder: &Path, path: &str) {
    for file in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let path = format!("{path}/{}", file.file_name().display());
        if file.path().is_dir() {
            upload(store, &file.path(), &path);
        } else {
            s3(store, &path, &["--upload-file", file.path().to_str().unwrap()]);
        }
    }
}

/// One test, as the object store is slow to start.
#[test]
fn the_bucket_gets_the_entries_that_the_release_wrote_and_the_releases_is_served() {
    let store = ObjectStore::start();
    fill_a_farm(&store, recorded_programs().as_deref().unwrap_or(today()));
    upload(&store, &fixture("bucket"), "/released");
    assert_serves_the_releases_entries(&replica_on(&store, today(), "released"));

    // So is a workstation with no replica, and what is used moves into manifests.
    upload(&store, &fixture("bucket"), "/direct");
    let mut direct = Machine::new(today());
    direct.project.env.extend(with_keys().env.clone());
    direct.project.env.insert("SHADERCACHE_STORAGE".into(), store.url("direct"));
    direct.project.env.insert("SHADERCACHE_SERVER_TIMEOUT".into(), "30s".into());
    assert_as_recorded("farm.txt", &build(&direct));
    direct.run("flush");
    let moved = download(&store, "direct").into_iter().filter(|it| it.0.ends_with(".manifest"));
    assert_eq!(moved.count(), 2);
    direct.run(PURGED);
    direct.project.assert_work([2, 1, 1]);
}

#[test]
fn a_replica_serves_the_disk_that_the_release_left() {
    let home = Project::new();
    copy(&fixture("replica"), &home.cache);
    assert_serves_the_releases_entries(&replica(today(), home, &[]));
}

#[test]
fn what_the_release_fetched_hits_under_its_token_while_the_farm_is_out_of_use() {
    for (token, expected) in [("read-secret", [2, 1, 1]), ("other-secret", [0, 3, 3])] {
        let mut machine = Machine::new(today()).with_farm(&lines("fetched-from.txt")[0], token);
        // Without its CA a farm is out of use, so nothing connects to the recorded address.
        machine.project.env.insert("SHADERCACHE_TLS_CA".into(), "missing.pem".into());
        copy(&fixture("fetched"), &machine.project.cache);
        assert_as_recorded("farm.txt", &build(&machine));
        machine.run(PURGED);
        machine.project.assert_work(expected);
    }
}
