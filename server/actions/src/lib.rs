//! What the daemon gives the engine: its actions, its executors and its disk tier.
//!
//! | Action | Executors, in their order |
//! |---|---|
//! | [`Compile`] of the user's compiler | a persistent worker, then the client |
//! | [`Compile`] for a network peer | a toolchain that the operator listed, sandboxed |
//! | [`Compile`] of occ's command line, [`HarnessBuild`] | a pipeline, on the stage runner |
//! | A pipeline's stage | the stage runner |
//! | [`OwnValue`] | none: its caller puts it |
//!
//! Nothing here opens a caller's file. It asks [`CallerFiles`].

mod compile;
mod compilers;
mod disk;
mod executors;
mod files;
mod gate;
mod harness;
mod journal;
mod listed;
mod public;
mod stage_runner;
mod tools;
mod workers;

pub use compile::{Compile, Compiled, Plan};
pub use compilers::Compilers;
pub use disk::{LocalTier, candidates_of, open_local_tier};
pub use files::CallerFiles;
pub use gate::Gate;
pub use harness::{HarnessBuild, OwnValue};
pub use journal::Journal;
pub use listed::{ListedToolchains, Programs};
pub use tools::{ToolResolver, ToolSearch, ToolSet};
pub use workers::Workers;
