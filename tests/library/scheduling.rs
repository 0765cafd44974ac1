//! Streams, priorities, cancelling and deadlines.

use super::compiling::shader;
use super::{Caller, table};
use crate::launcher::subjects::Subject::Glslc;
use crate::support::processes::wait_until;
use crate::support::repository;
use shadercache_client::library::{Error, Files, Priority, Request};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// With one core, and a stand-in for glslc that hangs on the source `hang`.
fn with_faulty_compiler() -> (Caller, impl Fn(&str, Priority) -> Request) {
    let caller = Caller::with(|settings| settings.jobs = Some(1));
    let source = repository().join("tests/tools/faulty_glslc.c");
    let glslc = caller.project.build_program("glslc", &source, &[]);
    let request = move |text: &str, priority| {
        let files = Files::default().with_file("a.frag", text.to_owned());
        Request { priority, ..Request::new([glslc.as_str(), "a.frag", "-o", "a.spv"], files) }
    };
    (caller, request)
}

#[test]
fn a_stream_gives_each_result_once_and_compiles_equal_requests_once() {
    let caller = Caller::new();
    let request = |position: usize| {
        let (line, sources) = shader(Glslc, position % 3);
        caller.request(&line, table(&sources))
    };
    let mut results = Vec::from_iter(caller.library.stream((0..300).map(request)));
    results.sort_by_key(|(position, _)| *position);
    assert_eq!(caller.project.counter("compiles"), 3);
    let expected = [0, 1, 2].map(|it| caller.library.compile(&request(it)).unwrap().outputs);
    let results = results.into_iter().map(|(position, result)| (position, result.unwrap().outputs));
    assert!(results.eq((0..300).map(|position| (position, expected[position % 3].clone()))));
    assert_eq!(caller.library.stream((0..).map(request)).take(5).count(), 5);
}

#[test]
fn an_urgent_compile_overtakes_a_background_build_once_the_running_one_is_cancelled() {
    let (caller, request) = with_faulty_compiler();
    let hanging = caller.library.start(request("hang", Priority::Normal));
    let has_missed = |count| wait_until("the misses", || caller.project.counter("misses") == count);
    // The library starts the daemon, with its own number of jobs.
    wait_until("the daemon", || caller.project.cache.join("local/socket").exists());
    has_missed(1);
    let (sender, finished) = mpsc::channel();
    let start = |text: String, priority| {
        let sender = sender.clone();
        let request = request(&text, priority);
        caller
            .library
            .start_with(request, move |result| sender.send((text, result.is_ok())).unwrap())
    };
    let _background = Vec::from_iter((0..30).map(|n| start(n.to_string(), Priority::Background)));
    has_missed(9);
    let _urgent = start("urgent".into(), Priority::Interactive);
    has_missed(10);
    // Were it not first, this one would hold the core for ever.
    let behind = caller.library.start(request("hang\0again", Priority::Normal));
    has_missed(11);
    hanging.cancel();
    assert_eq!(hanging.wait(), Err(Error::Cancelled));
    assert_eq!(finished.recv_timeout(Duration::from_secs(60)), Ok(("urgent".into(), true)));
    assert!(finished.try_recv().is_err());
    drop(behind);
    assert!(finished.iter().take(30).all(|(_, is_ok)| is_ok));
}

#[test]
fn a_deadline_ends_a_call_that_runs_and_one_that_waits_for_a_thread() {
    let (caller, request) = with_faulty_compiler();
    caller.library.compile(&request("first", Priority::Normal)).unwrap();
    let soon = |text| Request {
        deadline: Some(Instant::now() + Duration::from_millis(200)),
        ..request(text, Priority::Normal)
    };
    assert_eq!(caller.library.compile(&soon("hang")), Err(Error::TimedOut));
    let after = caller.library.compile(&request("next", Priority::Normal)).unwrap();
    assert_eq!(after.output("a.spv").unwrap(), "next");

    let hanging =
        Vec::from_iter((0..20).map(|_| caller.library.start(request("hang", Priority::Normal))));
    assert_eq!(caller.library.start(soon("late")).wait(), Err(Error::TimedOut));
    drop(caller.library);
    assert!(hanging.into_iter().all(|job| job.wait() == Err(Error::Cancelled)));
}
