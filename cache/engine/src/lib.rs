//! The one algorithm behind every request.
//!
//! ```text
//! key → local tier → single flight → shared tiers → execute → record → store → publish
//! ```
//!
//! An [`Action`] is something whose result can be cached: a compile, a pipeline's stage, a harness's
//! build, a caller's own value. A [`Tier`] holds entries. An [`Executor`] computes an action that no
//! tier has, and a [`Recorder`] sees what a compiler reads meanwhile. [`Engine::get_or_compute`]
//! ties them together. It alone decides on namespaces, purges, rechecks, statistics and sharing.
//!
//! ```
//! use shadercache_engine::Caller;
//! use shadercache_model::{Digest, Role};
//!
//! let studio = Caller::peer(Role::Read, "studio", "artists");
//! let key = Digest::of(b"a manifest key");
//! assert_ne!(studio.scoped(key), Caller::local().scoped(key));
//! assert!(studio.require(Role::Compile).is_err());
//! ```
#![warn(missing_docs)]

mod action;
mod admission;
mod algorithm;
mod context;
mod distance;
mod engine;
mod executor;
mod flight;
mod memory;
mod overflow;
mod prefetch;
mod priority;
mod race;
mod recorder;
mod request;
pub mod request_id;
mod scheduler;
mod shutdown;
mod statistics;
#[cfg(test)]
mod tests;
mod tier;

pub use action::{Action, Comparison, Matches, Record, Source};
pub use admission::PurgeRules;
pub use async_trait::async_trait;
pub use context::{Caller, Context, Reuse, scoped};
pub use distance::Distance;
pub use engine::{Engine, Hit};
pub use executor::{Executed, Executor};
pub use memory::{BySize, MemoryTier};
pub use priority::SharedPriority;
pub use recorder::{RecordError, Recorder};
pub use request::Answer;
pub use scheduler::{Load, QUICK_BYTES, Scheduler, blocking, sized};
pub use shutdown::{Busy, Shutdown};
pub use statistics::{Counters, Mirror};
pub use tier::{Candidate, Candidates, Claim, Event, Subject, Tier};
pub use tokio_util::sync::CancellationToken;
