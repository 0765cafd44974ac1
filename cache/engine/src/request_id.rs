//! The id by which a request is followed from a workstation's log into its farm's.
//!
//! A request gets its id and its span when it leaves the local tier. A local hit logs nothing, and a
//! span would be a tenth of its cost.

use std::fmt;
use std::str::FromStr;
use tracing::Instrument;

/// It is shown as 16 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId(u64);

tokio::task_local! {
    static CURRENT: RequestId;
}

/// The id of the request that this task works for.
pub fn current() -> Option<RequestId> {
    CURRENT.try_get().ok()
}

/// Runs `work` in a span with the `given` id, or with a new one. Work that has an id keeps it.
pub async fn scope<T>(given: Option<RequestId>, work: impl Future<Output = T>) -> T {
    let (id, span) = match current() {
        Some(id) => (id, tracing::Span::none()),
        None => {
            let id = given.unwrap_or_else(|| RequestId(fastrand::u64(..)));
            (id, tracing::info_span!("request", %id))
        }
    };
    CURRENT.scope(id, work.instrument(span)).await
}

/// Makes work for another thread a part of the current request.
pub(crate) fn carried<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let (id, span) = (current(), tracing::Span::current());
    move || match id {
        Some(id) => span.in_scope(|| CURRENT.sync_scope(id, work)),
        None => work(),
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for RequestId {
    type Err = std::num::ParseIntError;

    fn from_str(digits: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(digits, 16).map(Self)
    }
}
