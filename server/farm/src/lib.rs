//! What the daemon needs on a network. It knows no compiler and no local store.
//!
//! | On a replica | |
//! |---|---|
//! | [`listener`], [`tokens`], [`guard`] | who gets in |
//! | [`bucket`], [`ledger`] | what replicas share: entries and purges in an object store |
//! | [`activity`], [`monitor`] | metrics and the status page |
//!
//! A workstation holds a [`link::Link`] for each farm and token. Both send through an [`outbox`].

pub mod activity;
pub mod bucket;
pub mod guard;
pub mod ledger;
pub mod link;
pub mod listener;
pub mod monitor;
pub mod outbox;
pub mod packing;
pub mod purges;
mod reloading;
mod tls;
pub mod tokens;

use std::error::Error;
use std::time::{SystemTime, UNIX_EPOCH};

pub fn now_micros() -> u64 {
    micros(SystemTime::now())
}

/// Since 1970.
pub fn micros(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |age| age.as_micros() as u64)
}

/// Transport errors wrap the telling one in several that say nothing.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}
