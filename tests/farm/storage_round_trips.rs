//! A hit takes at most two requests, so at most two round trips, whatever its size and age.

use super::rig::mock::{Bucket, github_cache};
use super::rig::relay::Relay;
use super::rig::services::{Server, agent};
use crate::support::Project;
use crate::support::processes::wait_until;
use bstr::ByteSlice;
use std::sync::atomic::Ordering::SeqCst;

/// With debug information, a result holds the header's comments.
const COMPILE: [&str; 5] = ["glslc", "-g", "a.frag", "-o", "a.spv"];
/// Of random letters and digits, which pack to three quarters. All lie under one manifest key.
const COMMENT_BYTES: [usize; 3] = [200_000, 1_600_000, 0];

fn header(bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(bytes as u64);
    let comment = String::from_iter((0..bytes).map(|_| random.alphanumeric()));
    format!("// {comment}\n#define LEVEL 1.0\n")
}

/// The requests of a hit on an old result, on one over 1 MiB that is the newest, and on a small one.
fn requests_for_hits(writer: Project, reader: Project, requests: impl Fn() -> usize) -> Vec<usize> {
    let build = |machine: &Project, bytes| {
        machine.write("lib/common.h", header(bytes));
        machine.succeed(&COMPILE);
        machine.succeed(&["flush"]);
        machine.read("a.spv")
    };
    // A read that a busy machine makes overdue is sent again beside the first.
    let first_tries = || {
        let retries = reader.stats()["storage"]["retries"].as_u64().unwrap();
        requests() - retries as usize
    };
    let hit = |bytes, expected: Vec<u8>| {
        let before = first_tries();
        assert!(build(&reader, bytes) == expected);
        first_tries() - before
    };
    let [old, large, small] = COMMENT_BYTES;
    let results = [old, large].map(|bytes| (bytes, build(&writer, bytes)));
    wait_until("the service is up", || reader.stats()["storage"]["up"] == true);
    let mut counts = Vec::from(results.map(|(bytes, result)| hit(bytes, result)));
    counts.push(hit(small, build(&writer, small)));
    reader.assert_work([3, 0, 0]);
    counts
}

#[test]
fn s3_takes_one_or_two() {
    let bucket = Bucket::start();
    let calls = || bucket.state.lock().unwrap().calls.len();
    assert_eq!(requests_for_hits(agent(&bucket.url), agent(&bucket.url), calls), [2, 2, 1]);
}

#[test]
fn redis_takes_one_or_two() {
    let server = Server::start("valkey");
    let relay = Relay::to(&server.address);
    let machine = |url: &str| agent(url).with_env("SHADERCACHE_STORAGE_TOKEN", "write-secret");
    let writer = machine(&format!("redis://{}", server.address));
    let reader = machine(&relay.url.replace("http", "redis"));
    // Each command is an array, and the reader sends no data.
    let commands = || relay.sent.lock().unwrap().find_iter("\r\n*").count();
    assert_eq!(requests_for_hits(writer, reader, commands), [2, 2, 1]);
}

#[test]
fn a_remote_execution_cache_that_sends_no_output_inline_takes_one_or_two() {
    let server = Server::start("casd");
    let relay = Relay::to(&server.address);
    let machine = |url: &str| agent(url).with_env("SHADERCACHE_STORAGE_TOKEN", "write-secret");
    let writer = machine(&format!("grpc://{}", server.address));
    let reader = machine(&relay.url.replace("http", "grpc"));
    let calls = || http2_requests(&relay.sent.lock().unwrap());
    assert_eq!(requests_for_hits(writer, reader, calls), [2, 2, 1]);
}

#[test]
fn a_mock_of_githubs_cache_takes_two() {
    let (endpoint, requests) = github_cache("job-secret");
    let job = || {
        agent("ghac://")
            .with_env("ACTIONS_RESULTS_URL", &endpoint)
            .with_env("ACTIONS_RUNTIME_TOKEN", "job-secret")
    };
    let counts = requests_for_hits(job(), job(), || requests.load(SeqCst));
    assert_eq!(counts, [2, 2, 2]);
}

/// Counts the frames of headers on one connection.
fn http2_requests(sent: &[u8]) -> usize {
    const PREFACE_BYTES: usize = 24;
    const HEADERS: u8 = 1;
    let (mut position, mut count) = (PREFACE_BYTES, 0);
    while let Some(&[high, middle, low, kind, ..]) = sent.get(position..) {
        count += usize::from(kind == HEADERS);
        position += 9 + u32::from_be_bytes([0, high, middle, low]) as usize;
    }
    count
}
