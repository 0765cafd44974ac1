//! Replies as C sees them, and the barrier that keeps panics on the Rust side.

use shadercache_client::harness::{HarnessReply, Verdict};
use shadercache_client::library::Error;
use std::ffi::{CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// `shadercache_reply`, followed by the owners of what it points to.
#[repr(C)]
pub struct Reply {
    verdict: i32,
    hit: bool,
    data: *const c_void,
    size: usize,
    log: *const c_char,
    micros: [u64; 4],
    data_owner: Vec<u32>,
    log_owner: CString,
}

impl Reply {
    pub fn boxed(reply: HarnessReply) -> *mut Self {
        let data_owner = aligned(&reply.data);
        let log_owner = CString::new(reply.log.replace('\0', "\\0")).unwrap_or_default();
        let times = reply.times.unwrap_or_default();
        Box::into_raw(Box::new(Self {
            verdict: reply.verdict,
            hit: reply.hit,
            data: data_owner.as_ptr().cast(),
            size: reply.data.len(),
            log: log_owner.as_ptr(),
            micros: [
                times.translate_micros,
                times.strip_micros,
                times.optimize_micros,
                times.validate_micros,
            ],
            data_owner,
            log_owner,
        }))
    }
}

/// The bytes, aligned for `uint32_t` and followed by a NUL.
pub fn aligned(data: &[u8]) -> Vec<u32> {
    let (words, rest) = data.as_chunks();
    let mut last = [0; 4];
    last[..rest.len()].copy_from_slice(rest);
    let mut all = Vec::with_capacity(words.len() + 1);
    all.extend(words.iter().map(|word| u32::from_ne_bytes(*word)));
    all.push(u32::from_ne_bytes(last));
    all
}

/// Why a call has no reply from the daemon.
#[derive(Clone)]
pub struct Refusal(pub Verdict, pub String);

pub fn invalid(problem: &str) -> Refusal {
    Refusal(Verdict::Invalid, problem.into())
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let verdict = match error {
            Error::Invalid(_) => Verdict::Invalid,
            Error::Cancelled => Verdict::Cancelled,
            Error::TimedOut => Verdict::TimedOut,
            _ => Verdict::Failed,
        };
        Self(verdict, error.to_string())
    }
}

impl From<Refusal> for HarnessReply {
    fn from(Refusal(verdict, log): Refusal) -> Self {
        Self { verdict: verdict.into(), log, ..Self::default() }
    }
}

impl From<shadercache_client::harness::Error> for Refusal {
    fn from(error: shadercache_client::harness::Error) -> Self {
        Self(error.verdict(), error.to_string())
    }
}

pub fn without_panic<T>(work: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    let fault = || Refusal(Verdict::Failed, "an internal error in libshadercache".into());
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(fault()))
}
