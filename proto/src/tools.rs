//! Conversions for the search for a pipeline's tools, and for a farm's toolchains.

use crate::convert::{all, digest_from_wire, digest_to_wire};
use crate::generated as wire;
use shadercache_model::{
    Digest, FilePath, FoundTool, Part, ToolSearch, ToolState, Toolchain, file_name,
};

impl From<ToolSearch> for wire::Build {
    fn from(search: ToolSearch) -> Self {
        Self {
            search_path: search.search_path,
            tools: search.tools,
            library_path: search.library_path,
            found: all(search.found),
            ephemeral: search.is_ephemeral,
            ignores_runtime: search.ignores_runtime,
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
            ignores_runtime: build.ignores_runtime,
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

impl wire::FarmToolchain {
    /// Describes a compiler to other machines, without the paths of this one.
    pub fn new(name: &str, toolchain: &Toolchain, digest_without_runtime: Digest) -> Self {
        let part = |it: &Part| Part { path: FilePath::new(file_name(&it.path)), ..*it }.into();
        Self {
            name: name.into(),
            digest: digest_to_wire(Some(toolchain.digest)),
            parts: toolchain.parts.iter().map(part).collect(),
            digest_without_runtime: digest_to_wire(Some(digest_without_runtime)),
        }
    }

    /// Whether it gives the keys that this toolchain does.
    pub fn stands_for(&self, toolchain: &Toolchain) -> bool {
        self.digest == toolchain.digest.as_ref()
            || self.digest_without_runtime == toolchain.key_digest().as_ref()
    }
}
