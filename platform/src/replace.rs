//! Replacing a file so that its name never holds half of the content.

use crate::system::files;
use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::path::Path;
use tempfile::NamedTempFile;

/// Replaces one of our own files. Only its owner may read the new one.
pub fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = Draft::private(path)?;
    draft.file().write_all(content)?;
    draft.replace(path)
}

/// A temporary file that is removed unless it gets its name. To have it removed on Ctrl-C too, hold
/// a [`crate::interruption::Deferral`].
pub struct Draft(NamedTempFile);

impl Draft {
    /// It has the permissions of any new file.
    pub fn beside(path: &Path) -> io::Result<Self> {
        Self::with_mode(path, 0o666)
    }

    /// Only its owner may read it.
    pub fn private(path: &Path) -> io::Result<Self> {
        Self::with_mode(path, 0o600)
    }

    /// It has no permission that the `old` file lacks.
    pub(crate) fn like(path: &Path, old: &Metadata) -> io::Result<Self> {
        Self::with_mode(path, files::mode_of(old))
    }

    fn with_mode(path: &Path, mode: u32) -> io::Result<Self> {
        let folder = path.parent().unwrap_or(path);
        files::create_draft(tempfile::Builder::new().prefix(".shadercache"), folder, mode).map(Self)
    }

    pub fn file(&self) -> &File {
        self.0.as_file()
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Gives `path` to whichever file has the temporary name.
    pub fn replace(self, path: &Path) -> io::Result<()> {
        files::persist(self.0, path)
    }

    /// Swaps names with the file at `path`. Some file systems cannot.
    pub(crate) fn exchange(&self, path: &Path) -> io::Result<()> {
        files::exchange(self.0.path(), path)
    }
}
