//! What a storage tier asks of its service, and what it does when that misbehaves.

use super::rig::mock::{Bucket, Reply, denied};
use super::rig::relay::Relay;
use super::rig::services::{agent, bare_variants};
use super::rig::stock::with_keys;
use super::rig::{Replica, workstation};
use crate::support::processes::wait_until;
use crate::support::text;
use bstr::ByteSlice;
use prost::Message;
use shadercache_model::{seal, unseal};
use shadercache_proto::StoredManifest;

fn filled(count: usize) -> Bucket {
    let bucket = Bucket::start();
    let writer = agent(&bucket.url);
    writer.variants(0..count);
    writer.succeed(&["flush"]);
    assert_eq!(bucket.manifests(), count);
    bucket
}

fn unavailable() -> Option<Reply> {
    Some(Reply::Status(503, "<Error><Code>SlowDown</Code></Error>".into()))
}

#[test]
fn a_hit_is_one_read_and_credentials_that_cannot_write_are_named() {
    let bucket = filled(1);
    bucket.misbehave(|call| (call.method != "GET").then(denied));
    bucket.state.lock().unwrap().calls.clear();
    let reader = agent(&bucket.url);
    assert_eq!(reader.variants(0..1), bare_variants(0..1));
    assert!(reader.run(&["flush"]).stderr.is_empty());
    reader.assert_work([1, 0, 0]);
    let mut calls = bucket.state.lock().unwrap().calls.clone();
    calls.retain(|call| !call.ends_with("/purges/all") && !call.ends_with("/v1/probe"));
    // On a busy machine a read may be overdue, and be sent again.
    calls.dedup();
    assert!(calls.len() == 1 && calls[0].ends_with(".manifest"), "{calls:?}");

    reader.variants(1..3);
    let said = text(&reader.run(&["flush"]).stderr);
    assert!(said.contains("could not write to s3://bucket, so 2 results were not"), "{said}");
    assert!(reader.succeed(&["doctor"]).contains("default, and cannot write: PermissionDenied"));
}

#[test]
fn a_define_reaches_neither_a_storage_service_nor_a_farm() {
    let (bucket, farm) = (Bucket::start(), Replica::start(&[]));
    let relay = Relay::to(farm.address());
    let mut writer = workstation(&relay.url, "write-secret");
    writer.env.extend(with_keys().env.clone());
    writer.env.remove("SHADERCACHE_COLD");
    let writer = writer.with_env("SHADERCACHE_STORAGE", &bucket.url);
    writer.succeed(&["glslc", "-O", "-DTITLE=unannounced", "a.frag", "-o", "a.spv"]);
    writer.succeed(&["flush"]);
    assert!(writer.succeed(&["show", "a.frag"]).contains("TITLE=unannounced"));
    let stored = bucket.state.lock().unwrap().objects.values().flatten().copied().collect();
    for sent in [stored, relay.sent.lock().unwrap().clone()] {
        assert!(sent.contains_str("a.frag") && !sent.contains_str("unannounced"));
    }
}

#[test]
fn one_upload_that_fails_among_many_does_not_fail_a_flush() {
    let bucket = Bucket::start();
    bucket.misbehave(|_| unavailable());
    let agent = agent(&bucket.url);
    agent.variants(0..3);
    agent.succeed(&["stop"]);
    let (mut unlucky, mut tries) = (None, 0..4);
    bucket.misbehave(move |call| {
        (call.method == "PUT" && *unlucky.get_or_insert(call.path.clone()) == call.path)
            .then(|| tries.next().and_then(|_| unavailable()))?
    });
    agent.succeed(&["flush"]);
    assert_eq!(bucket.manifests(), 3);
}

#[test]
fn a_service_that_takes_no_uploads_for_now_still_gives_hits() {
    let bucket = filled(2);
    bucket.misbehave(|call| (call.method == "PUT").then(unavailable)?);
    let agent = agent(&bucket.url);
    agent.variant(2);
    assert!(agent.fail(&["flush"]).contains("1 uploads are still waiting"));
    agent.variant(0);
    assert!(agent.succeed(&["doctor"]).contains("and cannot write: "));
    agent.variant(1);
    agent.assert_work([2, 1, 1]);
    bucket.misbehave(|_| None);
    agent.succeed(&["flush"]);
    assert_eq!(bucket.manifests(), 3);
}

#[test]
fn passing_errors_cost_no_hit() {
    let bucket = filled(3);
    let mut faults = vec![unavailable(), None, Some(Reply::Reset), None, Some(Reply::Silence)];
    bucket.misbehave(move |call| call.path.ends_with(".manifest").then(|| faults.pop()?)?);
    let reader = agent(&bucket.url);
    assert_eq!(reader.variants(0..3), bare_variants(0..3));
    reader.assert_work([3, 0, 0]);
    assert_eq!(reader.stats()["storage"]["errors"], 0);
}

#[test]
fn a_silent_service_is_not_waited_for() {
    let bucket = Bucket::start();
    bucket.misbehave(|_| Some(Reply::Silence));
    let agent = agent(&bucket.url).with_env("SHADERCACHE_SERVER_TIMEOUT", "");
    assert_eq!(agent.variants(0..3), bare_variants(0..3));
    let storage = &agent.stats()["storage"];
    assert!(storage["up"] == false && storage["waiting_uploads"] == 3, "{storage}");
    assert!(storage["late_calls"].as_u64().unwrap() <= 1, "{storage}");
    bucket.misbehave(|_| Some(denied()));
}

#[test]
fn uploads_that_wait_survive_a_restart() {
    let bucket = Bucket::start();
    bucket.misbehave(|_| unavailable());
    let agent = agent(&bucket.url);
    agent.variants(0..2);
    assert!(agent.fail(&["flush"]).contains("2 uploads are still waiting"));
    assert!(agent.succeed(&["stats"]).contains("s3://bucket is not in use: "));
    agent.succeed(&["stop"]);
    bucket.misbehave(|_| None);
    agent.succeed(&["flush"]);
    assert_eq!(bucket.manifests(), 2);
    assert_eq!(std::fs::read_dir(agent.cache.join("local/backlogs")).unwrap().count(), 0);
}

#[test]
fn uploads_to_a_farm_and_from_its_replica_survive_a_crash() {
    let bucket = Bucket::start();
    bucket.misbehave(|_| unavailable());
    let start =
        |home, address: &str| Replica::start_in(home, address, &["--shared-store", &bucket.url]);
    let crash = |replica: Replica| replica.home;
    let [port] = super::rig::stock::free_ports();
    let address = format!("127.0.0.1:{port}");
    let farm = start(with_keys(), &address);
    let agent = farm.workstation("write-secret");
    agent.variant(0);
    agent.succeed(&["flush"]);
    let home = crash(farm);
    agent.variant(1);
    agent.succeed(&["stop"]);

    bucket.misbehave(|_| None);
    let _farm = start(home, &address);
    agent.succeed(&["flush"]);
    wait_until("both are in the bucket", || bucket.manifests() == 2);
}

#[test]
fn only_entries_in_use_are_renewed() {
    let bucket = filled(2);
    let times = || {
        let state = bucket.state.lock().unwrap();
        let manifests =
            state.objects.values().map(|it| StoredManifest::decode(unseal(it).unwrap()));
        manifests.filter(|it| it.as_ref().unwrap().entries[0].written_micros > 1).count()
    };
    let age = || {
        for object in bucket.state.lock().unwrap().objects.values_mut() {
            let mut manifest = StoredManifest::decode(unseal(object).unwrap()).unwrap();
            manifest.entries[0].written_micros = 1;
            *object = seal(&manifest.encode_to_vec());
        }
    };
    // First from the service, and then from the agent's own disk.
    let agent = agent(&bucket.url);
    for _ in 0..2 {
        age();
        agent.variant(0);
        agent.succeed(&["stop"]);
        assert_eq!(times(), 1);
    }
    age();
    let agent = agent.with_env("SHADERCACHE_READ_ONLY", "1");
    agent.variants(0..3);
    agent.succeed(&["stop"]);
    assert_eq!(times(), 0);
}

#[test]
fn a_pull_request_reads_one_namespace_and_writes_another() {
    let bucket = filled(1);
    let pull = || {
        agent(&bucket.url)
            .with_env("SHADERCACHE_STORAGE_NAMESPACE", "pull-7")
            .with_env("SHADERCACHE_STORAGE_ALSO_READ", "default")
    };
    bucket.misbehave(|call| (call.method == "PUT" && !call.path.contains("/pull-7/")).then(denied));
    let (first, mut second) = (pull(), pull());
    first.variants(0..2);
    first.succeed(&["flush"]);
    first.assert_work([1, 1, 1]);
    assert_eq!(second.variants(0..2), bare_variants(0..2));
    second.assert_work([2, 0, 0]);
    // Neither the service nor the copy on this disk serves the other namespace.
    second.env.retain(|name, _| !name.starts_with("SHADERCACHE_STORAGE_"));
    second.variant(1);
    second.assert_work([2, 1, 1]);
}

#[test]
fn a_workstation_obeys_the_purges_of_the_replicas_on_its_bucket() {
    let bucket = Bucket::start();
    let farm = Replica::start_in(with_keys(), "127.0.0.1:0", &["--shared-store", &bucket.url]);
    let (uploader, early) = (farm.workstation("write-secret"), agent(&bucket.url));
    uploader.variants(0..2);
    uploader.succeed(&["flush"]);
    early.variant(0);
    early.assert_work([1, 0, 0]);
    uploader.succeed(&["purge", "--producer", "ci"]);
    early.succeed(&["stop"]);
    early.variant(1);
    early.variant(0);
    early.assert_work([1, 2, 2]);
}

#[test]
fn a_bad_address_fails_no_build_and_is_explained_without_its_secret() {
    for (url, advice) in [
        ("ftp://me:write-secret@127.0.0.1:1", "expected s3://BUCKET"),
        ("s3://bucket?endpoint=http://127.0.0.1:1&disable_ec2_metadata=true", "region is missing"),
        ("redis://127.0.0.1:1?default_ttl=soon", "duration"),
        ("file://relative/path", "expected file:///ABSOLUTE/PATH"),
    ] {
        let agent = agent(url);
        agent.variant(0);
        for said in [agent.succeed(&["stats"]), agent.fail(&["flush"])] {
            assert!(said.contains(advice) && !said.contains("write-secret"), "{said}");
        }
    }
    let home = with_keys();
    let mut replica = home.command(crate::support::DAEMON);
    let said = replica.args(["--shared-store", "memory:///?secret_access_key=sesame"]).output();
    let said = text(&said.unwrap().stderr);
    assert!(said.contains("AWS_SECRET_ACCESS_KEY") && !said.contains("sesame"), "{said}");
}
