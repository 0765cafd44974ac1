//! The tools of a pipeline, as a caller has them installed.

use crate::digest::Digest;
use crate::path::FilePath;
use bytes::Bytes;
use std::collections::BTreeMap;

/// Where tools are looked for, and what the caller has found there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolSearch {
    /// As `PATH`, with absolute folders only.
    pub search_path: Bytes,
    /// The tools that the settings name, by their names.
    pub tools: BTreeMap<String, Bytes>,
    /// `LD_LIBRARY_PATH` for the tools.
    pub library_path: Bytes,
    /// It is empty if the caller leaves the search to the daemon.
    pub found: Vec<FoundTool>,
    /// Whether the caller has started this daemon for itself, so that both see the same files.
    pub is_ephemeral: bool,
    /// Whether the tools' digests leave out the system's C and C++ runtime libraries.
    pub ignores_runtime: bool,
}

/// The outcome of the search for one tool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FoundTool {
    /// The tool's name in the settings.
    pub name: String,
    /// The program, and then any helper that it starts.
    pub files: Vec<FilePath>,
    /// What is known of it.
    pub state: ToolState,
}

/// How far a tool is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ToolState {
    /// It is known by its content.
    Identified {
        /// It covers everything that the tool loads.
        digest: Digest,
        /// Whether a script takes part.
        scripted: bool,
    },
    /// It can run, but nothing that it makes can be stored, for this reason.
    Unidentified(String),
    /// It is not installed. The text says how to get it.
    Missing(String),
}
