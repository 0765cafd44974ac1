//! What an operator sees: probes, logs, labelled metrics, and the page of a whole farm.

use super::rig::peer::Peer;
use super::rig::stock::Balancer;
use super::rig::{COMPILE, GLSLC, Replica, Secrets, TOKENS, workstation};
use crate::support::Project;
use crate::support::processes::{signal, wait_until};
use serde_json::Value;
use shadercache_proto::{LookupRequest, Usage};
use std::net::UdpSocket;

fn page(farm: &Replica, token: &str) -> String {
    farm.get("/", &["-k", "--oauth2-bearer", token]).1
}

fn metrics(farm: &Replica, token: &str) -> String {
    farm.get("/metrics", &["-k", "--oauth2-bearer", token]).1
}

fn stop(farm: &mut Replica) {
    signal(farm.service.child.id(), rustix::process::Signal::TERM);
    assert!(farm.service.child.wait().unwrap().success());
}

/// Replicas with TLS on one folder, each with a loopback address of its own and all on one port.
fn replicas(secrets: &Secrets, count: usize) -> Vec<Replica> {
    let ([certificate, key], mut port) = (secrets.tls_options(), "0".to_owned());
    std::fs::create_dir(secrets.path("bucket")).unwrap();
    let store = format!("--shared-store=file://{}", secrets.path("bucket"));
    let start = |number| {
        let (address, name) = (format!("127.0.0.{number}:{port}"), format!("--name=node-{number}"));
        let replica =
            Replica::start_in(Project::new(), &address, &[&certificate, &key, &store, &name]);
        port = replica.address().split_once(':').unwrap().1.into();
        replica
    };
    let replicas = Vec::from_iter((1..=count).map(start));
    for replica in &replicas {
        wait_until("it knows the others", || {
            page(replica, "read-secret").matches("<td>up ").count() == count
        });
    }
    replicas
}

/// Gives any name the first `count` loopback addresses. Returns its own.
fn name_server(count: u8) -> String {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((_, asker)) = socket.recv_from(&mut query) {
            let end = 12 + query[12..].iter().position(|&byte| byte == 0).unwrap() + 5;
            let answers = if query[end - 3] == 1 { count } else { 0 };
            let header = [query[0], query[1], 0x81, 0x80, 0, 1, 0, answers, 0, 0, 0, 0];
            let record = |last| [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 127, 0, 0, last];
            let records = Vec::from_iter((1..=answers).flat_map(record));
            socket.send_to(&[&header[..], &query[12..end], &records].concat(), asker).unwrap();
        }
    });
    address
}

#[test]
fn the_probes_need_no_token_and_say_nothing_but_a_status() {
    let farm = Replica::start(&[]);
    let probes = || ["/livez", "/readyz"].map(|path| farm.get(path, &[]));
    assert_eq!(probes(), [(200, String::new()), (200, String::new())]);
    assert!(!metrics(&farm, "read-secret").contains("refusals_total{"));
    assert_eq!(farm.get("/readyz/more", &[]).0, 401);
    farm.home.write("tokens", "");
    wait_until("it is not ready", || probes() == [(200, String::new()), (503, String::new())]);
}

#[test]
fn calls_and_refusals_are_logged_as_json_with_no_token_in_them() {
    let home = Project::new();
    home.write("tokens", format!("{TOKENS}write late-secret default intern expires=2020-01-01\n"));
    let mut daemon = home.command(crate::support::DAEMON);
    daemon.args([
        "--listen=127.0.0.1:0",
        "--token-file=tokens",
        "--log-format=json",
        "--access-log",
    ]);
    let mut service = super::rig::Service::start(&mut daemon, home.outside("log"));
    service.wait_for(|service| service.log().contains("serving the farm on"));
    let log = service.log();
    let url = log.split("serving the farm on ").nth(1).unwrap().split('"').next().unwrap().into();
    let farm = Replica { service, url, home };

    farm.workstation("write-secret").contribute();
    assert_eq!(farm.get("/?late-secret", &["-u", ":late-secret"]).0, 401);
    for _ in 0..3 {
        farm.get("/", &["-u", ":wrong-secret", "-H", "X-Forwarded-For: 192.0.2.7"]);
    }
    let log = farm.service.log();
    assert!(!log.contains("-secret"), "{log}");
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for fields in [
        &[("path", "/shadercache.v1.Farm/Upload"), ("outcome", "Ok"), ("token", "ci")][..],
        &[("path", "/"), ("outcome", "401"), ("address", "127.0.0.1")],
        &[("level", "WARN"), ("reason", "expired_token"), ("token", "intern")],
        &[("level", "WARN"), ("reason", "unknown_token"), ("forwarded_for", "192.0.2.7")],
    ] {
        let is_it = |line: &Value| fields.iter().all(|(name, value)| line[name] == *value);
        assert!(lines.iter().any(is_it), "{fields:?} is not in {log}");
    }
    assert_eq!(farm.metric(r#"refusals_total{namespace="",reason="unknown_token"}"#), 3.0);
    let expiry = r#"token_expiry_timestamp_seconds{namespace="default",token="intern"}"#;
    assert_eq!(farm.metric(expiry), 1_577_836_800.0);
    assert!(page(&farm, "read-secret").contains("the token has expired"));
    assert!(!page(&farm, "other-secret").contains("the token has expired"));
}

#[test]
fn metrics_have_labels_and_show_a_token_only_its_namespaces() {
    let farm = Replica::start(&GLSLC);
    farm.workstation("write-secret").contribute();
    farm.workstation("read-secret").contribute();
    let remote = farm.workstation("other-secret").compiling_remotely();
    remote.contribute();
    farm.home.write("tokens", format!("{TOKENS}read all-secret \"odd\\ metrics=all\n"));
    wait_until("the token holds", || metrics(&farm, "all-secret").contains("# EOF"));

    let (own, all) = (metrics(&farm, "read-secret"), metrics(&farm, "all-secret"));
    for (namespace, outcome) in [("default", "hit"), ("default", "miss"), ("other", "miss")] {
        let line =
            format!("{{namespace=\"{namespace}\",compiler=\"glslc\",outcome=\"{outcome}\"}} 1\n");
        assert!(all.contains(&line), "{line} is not in {all}");
        assert_eq!(own.contains(&line), namespace == "default", "{own}");
    }
    assert!(
        all.contains(r#"calls_total{namespace="\"odd\\",call="metrics",outcome="200"}"#),
        "{all}"
    );
    assert!(!farm.service.log().contains("Farm/Lookup"));
}

#[tokio::test]
async fn a_token_is_believed_only_as_far_as_its_lookups_go() {
    let farm = Replica::start(&[]);
    let peer = Peer::new(&farm, "read-secret").await;
    let claim = Usage { hits: 1000, misses: 1000, saved_micros: u64::MAX, ..Usage::default() };
    let named = Usage {
        by_compiler: [("made-up".into(), claim.clone())].into(),
        changed_files: [("made-up.h".into(), 9)].into(),
        ..Usage::default()
    };
    let counted =
        || ["hits_total", "misses_total", "saved_seconds_total"].map(|it| farm.metric(it));
    for (claim, misses) in [(claim, 1.0), (named, 2.0)] {
        let lookup = LookupRequest { key: vec![1; 32].into(), ..LookupRequest::default() };
        peer.farm().lookup(peer.request(lookup)).await.unwrap();
        for _ in 0..2 {
            peer.farm().tell(peer.request(claim.clone())).await.unwrap();
        }
        assert_eq!(counted(), [0.0, misses, 0.0]);
    }
    assert!(!(metrics(&farm, "read-secret") + &page(&farm, "read-secret")).contains("made-up"));
}

#[test]
fn the_page_keeps_its_history_over_a_restart_and_lists_toolchains() {
    let mut farm = Replica::start(&GLSLC);
    for token in ["write-secret", "read-secret"] {
        farm.workstation(token).contribute();
    }
    stop(&mut farm);
    let farm = Replica::start_in(farm.home, "127.0.0.1:0", &[GLSLC, ["--name", "<one>"]].concat());
    let page = page(&farm, "read-secret");
    for expected in ["1 hits, 1 misses", "a.frag", "served by <b>&lt;one&gt;</b>", "glslc<small>"] {
        assert!(page.contains(expected), "{expected} is not in {page}");
    }
}

#[test]
fn a_balancer_finds_its_replicas_by_name_and_each_shows_the_whole_farm() {
    let secrets = Secrets::new();
    let mut replicas = replicas(&secrets, 4);
    let name = replicas[0].address().replace("127.0.0.1", "replicas.invalid");
    let variables = [("FARM_REPLICAS".into(), name), ("FARM_NAMESERVER".into(), name_server(4))];
    let balancer = Balancer::start_with(&secrets, variables);
    let machine = |token| secrets.trusted_by(workstation(&balancer.url, token));
    let (writer, reader) = (machine("write-secret"), machine("read-secret"));
    wait_until("the balancer has them all", || {
        let is_reached =
            |it| metrics(it, "read-secret").contains("call=\"status\",outcome=\"401\"");
        writer.command("curl").args(["-ks", &balancer.url]).output().unwrap();
        replicas.iter().all(is_reached)
    });
    for project in [&writer, &reader] {
        project.variants(0..11);
        project.succeed(&COMPILE);
        project.succeed(&["flush"]);
    }
    // Each replica believes only the reports of its own lookups, so none may go astray.
    let hits = Vec::from_iter(replicas.iter().map(|it| it.metric("hits_total")));
    assert!(hits.iter().sum::<f64>() == 12.0 && !hits.contains(&12.0), "{hits:?}");
    let said = writer.succeed(&["purge", "--producer", "ci", "--dry-run"]);
    assert_eq!(said, "Would void 12 entries of ci, counted on 4 replicas.\n");

    replicas[1..].iter_mut().for_each(stop);
    wait_until("the page has them all", || {
        let page = page(&replicas[0], "read-secret");
        page.contains("12 hits, 12 misses") && page.matches(">stopped ").count() == 3
    });
    assert!(page(&replicas[0], "other-secret").contains("0 hits, 0 misses"));
}
