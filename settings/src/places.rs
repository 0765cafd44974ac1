//! What lies where in a cache folder.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const MAX_SOCKET_PATH: usize = 107;

#[derive(Clone, Debug)]
pub struct Places {
    pub dir: PathBuf,
    /// The socket, the locks, and notes on this machine's files. Only its user can enter it.
    pub private: PathBuf,
}

impl Places {
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.into(), private: dir.join("local") }
    }

    pub fn store(&self) -> PathBuf {
        self.dir.join("store")
    }

    pub fn socket(&self) -> PathBuf {
        self.private.join("socket")
    }

    pub fn log(&self) -> PathBuf {
        self.private.join("daemon.log")
    }

    /// Held by the daemon for as long as it runs.
    pub fn daemon_lock(&self) -> PathBuf {
        self.private.join("daemon.lock")
    }

    /// Left by a client that got no answer from the daemon.
    pub fn unresponsive_note(&self) -> PathBuf {
        self.private.join("unresponsive")
    }

    /// Makes the private folder if need be, and makes sure that it and the store are this user's.
    pub fn prepare(&self) -> io::Result<()> {
        let metadata = std::fs::metadata(&self.private).or_else(|_| {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.private)?;
            std::fs::metadata(&self.private)
        })?;
        // Whoever made the store could have put any result into it.
        for folder in [&self.private, &self.store()] {
            let is_foreign =
                |found: std::fs::Metadata| found.uid() != rustix::process::geteuid().as_raw();
            if std::fs::metadata(folder).is_ok_and(is_foreign) {
                return Err(io::Error::other(format!(
                    "{} belongs to another user",
                    folder.display()
                )));
            }
        }
        if metadata.mode() & 0o077 != 0 {
            std::fs::set_permissions(&self.private, PermissionsExt::from_mode(0o700))?;
        }
        Ok(())
    }

    /// Calls `bind` or `connect` with a path to the socket that fits a socket address.
    pub fn at_socket<T>(&self, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let socket = self.socket();
        if socket.as_os_str().len() <= MAX_SOCKET_PATH {
            return open(&socket);
        }
        let folder = File::open(&self.private)?;
        open(format!("/proc/self/fd/{}/socket", folder.as_raw_fd()).as_ref())
    }
}

fn xdg_folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let set = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(set(variable).or_else(|| Some(set("HOME")?.join(in_home)))?.join("shadercache"))
}

pub(crate) fn default_dir() -> PathBuf {
    let without_home = || {
        std::env::temp_dir().join(format!("shadercache-{}", rustix::process::geteuid().as_raw()))
    };
    xdg_folder("XDG_CACHE_HOME", ".cache").unwrap_or_else(without_home)
}

pub(crate) fn default_config() -> Option<PathBuf> {
    Some(xdg_folder("XDG_CONFIG_HOME", ".config")?.join("config.toml"))
}
