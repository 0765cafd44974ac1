//! Paths compared by their spelling alone.

use bstr::ByteSlice;
use shadercache_model::{FilePath, folder_of, holds, normalized, resolved};

/// A path that is known to be [`normalized`], so that equal spellings name the same file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tidy(FilePath);

impl Tidy {
    /// A relative `path` starts at `working_folder`.
    pub fn new(working_folder: &[u8], path: &[u8]) -> Self {
        Self(normalized(working_folder, path))
    }

    /// As a compiler spells it that resolves `..` by itself.
    pub fn collapsed(&self) -> Self {
        Self(resolved(b"/", &self.0))
    }

    /// The parts that lead from `folder` to this path, if they only lead down.
    pub fn below(&self, folder: &Self) -> Option<Vec<&[u8]>> {
        if !holds(&folder.0, &self.0) {
            return None;
        }
        let parts = self.0[folder.0.len()..].split_str("/").filter(|part| !part.is_empty());
        parts.map(|part| (part != b"..").then_some(part)).collect()
    }

    /// With the relative path `name` added.
    pub fn join(&self, name: &[u8]) -> Self {
        Self::new(&self.0, name.trim_start_with(|c| c == '/'))
    }

    /// Without its last part.
    pub fn parent(&self) -> Self {
        Self::new(b"/", folder_of(&self.0))
    }

    /// Its start, through the last `..`.
    pub fn last_climb(&self) -> Option<Self> {
        let parts: Vec<_> = self.0.split_str("/").collect();
        let last = parts.iter().rposition(|part| *part == b"..")?;
        Some(Self(parts[..=last].join(&b'/').into()))
    }

    /// Its spelling.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}
