//! The daemon's hold on its cache folder: the lock, the socket and the temporary files.

use anyhow::{Context, Result, bail};
use shadercache_platform::folders::FileId;
use shadercache_platform::held_folder::allocated_bytes;
use shadercache_platform::local_socket::{Listener, Stream};
use shadercache_settings::Places;
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// For a daemon that no longer listens but has not ended yet.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);

pub struct InstanceLock {
    places: Places,
    lock: File,
    socket: Option<FileId>,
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

    /// Call it within a runtime.
    pub fn listen(&mut self) -> Result<Listener> {
        if let Err(error) = self.places.write_tag() {
            tracing::debug!(%error, "cannot tag the cache folder");
        }
        let path = self.places.socket();
        // With the lock held, any socket there is stale.
        let _ = fs::remove_file(&path);
        let listener = Listener::bind(&path);
        self.socket = FileId::at(&path);
        listener.with_context(|| format!("cannot listen on {}", path.display()))
    }

    /// Takes the folder again after it was deleted.
    pub fn renew(&mut self) -> Result<Listener> {
        if !self.holds() {
            self.lock = lock(&self.places, Duration::ZERO)?;
        }
        let _ = fs::create_dir(self.temporary_folder());
        self.listen()
    }

    pub fn holds(&self) -> bool {
        let at_path = FileId::at(self.places.instance_lock());
        at_path.is_some() && at_path == FileId::of_file(&self.lock)
    }

    pub fn is_listening(&self) -> bool {
        self.socket.is_some() && FileId::at(self.places.socket()) == self.socket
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
        files.filter_map(|file| Some(allocated_bytes(&file.path(), &file.metadata().ok()?))).sum()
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
    let path = places.instance_lock();
    let lock = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    let started = Instant::now();
    loop {
        let is_locked = match lock.try_lock() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => false,
            Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", path.display()),
        };
        // A daemon whose lock file was deleted still answers.
        let answers = Stream::connect(&places.socket()).is_ok();
        if answers || (!is_locked && started.elapsed() >= timeout) {
            bail!("another daemon is using {}", places.dir.display());
        }
        if is_locked {
            // To a client, a dead socket beside a held lock means a daemon on another machine.
            let _ = fs::remove_file(places.socket());
            return Ok(lock);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
