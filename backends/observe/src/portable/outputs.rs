//! Reads what a compiler wrote, if it is sure that nobody else wrote it.

use crate::hasher::FileHasher;
use bstr::ByteSlice;
use shadercache_key::Job;
use shadercache_model::NotStored::Unsure;
use shadercache_model::{
    Digest, Invocation, LimitExceeded, NotStored, Output, OutputFile, OutputKind, Writing,
};
use shadercache_platform::as_path;
use shadercache_platform::stamp::{FileType, Stamp};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Tells other clients that this one is writing these outputs. Nobody waits for a claim.
///
/// Each writer adds a byte to a file that is named after the output, and the last one removes it.
pub struct OutputClaims(Vec<Option<(File, PathBuf)>>);

impl OutputClaims {
    pub fn take(invocation: &Invocation, hasher: &FileHasher) -> Self {
        let claim = |output: &Output| {
            let path = std::path::absolute(as_path(&output.path)).ok()?;
            // Two spellings of one output have to meet.
            let folder = path.parent()?.canonicalize().ok()?;
            let real = path.canonicalize().unwrap_or(folder.join(path.file_name()?));
            let name = Digest::of(&real.as_os_str().as_encoded_bytes().to_ascii_lowercase());
            let path = hasher.notes().join(format!("claim-{name:.32}"));
            let mut file = File::options().read(true).append(true).create(true).open(&path).ok()?;
            // Windows lets nobody write to a file under a shared lock, so the byte comes first.
            let is_noted = file.write_all(b".").is_ok();
            if !is_noted {
                let _ = fs::remove_file(&path);
            }
            file.lock_shared().ok().filter(|()| is_noted).map(|()| (file, path))
        };
        Self(invocation.outputs.iter().map(claim).collect())
    }

    fn were_alone(&self) -> bool {
        self.0.iter().all(|claim| {
            let Some((file, path)) = claim else { return false };
            let named = Stamp::of(shadercache_platform::as_bytes(path)).ok();
            Stamp::of_file(file).is_ok_and(|own| own.size == 1 && Some(own) == named)
        })
    }
}

impl Drop for OutputClaims {
    fn drop(&mut self) {
        for (file, path) in self.0.iter().flatten() {
            // Wine unlocks, and then reports an error.
            let _ = file.unlock();
            if file.try_lock().is_ok() {
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// A job's outputs as they were before it ran.
pub struct Outputs<'a> {
    job: &'a Job,
    claims: OutputClaims,
    before: Vec<Option<Stamp>>,
    /// Whether any write will change their stamps.
    are_settled: bool,
}

impl<'a> Outputs<'a> {
    pub fn before(job: &'a Job, hasher: &FileHasher) -> Self {
        let claims = OutputClaims::take(&job.invocation, hasher);
        let outputs = job.invocation.outputs.iter();
        let before: Vec<_> = outputs.map(|output| Stamp::of(&output.path).ok()).collect();
        let are_settled = before.iter().flatten().all(Stamp::settle);
        Self { job, claims, before, are_settled }
    }

    /// Call it as soon as the compiler has ended.
    pub fn read(&self, max_bytes: u64) -> Result<Vec<OutputFile>, NotStored> {
        let reports_errors = self.job.compiler.portable_rules()?.reports_write_errors;
        let mut files = Vec::new();
        for ((index, output), before) in (0..).zip(&self.job.invocation.outputs).zip(&self.before) {
            let after = Stamp::of(&output.path).ok();
            if output.kind == OutputKind::Folder
                || after.is_some_and(|it| it.kind != FileType::File)
            {
                return Err(Unsure("an output that is no plain file"));
            }
            if after.is_some_and(|after| after.size > max_bytes) {
                return Err(NotStored::TooLarge(LimitExceeded::Result(max_bytes)));
            }
            let path = as_path(&output.path);
            let content = after.and_then(|_| fs::read(path).ok());
            match content.filter(|content| after != *before || self.was_equal(output, content)) {
                Some(content) if reports_errors || has_room(path).is_ok() => {
                    let content = content.into();
                    files.push(OutputFile { output: index, content, ..OutputFile::default() });
                }
                None if reports_errors && self.are_settled && after == *before => {}
                _ => return Err(NotStored::NoOutput),
            }
            if Stamp::of(&output.path).ok() != after {
                return Err(NotStored::Changed);
            }
        }
        if self.claims.were_alone() { Ok(files) } else { Err(Unsure("an output with two writers")) }
    }

    /// Whether the compiler left the output alone because it had this very content for it. It
    /// compares text, which is equal in spite of another encoding.
    fn was_equal(&self, output: &Output, content: &[u8]) -> bool {
        let writing = (self.job.compiler.writing)(&self.job.invocation, output, content);
        writing == Writing::RewriteFile { unless_equal: true }
            && content.is_utf8()
            && !content.starts_with("\u{feff}".as_bytes())
    }
}

/// On a full disk, some compilers leave half an output and exit with 0.
fn has_room(output: &Path) -> io::Result<()> {
    let real = output.canonicalize()?;
    tempfile::tempfile_in(real.parent().unwrap_or(&real))?.write_all(&[0; 4096])
}
