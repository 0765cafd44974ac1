//! What lies where in a cache folder.

use shadercache_model::Digest;
use shadercache_platform::as_bytes;
use shadercache_platform::folders::{self, Owner};
use shadercache_platform::held_folder::{create_private, is_mounted_read_only};
use shadercache_platform::local_socket::Stream;
use std::path::{Path, PathBuf};
use std::{fs, io};

const TAG: &str = "CACHEDIR.TAG";
const TAG_TEXT: &str = "Signature: 8a477f597d28d172789f06886806bc55\n\
    # This folder is a cache of shadercache. Backups may leave it out.\n";

#[derive(Clone, Debug)]
pub struct Places {
    pub dir: PathBuf,
    /// The socket, the locks, and notes on this machine's files. Only its user can enter it.
    pub private: PathBuf,
}

/// Why a cache folder cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("{} belongs to another user", .0.display())]
    OtherUser(PathBuf),
    #[error("{} is not a folder", .0.display())]
    NotAFolder(PathBuf),
    #[error(transparent)]
    System(#[from] io::Error),
}

impl Places {
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.into(), private: dir.join("local") }
    }

    /// A private folder for a cache that is mounted read-only. None is needed if a daemon outside
    /// this process's sandbox can be reached, as that one can write.
    pub(crate) fn private_elsewhere(&self) -> Option<PathBuf> {
        let is_read_only = is_mounted_read_only(&self.dir) && self.store().is_dir();
        if !is_read_only || Stream::connect(&self.socket()).is_ok() {
            return None;
        }
        let name = Digest::of(as_bytes(&self.dir.canonicalize().ok()?));
        let is_writable = |folder: &PathBuf| folder.is_dir() && !is_mounted_read_only(folder);
        let temporary = folders::temporary().into_iter().find(is_writable)?;
        Some(temporary.join(format!("shadercache-{}-{name:.16}", folders::user_id())))
    }

    pub fn store(&self) -> PathBuf {
        self.dir.join("store")
    }

    /// Where a client keeps its notes before a daemon has shown that the private folder is this
    /// user's. If it is not, this leads nowhere, so no note is read or written.
    pub fn own_notes(&self) -> PathBuf {
        if is_foreign(&self.private) {
            self.instance_lock().join("none")
        } else {
            self.private.clone()
        }
    }

    /// Holds a file for each farm or storage service for which uploads wait.
    pub fn backlogs(&self) -> PathBuf {
        self.private.join("backlogs")
    }

    pub fn socket(&self) -> PathBuf {
        self.private.join("socket")
    }

    pub fn log(&self) -> PathBuf {
        self.private.join("daemon.log")
    }

    /// Held by the daemon for as long as it runs.
    pub fn instance_lock(&self) -> PathBuf {
        self.private.join("daemon.lock")
    }

    /// Left by a client that got no answer from the daemon.
    pub fn unresponsive_note(&self) -> PathBuf {
        self.private.join("unresponsive")
    }

    /// Makes the private folder if need be, and makes sure that it and the store are this user's.
    pub fn prepare(&self) -> Result<(), FolderError> {
        self.check_owner()?;
        let found = fs::metadata(&self.private).or_else(|_| {
            create_private(&self.private)?;
            fs::metadata(&self.private)
        })?;
        // Another user may have made it in the meantime.
        self.check_owner()?;
        Ok(folders::reserve_for_owner(&self.private, &found)?)
    }

    /// Fails if the folder is another user's, or would be made in another user's home.
    pub fn check_owner(&self) -> Result<(), FolderError> {
        // Whoever made the store could have put any result into it.
        for folder in [self.private.clone(), self.store()] {
            if is_foreign(&folder) {
                return Err(FolderError::OtherUser(folder));
            }
        }
        let existing = |path: &Path| Some((path.to_owned(), fs::metadata(path).ok()?));
        let Some((nearest, found)) = self.private.ancestors().find_map(existing) else {
            return Ok(());
        };
        if !found.is_dir() {
            return Err(FolderError::NotAFolder(nearest));
        }
        // Under `sudo -E`, root would take the user's cache folder, and even all of ~/.cache.
        let mut homes = [folders::home(), folders::cache()].into_iter().flatten();
        let is_in_home = homes.any(|home| home.parent().is_some() && self.dir.starts_with(home));
        if is_in_home && folders::owner(&nearest, &found) == Owner::OtherUser {
            return Err(FolderError::OtherUser(nearest));
        }
        Ok(())
    }

    /// Tells backup programs to leave out the cache. If the folder also holds other files, which they
    /// must not leave out, only our own folders in it are tagged.
    pub fn write_tag(&self) -> io::Result<()> {
        let ours = [self.private.clone(), self.store(), self.dir.join(TAG)];
        let is_ours = |path: PathBuf| ours.contains(&path) || path.ends_with("lost+found");
        let holds_only_ours = fs::read_dir(&self.dir)?.flatten().all(|file| is_ours(file.path()));
        let tagged = if holds_only_ours { std::slice::from_ref(&self.dir) } else { &ours[..2] };
        for tag in tagged.iter().map(|folder| folder.join(TAG)) {
            if !fs::metadata(&tag).is_ok_and(|found| found.len() > 0) {
                fs::write(tag, TAG_TEXT)?;
            }
        }
        Ok(())
    }
}

fn is_foreign(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| folders::owner(path, &found) != Owner::ThisUser)
}

pub(crate) fn default_dir() -> PathBuf {
    match folders::cache() {
        Some(cache) => cache.join("shadercache"),
        None => std::env::temp_dir().join(format!("shadercache-{}", folders::user_id())),
    }
}

pub(crate) fn default_config() -> Option<PathBuf> {
    Some(folders::config()?.join("shadercache/config.toml"))
}
