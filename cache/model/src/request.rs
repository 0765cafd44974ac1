//! A request for a compile, who may make it, and how it ends.

use crate::digest::Digest;
use crate::file::{FileQuery, FileState};
use crate::invocation::Invocation;
use crate::limits::LimitExceeded;
use crate::path::FilePath;
use crate::run::{Report, Run};
use crate::toolchain::Toolchain;
use crate::tools::ToolSearch;
use bstr::BString;
use bytes::Bytes;
use std::sync::Arc;

/// What a client wants of its daemon.
#[derive(Clone, Debug)]
pub enum Request {
    /// The result of a command line.
    Compile(CompileRequest),
    /// The result of a call into a compiler library.
    Hooked(HookedRequest),
}

/// One command line to compile, whichever front end it came through.
#[derive(Clone, Debug)]
pub struct CompileRequest {
    /// Whose command line it is.
    pub addressee: Addressee,
    /// The arguments after the program's name, with response files expanded.
    pub args: Vec<BString>,
    /// Where relative paths start.
    pub working_folder: FilePath,
    /// What the caller found at each source of the command line, in order.
    pub sources: Vec<FileState>,
    /// Whether [`Outcome::inputs`] is wanted.
    pub lists_inputs: bool,
    /// Where the results of occ's command line go, for `explain`. Its arguments name no output.
    pub outputs: Vec<FilePath>,
    /// Stands for the caller's streams, if it wants the text as it would be printed on them.
    pub streams: Bytes,
    /// Whether the caller's files are on no disk, so that only the daemon can run the compiler.
    pub is_in_memory: bool,
}

impl CompileRequest {
    /// It has no sources yet, and asks for nothing but the result.
    pub fn new(addressee: Addressee, args: Vec<BString>, working_folder: FilePath) -> Self {
        Self {
            addressee,
            args,
            working_folder,
            sources: Vec::new(),
            lists_inputs: false,
            outputs: Vec::new(),
            streams: Bytes::new(),
            is_in_memory: false,
        }
    }
}

/// A call that a hooked program makes into its compiler library.
#[derive(Clone, Debug)]
pub struct HookedRequest {
    /// Such as `libshaderc`.
    pub library: String,
    /// Its first part is the library itself.
    pub toolchain: Toolchain,
    /// The function, and all that it is given but the source.
    pub options: Vec<BString>,
    /// As the program spells it.
    pub source_name: BString,
    /// The digest of the source's text.
    pub source: Digest,
    /// It is not keyed.
    pub working_folder: FilePath,
    /// If set, the call goes to the library for this reason, and is only counted.
    pub uncacheable: Option<String>,
}

/// Which compile gets the next free core. One that runs is never stopped for another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Work that nobody waits for yet.
    Background,
    /// That of the launcher and of batches.
    #[default]
    Normal,
    /// A shader that is wanted on the screen now.
    Interactive,
}

/// The program that a [`CompileRequest`] is meant for.
#[derive(Clone, Debug)]
pub enum Addressee {
    /// The user's own compiler.
    Compiler {
        /// Such as `glslc`.
        name: String,
        /// As the caller has it installed.
        toolchain: Toolchain,
        /// What the arguments mean, if a part of ours on this machine has read them.
        invocation: Option<Arc<Invocation>>,
    },
    /// occ's command line, for one target.
    Occ {
        /// Where the caller finds the pipeline's tools.
        search: ToolSearch,
        /// What our client on this machine has made of the arguments, encoded, or nothing.
        parsed: Bytes,
    },
}

/// The end of a request.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Absent if the client ran the compiler itself.
    pub run: Option<Run>,
    /// Whether no compiler ran for it.
    pub hit: bool,
    /// A line for the user, such as that a recheck failed.
    pub notice: String,
    /// The stored entry that holds this result.
    pub entry_id: Option<Digest>,
    /// What the result depends on, if the client asked and the daemon knows.
    pub inputs: Vec<FileQuery>,
    /// What an ephemeral daemon saw of a build that it ran. The run itself is not repeated in it.
    pub report: Option<Box<Report>>,
}

/// What a caller may do. Each role includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It gets hits.
    Read,
    /// It may also have misses compiled.
    Compile,
    /// It may also store results of its own, and purge.
    Write,
}

impl Role {
    /// The word for it in a token file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Compile => "compile",
            Self::Write => "write",
        }
    }
}

/// Why a request has no result. A compile that fails is a result, and no error.
///
/// The texts cross from the daemon to its client, so most variants hold them as they are shown.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    /// Nobody waits for the result any more.
    #[error("the client has left")]
    Withdrawn,
    /// The other side did not answer in time.
    #[error("{0}")]
    Timeout(String),
    /// An input or the result is past a limit of size. The compiler itself may well finish.
    #[error("{0}")]
    TooLarge(String),
    /// The compile ran past a limit of time, memory or nesting, as it would anywhere else.
    #[error("{0}")]
    Runaway(String),
    /// The daemon is full, ending or out of reach.
    #[error("{0}")]
    Unavailable(String),
    /// The caller's role does not allow it.
    #[error("{0}")]
    Denied(String),
    /// The request is malformed.
    #[error("{0}")]
    Invalid(String),
    /// A tool that the request needs is not installed.
    #[error("{0}")]
    MissingTool(String),
    /// This daemon cannot serve the request, though another might.
    #[error("{0}")]
    Unsupported(String),
    /// Something went wrong on our side.
    #[error("{0}")]
    Aborted(String),
    /// Nothing is stored, and nothing can compute it.
    #[error("nothing is stored under this key")]
    Absent,
}

impl From<LimitExceeded> for RequestError {
    fn from(limit: LimitExceeded) -> Self {
        if limit.is_size() {
            Self::TooLarge(limit.to_string())
        } else {
            Self::Runaway(limit.to_string())
        }
    }
}
