//! Temporary folders for warm-ups and self-checks.

use std::{fs, io};
use tempfile::TempDir;

pub fn folder_with(files: &[(&str, &[u8])]) -> io::Result<TempDir> {
    let folder = tempfile::tempdir()?;
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(path, content)?;
    }
    Ok(folder)
}
