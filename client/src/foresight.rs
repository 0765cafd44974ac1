//! Spares a hit its second round trip, in a client that makes many requests.
//!
//! The permutations of a source mostly read the same headers. So the client answers the daemon's
//! last question about that source along with the next request.

use parking_lot::Mutex;
use shadercache_model::{Digest, FileQuery, Request};
use std::collections::HashMap;

/// For all sources together. Past this, all are forgotten.
const MAX_QUERIES: usize = 50_000;

/// The digest and the identity of a request's first source.
pub type Source = (Option<Digest>, u64);

#[derive(Default)]
pub struct Foresight(Mutex<Known>);

#[derive(Default)]
struct Known {
    last_asked: HashMap<Source, Vec<FileQuery>>,
    queries: usize,
}

pub fn source_of(request: &Request) -> Option<Source> {
    let Request::Compile(request) = request else { return None };
    request.sources.first().map(|state| (state.digest, state.identity))
}

impl Foresight {
    pub fn expected(&self, source: &Source) -> Option<Vec<FileQuery>> {
        self.0.lock().last_asked.get(source).cloned()
    }

    pub fn note(&self, source: Source, asked: &[FileQuery]) {
        // Copies, so that the message that they came in is not kept.
        let asked = asked.iter().map(|query| FileQuery::new(query.access, &query.path));
        let mut known = self.0.lock();
        if known.queries > MAX_QUERIES {
            *known = Known::default();
        }
        known.queries += asked.len();
        let replaced = known.last_asked.insert(source, asked.collect());
        known.queries -= replaced.map_or(0, |old| old.len());
    }

    /// After a miss the next request is likely one too, and would be asked nothing.
    pub fn forget(&self, source: &Source) {
        let mut known = self.0.lock();
        let forgotten = known.last_asked.remove(source);
        known.queries -= forgotten.map_or(0, |old| old.len());
    }
}
