//! A token's share of a replica, and its expiry.

use super::rig::peer::Peer;
use super::rig::{GLSLC, Replica, TOKENS};
use crate::support::processes::wait_until;
use crate::support::{FRAGMENT, Project};
use futures_util::StreamExt;
use shadercache_client::harness::{Address, Blocking, Verdict, Work};
use shadercache_proto::harness_client::HarnessClient;
use shadercache_proto::{
    Empty, HarnessCall, KeyedValue, LookupRequest, Parcel, RemoteRequest, Shader, ShaderStage,
};
use std::time::Duration;
use tonic::Code;

fn put(bytes: usize) -> HarnessCall {
    let pair = KeyedValue { key: "key".into(), value: vec![0; bytes].into() };
    HarnessCall { work: Some(Work::Put(pair)), ..HarnessCall::default() }
}

async fn call(peer: &Peer, call: HarnessCall) -> Result<(), Code> {
    let reply = HarnessClient::new(peer.channel.clone()).call(peer.request(call)).await;
    reply.map(drop).map_err(|status| status.code())
}

async fn soon(is_so: impl AsyncFn() -> bool) {
    let waiting = async {
        while !is_so().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), waiting).await.unwrap();
}

#[tokio::test]
async fn a_request_is_refused_by_role_and_size_before_it_is_read() {
    let home = Project::new().with_env("SHADERCACHE_MAX_FILE_SIZE", "1M");
    let farm = Replica::start_in(home, "127.0.0.1:0", &["--access-log"]);
    let (reader, writer) =
        (Peer::new(&farm, "read-secret").await, Peer::new(&farm, "write-secret").await);
    assert_eq!(call(&reader, put(3 << 20)).await, Err(Code::OutOfRange));
    assert_eq!(call(&writer, put(3 << 20)).await, Ok(()));
    let parcel = Parcel { entry: None, packed: vec![0; 1 << 20].into() };
    let upload = reader.farm().upload(reader.request(parcel)).await;
    assert_eq!(upload.unwrap_err().code(), Code::PermissionDenied);
    let lookup = LookupRequest { key: vec![0; 2 << 20].into(), ..LookupRequest::default() };
    assert_eq!(
        writer.farm().lookup(writer.request(lookup)).await.unwrap_err().code(),
        Code::OutOfRange
    );

    let received = |outcome: &str| {
        let log = farm.service.log();
        let line = log.lines().find(|line| line.contains(&format!("outcome=\"{outcome}\"")))?;
        line.split_once("received=")?.1.split(' ').next()?.parse::<u64>().ok()
    };
    wait_until("both are logged", || {
        received("PermissionDenied").and(received("OutOfRange")).is_some()
    });
    assert!(received("PermissionDenied") == Some(0) && received("OutOfRange") < Some(64 << 10));
    assert_eq!(farm.metric(r#"refusals_total{namespace="default",reason="size"}"#), 2.0);
}

#[tokio::test]
async fn one_token_fills_only_its_own_share() {
    let farm = Replica::start(&["--token-compiles=2", "--token-memory=3900K"]);
    let (greedy, other) =
        (Peer::new(&farm, "write-secret").await, Peer::new(&farm, "second-secret").await);
    let start = async |peer: &Peer| {
        // The call stays open for as long as its requests may go on.
        let (requests, outgoing) = tokio::sync::mpsc::channel::<RemoteRequest>(1);
        let request = peer.request(tokio_stream::wrappers::ReceiverStream::new(outgoing));
        let replies = peer.farm().compile(request).await.map_err(|status| status.code());
        replies.map(|replies| (requests, replies))
    };
    let open = [start(&greedy).await.unwrap(), start(&greedy).await.unwrap()];
    assert_eq!(start(&greedy).await.err(), Some(Code::ResourceExhausted));
    assert!(start(&other).await.is_ok());
    drop(open);
    soon(async || start(&greedy).await.is_ok()).await;

    // A reply that its caller does not read stays in the replica's memory.
    soon(async || call(&greedy, put(3 << 20)).await.is_ok()).await;
    let endpoint = tonic::transport::Channel::from_shared(farm.url.clone()).unwrap();
    let narrow = endpoint.initial_stream_window_size(1024).connect().await.unwrap();
    let get = HarnessCall { work: Some(Work::Get("key".into())), ..HarnessCall::default() };
    let (gets, outgoing) = tokio::sync::mpsc::channel(1);
    gets.send(get).await.unwrap();
    let outgoing = greedy.request(tokio_stream::wrappers::ReceiverStream::new(outgoing));
    let unread = HarnessClient::new(narrow).stream(outgoing).await.unwrap();
    wait_until("it is answered", || farm.metric("hits_total") == 1.0);
    let large_lookup = LookupRequest { key: vec![0; 900 << 10].into(), ..LookupRequest::default() };
    soon(async || {
        let refusal = greedy.farm().lookup(greedy.request(large_lookup.clone())).await.unwrap_err();
        refusal.message().ends_with("(--token-memory)")
    })
    .await;
    assert_eq!(call(&other, put(3 << 20)).await, Ok(()));
    assert!(greedy.farm().watch(greedy.request(Empty {})).await.is_ok());
    drop((unread, gets));
    soon(async || call(&greedy, put(3 << 20)).await.is_ok()).await;
}

#[tokio::test]
async fn a_harness_stream_past_its_share_of_compiles_waits_and_loses_nothing() {
    let options = [GLSLC, ["--toolchain", "/usr/bin/spirv-val"], ["--token-compiles", "1"]];
    let farm = Replica::start(&options.concat());
    let peer = Peer::new(&farm, "compile-secret").await;
    let build = |id| {
        // Each is longer than a frame of HTTP/2.
        let source = format!("{FRAGMENT}// {id} {}\n", "x".repeat(20_000)).into();
        let shader = Shader { source, stage: ShaderStage::Fragment.into(), ..Shader::default() };
        HarnessCall { id, work: Some(Work::Build(shader)), ..HarnessCall::default() }
    };
    let calls = peer.request(tokio_stream::iter(Vec::from_iter((0..4).map(build))));
    let replies =
        HarnessClient::new(peer.channel.clone()).stream(calls).await.unwrap().into_inner();
    let verdicts: Vec<_> = replies.map(|reply| reply.unwrap().verdict()).collect().await;
    assert_eq!(verdicts, [Verdict::Ok; 4]);
}

#[test]
fn an_open_stream_outlives_a_new_expiry_and_ends_when_that_has_passed() {
    let farm = Replica::start(&[]);
    let harness =
        Blocking::new(Address::Url { url: farm.url.clone(), token: Some("read-secret".into()) });
    let get =
        || harness.call(Work::Get("key".into())).map(|it| it.verdict()).map_err(|it| it.verdict());
    assert_eq!(get(), Ok(Verdict::Absent));
    let expire = |day| TOKENS.replace("read-secret", &format!("read-secret expires={day}"));
    farm.home.write("tokens", expire("2999-01-01"));
    wait_until("it is read", || {
        farm.get("/metrics", &["-u", ":read-secret"]).1.contains("32472144000")
    });
    assert_eq!(get(), Ok(Verdict::Absent));
    farm.home.write("tokens", expire("2020-01-01"));
    wait_until("the refusal", || get() == Err(Verdict::Denied));
}
