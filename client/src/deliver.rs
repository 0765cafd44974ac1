//! Puts a compile's outputs and diagnostics where the compiler would have.

use rustix::fs::Access;
use shadercache_model::{Output, OutputKind};
use shadercache_model::{OutputFile, Run};
use shadercache_platform::as_path;
use shadercache_platform::interruption::Deferral;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use tempfile::NamedTempFile;

/// The error names the file.
pub fn write_files(outputs: &[Output], files: &[OutputFile]) -> io::Result<()> {
    for file in files {
        let path = destination(outputs, file)
            .ok_or_else(|| io::Error::other("the result does not fit the command line"))?;
        write_file(&path, &file.content).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
        })?;
    }
    Ok(())
}

pub fn print(run: &Run) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(&run.stdout).and_then(|()| stdout.flush())?;
    // A compiler does not fail for want of a place for its warnings.
    let _ = io::stderr().write_all(&run.stderr);
    Ok(())
}

/// A result may come from another machine, so it can only pick among the caller's outputs.
pub fn destination(outputs: &[Output], file: &OutputFile) -> Option<PathBuf> {
    let output = outputs.get(file.output as usize)?;
    let name: Vec<Component> = as_path(&file.name).components().collect();
    match (output.kind, &name[..]) {
        (OutputKind::Folder, [name @ Component::Normal(_)]) => {
            Some(as_path(&output.path).join(name))
        }
        (OutputKind::File | OutputKind::Depfile, []) => Some(as_path(&output.path).into()),
        _ => None,
    }
}

/// The file appears whole or not at all. What a rename would cut loose or take over is written
/// through instead: links, devices, and files that have other names, owners or rights.
pub fn write_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let old = fs::symlink_metadata(path).ok();
    let is_replaceable = old.as_ref().is_none_or(|old| {
        let is_ours = (old.uid(), old.gid())
            == (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        old.is_file()
            && old.nlink() == 1
            && is_ours
            && rustix::fs::access(path, Access::WRITE_OK).is_ok()
    });
    if is_replaceable && replace(path, content, old)? {
        return Ok(());
    }
    write_through(path, content)
}

/// False if the folder takes no new file, or the file is a mount point.
fn replace(path: &Path, content: &[u8], old: Option<fs::Metadata>) -> io::Result<bool> {
    let Ok(draft) = Draft::beside(path) else { return Ok(false) };
    draft.file().write_all(content)?;
    Ok(draft.replace(path, old).is_ok())
}

/// A file that is removed unless it gets its name, also on Ctrl-C.
pub struct Draft {
    file: NamedTempFile,
    _until_named: Deferral,
}

impl Draft {
    pub fn beside(path: &Path) -> io::Result<Self> {
        let (_until_named, mut builder) = (Deferral::begin(), tempfile::Builder::new());
        builder.prefix(".shadercache").permissions(Permissions::from_mode(0o666));
        Ok(Self { file: builder.tempfile_in(path.parent().unwrap_or(path))?, _until_named })
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// It takes over the rights of the `old` file.
    pub fn replace(self, path: &Path, old: Option<fs::Metadata>) -> io::Result<()> {
        old.map_or(Ok(()), |old| self.file().set_permissions(old.permissions()))?;
        self.file.persist(path).map(drop).map_err(|failed| failed.error)
    }
}

fn write_through(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = File::create(path)?;
    // An empty file is no half of a shader. A device has no length to set.
    file.write_all(content).inspect_err(|_| drop(file.set_len(0)))
}
