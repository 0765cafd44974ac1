//! Conversions for the search for a pipeline's tools.

use crate::convert::{all, digest_from_wire, digest_to_wire};
use crate::generated as wire;
use shadercache_model::{FilePath, FoundTool, ToolSearch, ToolState};

impl From<ToolSearch> for wire::Build {
    fn from(search: ToolSearch) -> Self {
        Self {
            search_path: search.search_path,
            tools: search.tools,
            library_path: search.library_path,
            found: all(search.found),
            ephemeral: search.is_ephemeral,
            ..Self::default()
        }
    }
}

impl From<wire::Build> for ToolSearch {
    fn from(build: wire::Build) -> Self {
        Self {
            search_path: build.search_path,
            tools: build.tools,
            library_path: build.library_path,
            found: all(build.found),
            is_ephemeral: build.ephemeral,
        }
    }
}

impl From<FoundTool> for wire::FoundTool {
    fn from(FoundTool { name, files, state }: FoundTool) -> Self {
        let files = files.into_iter().map(FilePath::into_bytes).collect();
        let found = Self { name, files, ..Self::default() };
        match state {
            ToolState::Identified { digest, scripted } => {
                Self { digest: digest_to_wire(Some(digest)), scripted, ..found }
            }
            ToolState::Unidentified(problem) | ToolState::Missing(problem) => {
                Self { problem, ..found }
            }
        }
    }
}

impl From<wire::FoundTool> for FoundTool {
    fn from(found: wire::FoundTool) -> Self {
        let state = match digest_from_wire(&found.digest) {
            _ if found.files.is_empty() => ToolState::Missing(found.problem),
            Some(digest) => ToolState::Identified { digest, scripted: found.scripted },
            None => ToolState::Unidentified(found.problem),
        };
        Self { name: found.name, files: all(found.files), state }
    }
}
