//! Tokens, roles, namespaces and TLS.

use super::rig::peer::{Peer, offered, reveals};
use super::rig::{COMPILE, GLSLC, Replica, Secrets, TOKENS};
use crate::support::processes::{signal, wait_until};
use crate::support::{DAEMON, Project, text};
use shadercache_farm::packing::pack;
use shadercache_farm::tokens::scoped;
use shadercache_key::Digest;
use shadercache_proto::admin_client::AdminClient;
use shadercache_proto::uplink_client::UplinkClient;
use shadercache_proto::{
    Empty, FetchRequest, InspectRequest, LookupRequest, Parcel, SharedEntry, begin,
};
use tonic::Code;

#[test]
fn an_unsafe_farm_refuses_to_start_and_says_how_to_fix_it() {
    let home = Project::new();
    home.write("tokens", TOKENS);
    home.write("swapped", "write-secret write\n");
    for (options, advice) in [
        ("--listen 127.0.0.1:0", "needs --token-file FILE"),
        ("--listen 127.0.0.1:0 --token-file swapped", "swapped: line 1: the first word must be"),
        ("--listen 127.0.0.1:0 --token-file absent", "cannot read absent"),
        ("--listen 127.0.0.1:0 --token-file tokens --tls-cert tokens", "needs both"),
        ("--listen 127.0.0.1:0 --token-file tokens --tls-cert tokens --tls-key tokens", "PEM"),
        ("--listen 127.0.0.1:0 --token-file tokens --toolchain absent", "--toolchain absent"),
        ("--shared-store nonsense", "expected s3://BUCKET"),
    ] {
        let output = home.command(DAEMON).args(options.split(' ')).output().unwrap();
        let said = text(&output.stderr);
        assert!(!output.status.success() && said.contains(advice), "{options}: {said}");
        assert!(!said.contains("write-secret"), "{said}");
    }
}

#[test]
fn tokens_reload_without_a_restart_and_reach_no_log_file_or_process_list() {
    let farm = Replica::start(&[]);
    let project = farm.workstation("new-secret");
    project.succeed(&COMPILE);
    assert!(project.fail(&["doctor"]).contains("the farm refuses the token"));

    farm.home.write("tokens", "write new-secret\n");
    signal(farm.service.child.id(), rustix::process::Signal::HUP);
    wait_until("the old token is out", || farm.get("/", &["-u", ":read-secret"]).0 == 401);
    assert!(project.succeed(&["doctor"]).contains("with the role write"));
    project.succeed(&["flush"]);
    assert_eq!(project.stats()["farm"]["uploads"], 1);

    // A workstation that is connected hears of it without asking.
    farm.home.write("tokens", "read new-secret\n");
    let diagnosis = || crate::support::text(&project.run(&["doctor"]).stdout);
    wait_until("the new role holds", || diagnosis().contains("the role read"));

    let daemon = format!("/proc/{}", project.daemon_pid());
    let mut search = project.command("grep");
    search.args(["-rlD", "skip", "-e", "-secret"]).args([&project.cache, &farm.home.cache]);
    search
        .arg(farm.home.outside("log"))
        .args(["cmdline", "environ"].map(|f| format!("{daemon}/{f}")));
    let found = search.output().unwrap();
    assert_eq!((found.status.code(), text(&found.stdout)), (Some(1), String::new()));
}

#[test]
fn mutual_tls_admits_only_those_who_trust_the_ca_and_are_signed_by_it() {
    let (secrets, strangers) = (Secrets::new(), Secrets::new());
    let [certificate, key] = secrets.tls_options();
    let farm = Replica::start(&[&certificate, &key, "--tls-client-ca", &secrets.path("ca.pem")]);
    let reaches = |trusted: &Secrets, own: Option<&Secrets>| {
        let mut project = trusted.trusted_by(farm.workstation("write-secret"));
        if let Some(own) = own {
            project = project
                .with_env("SHADERCACHE_TLS_CERT", &own.path("client.pem"))
                .with_env("SHADERCACHE_TLS_KEY", &own.path("client.pem.key"));
        }
        project.succeed(&COMPILE);
        project.run(&["flush"]).status.success() && project.stats()["farm"]["uploads"] == 1
    };
    assert!(!reaches(&secrets, None));
    assert!(!reaches(&secrets, Some(&strangers)));
    assert!(!reaches(&strangers, Some(&secrets)));
    assert!(reaches(&secrets, Some(&secrets)));

    for name in ["ca.pem", "farm.pem", "farm.pem.key"] {
        std::fs::copy(strangers.path(name), secrets.path(name)).unwrap();
    }
    let own = ["--cert", &strangers.path("client.pem"), "--key", &strangers.path("client.pem.key")];
    let renewed =
        [&own[..], &["--http1.1", "--cacert", &strangers.path("ca.pem")]].concat().join(" ");
    let renewed: Vec<_> = renewed.split(' ').collect();
    wait_until("the new certificate is served", || farm.get("/", &renewed).0 == 401);
}

fn parcel(key: Digest, result: &[u8]) -> Parcel {
    let (key, digest) = (key.0.to_vec().into(), Digest::of(result).0.to_vec().into());
    let entry = SharedEntry { key, result: digest, producer: "host".into(), ..Default::default() };
    Parcel { entry: Some(entry), packed: pack(result).unwrap() }
}

async fn found(peer: &Peer, key: Digest) -> Result<Vec<Parcel>, Code> {
    let lookup = LookupRequest { key: key.0.to_vec().into(), ..LookupRequest::default() };
    let answer = peer.farm().lookup(peer.request(lookup)).await;
    answer.map(|answer| answer.into_inner().parcels).map_err(|status| status.code())
}

#[tokio::test]
async fn each_role_can_do_what_it_names_and_no_more() {
    let farm = Replica::start(&GLSLC);
    let key = Digest::of(b"key");
    let launch = Peer::new(&farm, "read-secret").await.launch("glslc").await;
    for (token, expected) in [
        ("", [Code::Unauthenticated; 3]),
        ("wrong", [Code::Unauthenticated; 3]),
        ("read-secret", [Code::Ok, Code::PermissionDenied, Code::PermissionDenied]),
        ("compile-secret", [Code::Ok, Code::InvalidArgument, Code::PermissionDenied]),
        ("write-secret", [Code::Ok, Code::InvalidArgument, Code::Ok]),
    ] {
        let peer = Peer::new(&farm, token).await;
        let job = begin::Job::Launch(launch.clone());
        let compile = peer.compile(job, &["--no-such-flag"], &[("a.frag", b"")]).await;
        let upload = peer.farm().upload(peer.request(parcel(key, b"result"))).await;
        let code = |refusal: Option<tonic::Status>| refusal.map_or(Code::Ok, |it| it.code());
        let lookup = found(&peer, key).await.err().unwrap_or(Code::Ok);
        assert_eq!([lookup, code(compile.err()), code(upload.err())], expected, "{token}");
    }

    let peer = Peer::new(&farm, "write-secret").await;
    assert_eq!(found(&peer, key).await.unwrap()[0].entry.as_ref().unwrap().producer, "ci@host");
    let (mut admin, mut uplink) =
        (AdminClient::new(peer.channel.clone()), UplinkClient::new(peer.channel.clone()));
    for refusal in [
        admin.clear(peer.request(Empty {})).await.err(),
        admin.stop(peer.request(Empty {})).await.err(),
        uplink.inspect(peer.request(InspectRequest::default())).await.err(),
    ] {
        assert_eq!(refusal.unwrap().code(), Code::PermissionDenied);
    }
    let forged = Parcel { packed: pack(b"forged").unwrap(), ..parcel(key, b"another result") };
    let refusal = peer.farm().upload(peer.request(forged)).await.unwrap_err();
    assert_eq!(refusal.message(), "the result does not match its digest");
}

#[tokio::test]
async fn no_digest_leads_into_another_namespace() {
    let farm = Replica::start(&[]);
    let (owner, other) =
        (Peer::new(&farm, "write-secret").await, Peer::new(&farm, "other-secret").await);
    for (owner, namespace, other) in [(&owner, "default", &other), (&other, "other", &owner)] {
        let key = Digest::of(namespace.as_bytes());
        owner.farm().upload(owner.request(parcel(key, b"private"))).await.unwrap();
        for guess in [key, scoped(namespace, key), Digest::of(b"private")] {
            assert_eq!(found(other, guess).await, Ok(vec![]));
            let (key, id) = (guess.0.to_vec().into(), Digest::of(b"").0.to_vec().into());
            let fetch = other.farm().fetch(other.request(FetchRequest { key, id })).await;
            assert_eq!(fetch.unwrap_err().code(), Code::NotFound);
        }
        // An entry of one's own that points at the other's result needs that result's bytes.
        let pointer = Parcel { packed: Default::default(), ..parcel(key, b"private") };
        let upload = other.farm().upload(other.request(pointer)).await;
        assert_eq!(upload.unwrap_err().code(), Code::NotFound);
    }
}

#[tokio::test]
async fn knowing_a_digest_does_not_let_a_peer_read_the_source() {
    let farm = Replica::start(&GLSLC);
    let owner = Peer::new(&farm, "write-secret").await;
    let job = begin::Job::Launch(owner.launch("glslc").await);
    let files =
        [("a.frag", &b"#version 310 es\n#include \"x.h\"\n"[..]), ("x.h", b"#error sesame\n")];
    assert!(reveals(&owner.compile(job.clone(), &["a.frag"], &files).await, "sesame"));

    // With the digest in its own namespace, and even with the ticket from another.
    let mut by_digest = offered(&files[1]);
    by_digest.ticket = by_digest.state.clone().unwrap().digest;
    for (token, claim) in [("compile-secret", by_digest), ("other-secret", offered(&files[1]))] {
        let (peer, offer) = (Peer::new(&farm, token).await, vec![offered(&files[0]), claim]);
        let answer = peer.compile_offering(job.clone(), &["a.frag"], offer, &[files[0].1]).await;
        assert_eq!(answer.unwrap_err().message(), "a source does not match its ticket");
    }
}
