//! Lets requests with one key wait for a single compile.

use parking_lot::Mutex;
use shadercache_key::Digest;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use tokio::sync::watch;

type Flying = Arc<Mutex<HashMap<Digest, watch::Sender<()>>>>;

#[derive(Default)]
pub struct Flights(Flying);

pub enum Seat {
    /// Nobody else is compiling this key. Others wait until this is dropped.
    Leader(Flight),
    Follower(Landing),
}

pub struct Flight {
    key: Digest,
    flying: Flying,
}

pub struct Landing(watch::Receiver<()>);

impl Flights {
    pub fn join(&self, key: Digest) -> Seat {
        match self.0.lock().entry(key) {
            Entry::Occupied(flight) => Seat::Follower(Landing(flight.get().subscribe())),
            Entry::Vacant(free) => {
                free.insert(watch::Sender::new(()));
                Seat::Leader(Flight { key, flying: self.0.clone() })
            }
        }
    }

    /// For a key with one result: what `recall` finds, once no other compile of it is running.
    pub async fn recall_or_lead<T>(
        &self,
        key: Digest,
        recall: impl Fn() -> Option<T>,
    ) -> Result<T, Flight> {
        loop {
            // The seat comes first, so that no compile can land between the lookup and it.
            let seat = self.join(key);
            match (recall(), seat) {
                (Some(found), _) => return Ok(found),
                (None, Seat::Leader(flight)) => return Err(flight),
                (None, Seat::Follower(landing)) => landing.wait().await,
            }
        }
    }
}

impl Flight {
    pub fn is_awaited(&self) -> bool {
        self.flying.lock().get(&self.key).is_some_and(|flight| flight.receiver_count() > 0)
    }
}

impl Landing {
    /// Completes when the leader has finished or left.
    pub async fn wait(mut self) {
        // Nothing is ever sent: this ends when the sender is dropped.
        let _ = self.0.changed().await;
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.flying.lock().remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_follower_leaving_does_not_end_the_flight_and_a_leader_leaving_frees_the_seat() {
        let (flights, key) = (Flights::default(), Digest::of(b"key"));
        let leader = flights.join(key);
        drop(flights.join(key));
        let Seat::Follower(landing) = flights.join(key) else { panic!("two leaders") };
        drop(leader);
        landing.wait().await;
        assert!(matches!(flights.join(key), Seat::Leader(_)));
    }
}
