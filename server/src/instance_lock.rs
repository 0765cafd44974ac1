//! The daemon's hold on its cache folder: the lock, the socket and the temporary files.

use anyhow::{Context, Result, bail};
use shadercache_settings::Places;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// For a daemon that no longer listens but has not ended yet.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);

pub struct InstanceLock {
    places: Places,
    lock: File,
    socket: Option<(u64, u64)>,
}

fn identity(found: io::Result<Metadata>) -> Option<(u64, u64)> {
    found.ok().map(|found| (found.dev(), found.ino()))
}

impl InstanceLock {
    pub fn take(places: &Places) -> Result<Self> {
        let instance =
            Self { places: places.clone(), lock: lock(places, LOCK_TIMEOUT)?, socket: None };
        // What a killed daemon left there goes, which in the system's folder it never would.
        let _ = fs::remove_dir_all(instance.temporary_folder());
        if fs::create_dir(instance.temporary_folder()).is_ok() {
            let _ = tempfile::env::override_temp_dir(&instance.temporary_folder());
        }
        Ok(instance)
    }

    fn temporary_folder(&self) -> PathBuf {
        self.places.private.join("temporary")
    }

    pub fn listen(&mut self) -> Result<UnixListener> {
        let path = self.places.socket();
        // With the lock held, any socket there is stale.
        let _ = fs::remove_file(&path);
        let listener = self.places.at_socket(|socket| UnixListener::bind(socket));
        self.socket = identity(fs::metadata(&path));
        listener.with_context(|| format!("cannot listen on {}", path.display()))
    }

    /// Takes the folder again after it was deleted.
    pub fn renew(&mut self) -> Result<UnixListener> {
        if !self.holds() {
            self.lock = lock(&self.places, Duration::ZERO)?;
        }
        let _ = fs::create_dir(self.temporary_folder());
        self.listen()
    }

    pub fn holds(&self) -> bool {
        identity(fs::metadata(self.places.daemon_lock())) == identity(self.lock.metadata())
    }

    pub fn is_listening(&self) -> bool {
        self.socket.is_some() && identity(fs::metadata(self.places.socket())) == self.socket
    }

    pub fn stop_listening(&mut self) {
        if self.is_listening() {
            let _ = fs::remove_file(self.places.socket());
        }
        self.socket = None;
    }

    /// The blocks of the log, the notes and the like, which count towards the size cap.
    pub fn disk_bytes(&self) -> u64 {
        let files = fs::read_dir(&self.places.private).into_iter().flatten().flatten();
        files.filter_map(|file| file.metadata().ok()).map(|found| found.blocks() * 512).sum()
    }
}

impl Drop for InstanceLock {
    fn drop(&mut self) {
        self.stop_listening();
        if self.holds() {
            let _ = fs::remove_dir_all(self.temporary_folder());
        }
    }
}

fn lock(places: &Places, timeout: Duration) -> Result<File> {
    places.prepare().with_context(|| format!("cannot use {}", places.dir.display()))?;
    let path = places.daemon_lock();
    let lock = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    let started = Instant::now();
    loop {
        let is_locked = lock.try_lock().is_ok();
        // A daemon whose lock file was deleted still answers.
        let answers = places.at_socket(|socket| UnixStream::connect(socket)).is_ok();
        if answers || (!is_locked && started.elapsed() >= timeout) {
            bail!("another daemon is using {}", places.dir.display());
        }
        if is_locked {
            return Ok(lock);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
