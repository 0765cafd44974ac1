//! A replica's side.
//!
//! | Modules | Job |
//! |---|---|
//! | [`listener`], [`tokens`], [`guard`], [`port`] | Who gets in |
//! | [`service`], [`hosting`] | Lookups, uploads, purges and remote compiles |
//! | [`bucket`], [`ledger`] | What replicas share: entries and purges in an object store |
//! | [`activity`], [`monitor`] | Metrics and the status page |

pub mod activity;
pub mod bucket;
pub mod guard;
pub mod hosting;
pub mod ledger;
pub mod listener;
pub mod monitor;
pub mod options;
pub mod port;
mod reloading;
pub mod replica;
pub mod service;
pub mod tokens;
