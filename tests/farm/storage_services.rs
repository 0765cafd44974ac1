//! Each kind of storage service, with its real server where there is one.

use super::rig::mock::github_cache;
use super::rig::services::{Server, agent};
use super::rig::stock::ObjectStore;
use super::rig::{COMPILE, Replica};
use crate::support::processes::wait_until;
use crate::support::{Project, text, tool};
use shadercache_client::harness::{Address, Blocking, KeyedValue, Work};
use std::os::unix::fs::PermissionsExt;

const HEADERS: [&str; 2] = ["#define LEVEL 0.25\n", "#define LEVEL 0.5\n"];

/// Two entries under one key go from one machine to another, and no secret reaches a file.
fn assert_shares(writer: Project, reader: Project) {
    for machine in [&writer, &reader] {
        for header in HEADERS {
            machine.write("lib/common.h", header);
            machine.succeed(&COMPILE);
            let bare = machine.command("glslc").args(["a.frag", "-o", "-"]).output().unwrap();
            assert_eq!(machine.read("a.spv"), bare.stdout);
        }
        let flushed = machine.run(&["flush"]);
        assert!(flushed.status.success() && flushed.stderr.is_empty(), "{flushed:?}");
    }
    assert_eq!(writer.stats()["storage"]["uploads"], 2, "{:#}", writer.stats());
    reader.assert_work([2, 0, 0]);
    assert_eq!(reader.stats()["storage"]["hits"], 2);
    for machine in [writer, reader] {
        let shown = machine.succeed(&["stats"]);
        assert!(shown.contains(" is up") && !shown.contains("-secret"), "{shown}");
        machine.succeed(&["stop"]);
        let mut grep = machine.command("grep");
        let found =
            grep.args(["-rl", "-e", "-secret", "-e", AZURE_KEY]).arg(&machine.cache).output();
        assert_eq!(text(&found.unwrap().stdout), "");
    }
}

fn assert_cannot_write(reader: Project) {
    reader.variant(0);
    let flushed = reader.run(&["flush"]);
    let said = text(&flushed.stderr);
    assert!(flushed.status.success() && said.contains("credentials could not write"), "{said}");
    assert_eq!(reader.stats()["storage"]["refused_uploads"], 1);
}

/// A value too large for a manifest, or for one message, passes from one replica to another.
fn assert_serves_replicas(url: &str, home: impl Fn() -> Project) {
    let replicas =
        [(); 2].map(|()| Replica::start_in(home(), "127.0.0.1:0", &["--shared-store", url]));
    let [first, second] = replicas.each_ref().map(|replica| {
        Blocking::new(Address::Url { url: replica.url.clone(), token: Some("write-secret".into()) })
    });
    let mut value = vec![0; 5 << 20];
    fastrand::Rng::with_seed(1).fill(&mut value);
    first.call(Work::Put(KeyedValue { key: "key".into(), value: value.clone().into() })).unwrap();
    wait_until("it is sent", || replicas[0].metric("object_store_backlog") == 0.0);
    assert!(second.call(Work::Get("key".into())).unwrap().data == value);
}

#[test]
fn s3_shares_results() {
    let store = ObjectStore::start();
    // SeaweedFS listens before it can answer.
    let probe = agent(&store.url("probe"));
    probe.variant(0);
    wait_until("the bucket can be written", || probe.run(&["flush"]).status.success());
    assert_shares(agent(&store.url("ci")), agent(&store.url("ci")));
}

#[test]
fn redis_shares_results() {
    let server = Server::start("valkey");
    let url = format!("redis://{}/shaders", server.address);
    let writer = || agent(&url).with_env("SHADERCACHE_STORAGE_TOKEN", "write-secret");
    let reader = || agent(&url.replace("//", "//reader:read-secret@"));
    assert_shares(writer(), reader());
    assert_cannot_write(reader());
    assert_serves_replicas(&url, writer);
}

#[test]
fn a_redis_cluster_shares_results() {
    let server = Server::start("valkey-cluster");
    let url = format!("redis://{0}?cluster_endpoints=redis://{0}", server.address);
    let machine = || agent(&url).with_env("SHADERCACHE_STORAGE_TOKEN", "write-secret");
    assert_shares(machine(), machine());
}

#[test]
fn redis_refuses_a_wrong_password_and_is_used_again_after_dropping_its_clients() {
    let server = Server::start("valkey");
    let url = format!("redis://{}/3/shaders", server.address);
    let machine = |password| agent(&url).with_env("SHADERCACHE_STORAGE_TOKEN", password);
    let said = machine("wrong-secret").fail(&["doctor"]);
    assert!(said.contains("WRONGPASS") && !said.contains("wrong-secret"), "{said}");

    let writer = machine("write-secret");
    let ask = |words: &[&str]| {
        let mut client = writer.command(tool("storage/bin/valkey-cli"));
        client.args(["-u", &format!("redis://default:write-secret@{}/3", server.address)]);
        text(&client.args(words).output().unwrap().stdout)
    };
    for number in 0..2 {
        writer.variant(number);
        writer.succeed(&["flush"]);
        assert_eq!(ask(&["client", "kill", "type", "normal"]), "2\n");
    }
    let keys = ask(&["keys", "shaders/v1/entries/*.manifest"]);
    assert_eq!((keys.lines().count(), writer.stats()["storage"]["errors"].as_u64()), (2, Some(0)));
    let seconds: u64 = ask(&["ttl", keys.lines().next().unwrap()]).trim().parse().unwrap();
    assert_eq!(seconds.div_ceil(24 * 3600), 30);
}

#[test]
fn webdav_shares_results() {
    let server = Server::start("nginx");
    let url = format!("webdav://{}/shaders", server.address);
    assert_shares(agent(&url.replace("//", "//writer:write-secret@")), agent(&url));
    assert_cannot_write(agent(&url));
}

const AZURE_KEY: &str = "YXp1cmUtc2VjcmV0";

#[test]
fn azure_shares_results() {
    let server = Server::start("azurite");
    let machine = || {
        agent(&format!("azblob://shaders/ci?endpoint=http://{}/account", server.address))
            .with_env("AZURE_STORAGE_ACCOUNT_NAME", "account")
            .with_env("AZURE_STORAGE_ACCOUNT_KEY", AZURE_KEY)
    };
    assert_shares(machine(), machine());
}

#[test]
fn gcs_shares_results() {
    let server = Server::start("gcs");
    let url =
        format!("gcs://shaders/ci?endpoint=http://{}&disable_vm_metadata=true", server.address);
    let machine = || agent(&url).with_env("SHADERCACHE_STORAGE_TOKEN", "write-secret");
    assert_shares(machine(), machine());
}

#[test]
fn a_remote_execution_cache_shares_results() {
    let server = Server::start("casd");
    let url = format!("grpc://{}", server.address);
    let machine = || agent(&url).with_env("SHADERCACHE_STORAGE_TOKEN", "write-secret");
    assert_shares(machine(), machine());
    assert_serves_replicas(&url, machine);
}

#[test]
fn a_mock_of_githubs_cache_shares_results() {
    let (endpoint, _) = github_cache("job-secret");
    let job = || {
        agent("ghac://")
            .with_env("ACTIONS_RESULTS_URL", &endpoint)
            .with_env("ACTIONS_RUNTIME_TOKEN", "job-secret")
    };
    assert_shares(job(), job());
}

#[test]
fn a_folder_shares_results_with_all_who_may_enter_it() {
    let home = Project::new();
    std::fs::set_permissions(&home.root, PermissionsExt::from_mode(0o770)).unwrap();
    let url = format!("file://{}", home.root.display());
    assert_shares(agent(&url), agent(&url));
    let modes = home.command("find").args(["v1", "-printf", "%y %m\n"]).output().unwrap();
    assert_eq!(text(&modes.stdout), "d 770\nd 770\nf 660\n");
}
