//! The two ways in which a compiler writes over an earlier output.
//!
//! Each has two steps. Nearly all that can go wrong does so in the first, which changes nothing.

use crate::replace::Draft;
use crate::system::files::{self, open_to_write as open};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// An output that is ready to be written.
pub struct PendingOutput<'a> {
    path: PathBuf,
    content: &'a [u8],
    step: Step,
}

enum Step {
    /// The draft takes the name.
    Rename(Draft),
    /// The old file gets the content, while the draft holds its name.
    Rewrite { old: File, old_bytes: u64, draft: Draft },
    /// For a folder that takes no new file.
    WriteThrough(File),
    /// A device or a pipe has no old content to lose, so it gets the new one in the first step.
    Done,
}

impl<'a> PendingOutput<'a> {
    /// As by opening it with `O_TRUNC`: a file that exists stays the same file, with its other names,
    /// its owner, its permissions and its attributes.
    pub fn rewriting(mut path: PathBuf, content: &'a [u8]) -> io::Result<Self> {
        let Ok(mut metadata) = fs::symlink_metadata(&path) else {
            return Ok(Self { step: renaming(&path, content)?, path, content });
        };
        // The kernel follows a link first, since it may forbid that.
        let old = open(&path)?;
        if metadata.is_symlink()
            && let Ok(target) = path.canonicalize()
        {
            (path, metadata) = (target, old.metadata()?);
        }
        let step = if metadata.is_file() {
            match Draft::like(&path, &metadata).and_then(|draft| filled(draft, content)) {
                Ok(draft) => Step::Rewrite { old, old_bytes: metadata.len(), draft },
                Err(error) if is_lack_of_room(&error) => return Err(error),
                Err(_) => Step::WriteThrough(old),
            }
        } else {
            writing_through(old, content)?
        };
        Ok(Self { path, content, step })
    }

    /// As LLVM does it: a new file takes the name, even from a link. A device is written through,
    /// and a read-only file is an error.
    pub fn replacing(path: PathBuf, content: &'a [u8]) -> io::Result<Self> {
        let step = match fs::metadata(&path) {
            Err(_) => renaming(&path, content)?,
            Ok(metadata) if metadata.is_file() => {
                files::require_writable(&path)?;
                renaming(&path, content)?
            }
            Ok(_) => writing_through(open(&path)?, content)?,
        };
        Ok(Self { path, content, step })
    }

    /// As by `mktemp` and `mv`.
    pub fn replacing_privately(path: PathBuf, content: &'a [u8]) -> io::Result<Self> {
        if fs::metadata(&path).is_ok_and(|old| !old.is_file()) {
            return Err(io::Error::other("it is no regular file"));
        }
        let draft = Draft::beside(&path)?;
        files::keep_to_owner(draft.file())?;
        Ok(Self { step: Step::Rename(filled(draft, content)?), path, content })
    }

    pub fn commit(self) -> io::Result<()> {
        match self.step {
            Step::Rename(draft) => draft.replace(&self.path),
            Step::Rewrite { old, old_bytes, draft } => {
                let is_exchanged = draft.exchange(&self.path).is_ok();
                overwrite(old, old_bytes > self.content.len() as u64, self.content)?;
                if is_exchanged { draft.replace(&self.path) } else { Ok(()) }
            }
            Step::WriteThrough(file) => overwrite(file, true, self.content),
            Step::Done => Ok(()),
        }
    }
}

/// False for a link, a device, or a file that has other names.
pub fn is_plain_or_absent(path: &Path) -> bool {
    fs::symlink_metadata(path)
        .map_or(true, |file| file.is_file() && files::has_one_name(path, &file))
}

fn renaming(path: &Path, content: &[u8]) -> io::Result<Step> {
    match Draft::beside(path) {
        Ok(draft) => filled(draft, content).map(Step::Rename),
        Err(error) if is_lack_of_room(&error) => Err(error),
        Err(_) => writing_through(open(path)?, content),
    }
}

fn writing_through(mut file: File, content: &[u8]) -> io::Result<Step> {
    if file.metadata()?.is_file() {
        return Ok(Step::WriteThrough(file));
    }
    file.write_all(content).map(|()| Step::Done)
}

fn filled(draft: Draft, content: &[u8]) -> io::Result<Draft> {
    draft.file().write_all(content)?;
    Ok(draft)
}

fn is_lack_of_room(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), FileTooLarge | QuotaExceeded | StorageFull)
}

/// The file is cut last, since emptying it first would make ext4 write it to the disk at once.
fn overwrite(mut file: File, may_be_longer: bool, content: &[u8]) -> io::Result<()> {
    if let Err(error) = file.write_all(content) {
        // An empty file is no half of a shader.
        let _ = file.set_len(0);
        return Err(error);
    }
    // An empty output gets its new time from this.
    if may_be_longer || content.is_empty() {
        file.set_len(content.len() as u64)?;
    }
    Ok(())
}
