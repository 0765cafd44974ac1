//! A replica's side.
//!
//! | Modules | Job |
//! |---|---|
//! | [`listener`], [`tokens`], [`guard`], [`port`] | Who gets in |
//! | [`calls`], [`shares`], [`meter`] | What a call may take of the replica |
//! | [`service`], [`lookup`], [`hosting`], [`purging`] | Lookups, uploads, remote compiles and purges |
//! | [`claims`] | Which workstation is compiling which key |
//! | [`ledger`], [`upstream`] | The purges, and the farm behind this one |
//! | [`access_log`], [`activity`], [`credit`] | What is logged and counted |
//! | [`report`], [`roster`], [`monitor`] | The metrics, and the status page of the whole farm |

pub mod access_log;
pub mod activity;
mod calls;
mod claims;
mod credit;
pub mod guard;
pub mod hosting;
pub mod ledger;
pub mod listener;
mod lookup;
mod meter;
pub mod monitor;
pub mod options;
pub mod port;
mod purging;
mod reloading;
pub mod replica;
pub mod report;
mod roster;
pub mod service;
mod shares;
pub mod tokens;
pub mod upstream;
