//! Puts a compile's outputs where the compiler would have, in the way that it would have.

use shadercache_model::{Invocation, Output, OutputFile, OutputKind, Writing};
use shadercache_platform::interruption::Deferral;
use shadercache_platform::output::PendingOutput;
use shadercache_platform::stamp::Stamp;
use shadercache_platform::{as_bytes, as_path};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

/// Outputs that are ready to be written. If this is dropped, the old ones stay as they are.
#[derive(Default)]
pub struct Delivery<'a> {
    pending: Vec<PendingOutput<'a>>,
    /// Ctrl-C waits until no temporary file is left.
    deferral: Option<Deferral>,
}

impl<'a> Delivery<'a> {
    pub fn add(&mut self, path: PathBuf, content: &'a [u8], writing: Writing) -> io::Result<()> {
        self.deferral.get_or_insert_with(Deferral::begin);
        if as_bytes(&path).ends_with(b"/") && content.is_empty() {
            return fs::create_dir_all(path);
        }
        self.pending.push(match writing {
            Writing::RewriteFile { .. } if fs::metadata(&path).is_ok_and(|old| !old.is_file()) => {
                return Err(io::Error::other("it is no regular file"));
            }
            Writing::RewriteFile { unless_equal: true } if holds(&path, content) => return Ok(()),
            Writing::Replace => PendingOutput::replacing(path, content)?,
            Writing::ReplacePrivately => PendingOutput::replacing_privately(path, content)?,
            _ => PendingOutput::rewriting(path, content)?,
        });
        Ok(())
    }

    pub fn commit(self) -> io::Result<()> {
        self.pending.into_iter().try_for_each(PendingOutput::commit)
    }
}

pub fn write_file(path: &Path, content: &[u8], writing: Writing) -> io::Result<()> {
    let mut delivery = Delivery::default();
    delivery.add(path.into(), content, writing)?;
    delivery.commit()
}

/// A result may come from another machine, so it can only pick among the caller's outputs.
pub fn destination<'a>(
    invocation: &'a Invocation,
    file: &OutputFile,
) -> io::Result<(&'a Output, PathBuf)> {
    let misfit = || io::Error::other("the result does not fit the command line");
    let output = invocation.outputs.get(file.output as usize).ok_or_else(misfit)?;
    let name: Vec<Component> = as_path(&file.name).components().collect();
    let path = as_path(&output.path);
    match (output.kind, &name[..]) {
        (OutputKind::Folder, [name @ Component::Normal(_)]) => Ok((output, path.join(name))),
        (OutputKind::File | OutputKind::Depfile, []) if !output.path.ends_with(b"/") => {
            Ok((output, path.into()))
        }
        // Such a result is this machine's own, and the daemon has checked where its paths lead.
        (OutputKind::Observed, _) => Ok((output, as_path(&file.name).into())),
        _ => Err(misfit()),
    }
}

/// Whether one of the `outputs` is the very file that one of the `inputs` is.
pub fn overwrites<'a>(
    outputs: impl IntoIterator<Item = &'a [u8]>,
    mut inputs: impl Iterator<Item = &'a [u8]>,
) -> bool {
    let identity = |path| Stamp::of(path).ok().map(|stamp| stamp.identity());
    let existing = Vec::from_iter(outputs.into_iter().filter_map(identity));
    !existing.is_empty() && inputs.any(|it| identity(it).is_some_and(|it| existing.contains(&it)))
}

/// Whether there is a regular file with just this content.
pub fn holds(path: &Path, content: &[u8]) -> bool {
    let mut old = vec![0; content.len()];
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() == content.len() as u64)
        && File::open(path).and_then(|mut file| file.read_exact(&mut old)).is_ok()
        && old == content
}
