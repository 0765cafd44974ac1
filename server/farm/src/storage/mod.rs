//! A storage service as a tier, for workstations and replicas alike.
//!
//! | Modules | Job |
//! |---|---|
//! | [`address`], [`credentials`] | What a URL and the caller's variables mean |
//! | [`backend`], over [`operator`], [`folder`], [`redis`] and [`remote_cache`] | Reading and writing one object |
//! | [`objects`] | Retries, and whether the service is up |
//! | [`layout`], [`rules`], [`reports`] | Entries, purges and replicas' reports as objects |
//! | [`tier`] | Lookups, uploads and renewal |
//! | [`pool`], [`service`] | A workstation's tiers, and the commands that look at them |

pub mod address;
mod backend;
mod credentials;
pub mod error;
mod folder;
mod layout;
mod objects;
mod operator;
pub mod pool;
mod redis;
mod remote_cache;
mod reports;
mod rules;
pub mod service;
#[cfg(test)]
mod tests;
pub mod tier;
