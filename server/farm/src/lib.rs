//! One cache for many machines.
//!
//! | Side | What it adds to the engine |
//! |---|---|
//! | `client`, on a workstation | A tier and a remote executor for each farm and token |
//! | `server`, on a replica | The TCP port with its tokens, and an upstream farm |
//! | `executor`, on a workstation and a service's workers | A Remote Execution API service as an executor |
//! | `storage`, on both | A storage service as a tier |
//!
//! [`Farm`] gives each request the tiers and the programs that its caller may use.

mod backlog;
mod caller;
mod client;
mod executor;
mod farm;
mod known_purges;
mod offer;
mod outbox;
pub mod packing;
mod purges;
mod remote_api;
mod server;
mod storage;
mod transport;

pub use caller::{caller_of, require_local};
pub use client::service::UplinkService;
pub use executor::worker::run_bundle;
pub use farm::Farm;
pub use known_purges::KnownPurges;
pub use server::access_log::ACCESS_LOG;
pub use server::options::FarmOptions;
pub use server::port::Port;
pub use server::tokens;
pub use storage::service::StorageService;
