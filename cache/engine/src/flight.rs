//! Lets the requests with one key wait for a single leader.

use crate::priority::SharedPriority;
use parking_lot::Mutex;
use shadercache_model::Digest;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use tokio_util::sync::CancellationToken;

/// The keys that are being computed. A token is cancelled when its leader has finished or left.
#[derive(Default)]
pub(crate) struct Flights(Mutex<HashMap<Digest, (CancellationToken, SharedPriority)>>);

pub(crate) enum Joined<'a> {
    Leader(Leader<'a>),
    Waiter(CancellationToken),
}

/// Others wait until this is dropped.
pub(crate) struct Leader<'a> {
    flights: &'a Flights,
    key: Digest,
}

impl Flights {
    /// A waiter lends its priority to the leader, which may still be waiting for a core.
    pub fn join(&self, key: Digest, priority: &SharedPriority) -> Joined<'_> {
        match self.0.lock().entry(key) {
            Entry::Occupied(flight) => {
                let (done, leaders) = flight.get();
                leaders.raise_to(priority);
                Joined::Waiter(done.clone())
            }
            Entry::Vacant(free) => {
                free.insert((CancellationToken::new(), priority.clone()));
                Joined::Leader(Leader { flights: self, key })
            }
        }
    }
}

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        let done = self.flights.0.lock().remove(&self.key);
        done.inspect(|(done, _)| done.cancel());
    }
}
