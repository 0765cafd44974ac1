//! One cache for many machines.
//!
//! | Side | What it adds to the engine |
//! |---|---|
//! | `client`, on a workstation | A tier and a remote executor for each farm and token |
//! | `server`, on a replica | The TCP port with its tokens, and an upstream farm |
//! | `storage`, on both | A storage service as a tier |
//!
//! [`Farm`] gives each request the tiers and the programs that its caller may use.

mod backlog;
mod caller;
mod client;
mod farm;
mod known_purges;
mod outbox;
pub mod packing;
mod purges;
mod server;
mod storage;
mod transport;

pub use caller::{caller_of, require_local};
pub use client::remote::RemoteExecutor;
pub use client::service::UplinkService;
pub use farm::Farm;
pub use known_purges::KnownPurges;
pub use server::access_log::ACCESS_LOG;
pub use server::options::FarmOptions;
pub use server::port::Port;
pub use server::tokens;
pub use storage::service::StorageService;
