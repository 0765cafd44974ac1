//! A file that is written through memory. A write takes no system call, and outlives a killed process.
#![allow(unsafe_code)]

use crate::folders::FileId;
use memmap2::MmapRaw;
use std::ffi::{c_int, c_void};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// The addresses of the mapping that is being written.
static START: AtomicUsize = AtomicUsize::new(0);
static LENGTH: AtomicUsize = AtomicUsize::new(0);
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// A process may write only one at a time.
pub struct MappedFile {
    path: PathBuf,
    id: FileId,
    memory: MmapRaw,
    has_failed: bool,
}

impl MappedFile {
    /// Replaces any file at `path` with zeroes, which take no room on the disk.
    pub fn create(path: &Path, length: usize) -> io::Result<Self> {
        static CAUGHT: Once = Once::new();
        CAUGHT.call_once(catch_bus_errors);
        let _ = fs::remove_file(path);
        let file = File::create_new(path)?;
        file.set_len(length as u64)?;
        let id = FileId::of(&file.metadata()?);
        Ok(Self { path: path.into(), id, memory: MmapRaw::map_raw(&file)?, has_failed: false })
    }

    /// Bytes past the end are left out. On a full disk, or if the file was cut short, all are lost.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let Some(room) = self.memory.len().checked_sub(offset) else { return };
        let start = self.memory.as_mut_ptr();
        LENGTH.store(self.memory.len(), SeqCst);
        START.store(start as usize, SeqCst);
        // SAFETY: the range lies within the mapping, to which no reference exists.
        unsafe { start.add(offset).copy_from(bytes.as_ptr(), bytes.len().min(room)) };
        START.store(0, SeqCst);
        self.has_failed |= HAS_FAILED.swap(false, SeqCst);
    }

    /// Whether writes still reach the file at its path.
    pub fn is_intact(&self) -> bool {
        let is_same = |found: fs::Metadata| {
            FileId::of(&found) == self.id && found.len() == self.memory.len() as u64
        };
        !self.has_failed && fs::metadata(&self.path).is_ok_and(is_same)
    }
}

fn catch_bus_errors() {
    // SAFETY: zeroes are a valid `sigaction`. The handler uses only atomics, `mmap` and `signal`.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

/// The kernel reports a failed write to a mapping by this signal. The write is repeated when the
/// handler returns, and then finds plain memory. Any other fault ends the process as usual.
extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let start = START.load(SeqCst);
    let length = LENGTH.load(SeqCst);
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the kernel passes a valid `info`. Only the mapping that is being written is replaced.
    unsafe {
        let is_ours = start != 0 && (start..start + length).contains(&((*info).si_addr() as usize));
        if is_ours && libc::mmap(start as _, length, access, flags, -1, 0) != libc::MAP_FAILED {
            HAS_FAILED.store(true, SeqCst);
        } else {
            libc::signal(signal, libc::SIG_DFL);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_reach_the_file_and_one_that_was_cut_short_ends_no_process() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("mapped");
        let mut file = MappedFile::create(&path, 4).unwrap();
        file.write(1, b"abcdef");
        assert_eq!(fs::read(&path).unwrap(), b"\0abc");
        assert!(file.is_intact());
        fs::write(&path, "").unwrap();
        file.write(0, b"x");
        fs::write(&path, "1234").unwrap();
        assert!(!file.is_intact());
    }
}
