//! The call for any compiler's command line: blocking, in the background, and for many at once.

use crate::client::{Client, library};
use crate::reply::{Refusal, invalid, without_panic};
use crate::request::{self, CRequest, Ended, User};
use crate::result::CResult;
use shadercache_client::library::{Canceller, Compiled};
use std::cell::{Cell, RefCell};

/// `shadercache_job`. One that never started has no canceller.
pub struct Job(Option<Canceller>);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn shadercache_compile(
    client: Option<&Client>,
    request: *const CRequest,
) -> Box<CResult> {
    // SAFETY: the caller's promise.
    let request = || unsafe { request::read(request, None) };
    CResult::boxed(without_panic(|| Ok(library(client)?.compile(&request()?)?)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn shadercache_start(
    client: Option<&Client>,
    request: *const CRequest,
    done: Option<unsafe extern "C" fn(User, Box<CResult>)>,
    user: User,
) -> Box<Job> {
    let finish = move |result: Result<Compiled, Refusal>| {
        // SAFETY: the caller's promise.
        done.inspect(|done| unsafe { done(user, CResult::boxed(result)) });
    };
    let started = without_panic(|| {
        // SAFETY: the caller's promise.
        let request = unsafe { request::read(request, None) }?;
        Ok(library(client)?.start_with(request, move |result| finish(result.map_err(Into::into))))
    });
    Box::new(Job(started.map_err(|refusal| finish(Err(refusal))).ok()))
}

#[unsafe(no_mangle)]
pub extern "C" fn shadercache_cancel(job: Option<&Job>) {
    if let Some(Job(Some(canceller))) = job {
        canceller.cancel();
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn shadercache_job_free(job: Option<Box<Job>>) {
    drop(job);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn shadercache_compile_many(
    client: Option<&Client>,
    requests: *const *const CRequest,
    count: usize,
    each: Option<unsafe extern "C" fn(User, usize, Box<CResult>) -> bool>,
    user: User,
) {
    let goes_on = Cell::new(true);
    let report = |index: usize, result: Result<Compiled, Refusal>| {
        if let Some(each) = each.filter(|_| goes_on.get()) {
            // SAFETY: the caller's promise.
            goes_on.set(unsafe { each(user, index, CResult::boxed(result)) });
        }
    };
    let library = without_panic(|| {
        if requests.is_null() { Err(invalid("the requests are NULL")) } else { library(client) }
    });
    let library = match library {
        Ok(library) => library,
        Err(refusal) => return (0..count).for_each(|index| report(index, Err(refusal.clone()))),
    };
    let ended = Ended::default();
    // The stream counts only the requests that are valid.
    let indexes = RefCell::new(Vec::new());
    let valid = (0..count).take_while(|_| goes_on.get()).filter_map(|index| {
        // SAFETY: the caller's promise.
        let request = unsafe { request::read(*requests.add(index), Some(ended.clone())) };
        let request = request.map_err(|refusal| report(index, Err(refusal))).ok()?;
        indexes.borrow_mut().push(index);
        Some(request)
    });
    for (position, result) in library.stream(valid) {
        report(indexes.borrow()[position], result.map_err(Into::into));
        if !goes_on.get() {
            break;
        }
    }
    if let Ok(mut ended) = ended.write() {
        *ended = true;
    }
}
