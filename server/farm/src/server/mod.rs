//! A replica's side.
//!
//! | Modules | Job |
//! |---|---|
//! | [`listener`], [`tokens`], [`guard`], [`port`] | Who gets in |
//! | [`service`], [`lookup`], [`hosting`] | Lookups, uploads, purges and remote compiles |
//! | [`ledger`], [`upstream`] | The purges, and the farm behind this one |
//! | [`activity`], [`monitor`] | Metrics and the status page |

pub mod activity;
pub mod guard;
pub mod hosting;
pub mod ledger;
pub mod listener;
mod lookup;
pub mod monitor;
pub mod options;
pub mod port;
mod reloading;
pub mod replica;
pub mod service;
pub mod tokens;
pub mod upstream;
