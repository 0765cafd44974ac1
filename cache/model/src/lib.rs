//! The nouns of shadercache, as plain types. Nothing here touches a file, a process or a socket.
//!
//! A [`Compiler`] reads a command line into an [`Invocation`]. While it runs, a recorder notes each
//! [`FileQuery`] that it makes and the [`FileState`] that it finds, and gives a [`Report`] of the
//! [`Run`]. The report is stored as a [`ManifestEntry`] and a [`StoredResult`], which an [`Entry`]
//! ties to a key. Content is named by its [`Digest`].
//!
//! ```
//! use shadercache_model::{AccessKind, Digest, FileKind, FileQuery, FileState, Observation};
//!
//! let header = Observation {
//!     query: FileQuery::new(AccessKind::Content, "include/lights.h"),
//!     state: FileState::with_digest(FileKind::File, Digest::of(b"#define LIGHTS 4")),
//! };
//! assert_ne!(header.state.digest, Some(Digest::of(b"#define LIGHTS 8")));
//! ```

#![warn(missing_docs)]

mod batch;
mod compiler;
mod cutoff;
mod digest;
mod entry;
mod file;
mod harness;
mod invocation;
mod limits;
mod manifest;
mod memory;
mod miss;
mod path;
mod preferences;
mod request;
mod run;
mod search;
mod session;
mod statistics;
mod text;
mod toolchain;
mod tools;

pub use batch::*;
pub use compiler::*;
pub use cutoff::*;
pub use digest::{Digest, seal, unseal};
pub use entry::{Entry, EntryKind, join_label, split_label};
pub use file::{AccessKind, FileKind, FileQuery, FileState, Observation, SuppliedFile};
pub use harness::{HarnessResult, PhaseTimes};
pub use invocation::{Binding, Invocation, Output, OutputKind, STANDARD_INPUT, Uncacheable, Word};
pub use limits::{InputBudget, LimitExceeded, Limits};
pub use manifest::{Contributor, ManifestEntry, Piece, Step, StoredResult};
pub use memory::{BadCommand, FileTable, MemoryFile, MemoryNode, MemoryView, split_command};
pub use miss::{Ingredient, Miss, Sort};
pub use path::{
    FilePath, file_name, folder_of, holds, is_library, is_on_windows, joined, normalized, parts,
    relative, resolved,
};
pub use preferences::{
    Certificates, ExecutorAccess, FarmAccess, Preferences, StorageAccess, is_loopback,
};
pub use request::{
    Addressee, CompileRequest, HookedRequest, Outcome, Priority, Request, RequestError, Role,
};
pub use run::{NotStored, OutputFile, Report, Run};
pub use search::*;
pub use session::{Advantages, Begin, ClientMessage, DaemonMessage, Foreseen, MAX_MESSAGE_BYTES};
pub use statistics::Statistics;
pub use text::{count_reason, printable};
pub use toolchain::{Part, Toolchain, Variable};
pub use tools::{FoundTool, ToolSearch, ToolState};

/// A client tells its daemon what a command line means, so both have to be of the same release.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");
