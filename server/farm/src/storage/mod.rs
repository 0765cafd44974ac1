//! A storage service as a tier, for workstations and replicas alike.
//!
//! | Modules | Job |
//! |---|---|
//! | [`address`], [`credentials`] | What a URL and the caller's variables mean |
//! | [`operator`], [`remote_cache`] | Reading and writing one object, through OpenDAL or the Remote Execution API |
//! | [`objects`] | Retries, and whether the service is up |
//! | [`layout`], [`rules`] | Entries and purges as objects |
//! | [`tier`] | Lookups, uploads and renewal |
//! | [`pool`], [`service`] | A workstation's tiers, and the commands that look at them |

pub mod address;
mod credentials;
pub mod error;
mod layout;
mod objects;
mod operator;
pub mod pool;
mod remote_cache;
mod rules;
pub mod service;
#[cfg(test)]
mod tests;
pub mod tier;
