//! What the daemon gives the engine: its actions, its executors and its disk tier.
//!
//! | Action | Executors, in their order |
//! |---|---|
//! | [`Compile`] of the user's compiler | a persistent worker, then the client |
//! | [`Compile`] on files in memory | a persistent worker, or else the sandbox |
//! | [`Compile`] for a network peer | a toolchain that the operator listed, sandboxed |
//! | [`Compile`] of occ's command line, [`HarnessBuild`] | a pipeline on the stage runner, then the client, or else plain subprocesses |
//! | A compile as it prints on a terminal, or on merged streams | the client |
//! | A pipeline's stage | the stage runner |
//! | The [`Remainder`] of a compile | whatever runs that compile |
//! | [`HookedCall`] | the hooked program |
//! | [`OwnValue`] | none: its caller puts it |
//!
//! Nothing here opens a caller's file. It asks [`CallerFiles`]. The one exception is an ephemeral
//! daemon, which has its caller's rights and files, and needs them where there is no sandbox.

mod compile;
mod compilers;
mod cutoff;
mod disk;
mod executors;
mod files;
mod gate;
mod harness;
mod hooked;
mod journal;
mod listed;
mod optimiser;
mod pipelines;
mod plain_stages;
mod public;
mod shipment;
mod stage_runner;
mod streams;
mod tools;
mod workers;

pub use compile::{Compile, Compiled, Plan};
pub use compilers::Compilers;
pub use cutoff::{Finished, Remainder};
pub use disk::{LocalTier, candidates_of, open_local_tier};
pub use files::CallerFiles;
pub use gate::Gate;
pub use harness::{HarnessBuild, HarnessOutput, OwnValue};
pub use hooked::HookedCall;
pub use journal::Journal;
pub use listed::{ListedToolchains, Programs, UnusableToolchain, own_search_path};
pub use shipment::{Shipment, ShipmentError, install};
pub use tools::{ToolResolver, ToolSet};
pub use workers::Workers;
