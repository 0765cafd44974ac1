//! A shared folder as a place for named objects.
//!
//! OpenDAL's own service fills 2 MiB of memory for each read, and waits for the disk at each write.

use super::address::Address;
use super::error::StorageError;
use bytes::Bytes;
use shadercache_engine::blocking;
use shadercache_platform::folders::share_like_ancestor;
use shadercache_platform::replace::Draft;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::sync::Semaphore;

/// A crash may damage any other object, which is then a miss. Damage here stops every reader.
const DURABLE: &str = "v1/purges/";
/// A mount that hangs keeps each thread that touches it, and compiles need threads too.
const THREADS: usize = 32;

pub struct Folder {
    root: PathBuf,
    threads: Arc<Semaphore>,
}

impl Folder {
    pub fn open(address: &Address) -> Self {
        let root = Path::new("/").join(address.uri.root().unwrap_or_default());
        Self { root, threads: Semaphore::new(THREADS).into() }
    }

    pub async fn read(&self, path: &str) -> Result<Option<Bytes>, StorageError> {
        let file = self.root.join(path);
        self.on_disk(move || match fs::read(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => Ok(Some(read?.into())),
        })
        .await
    }

    pub async fn write(&self, path: &str, content: Bytes) -> Result<(), StorageError> {
        let (root, file) = (self.root.clone(), self.root.join(path));
        let is_durable = path.starts_with(DURABLE);
        self.on_disk(move || {
            // The expiry rule also removes a draft that a crash leaves here.
            let folder = file.parent().unwrap_or(&root);
            fs::create_dir_all(folder)?;
            let draft = Draft::private(&file)?;
            draft.file().write_all(&content)?;
            if is_durable {
                draft.file().sync_all()?;
            }
            // Not every network file system has permissions.
            drop(share_like_ancestor(draft.path(), &root));
            draft.replace(&file)
        })
        .await
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T, StorageError> {
        let thread = self.threads.clone().acquire_owned().await;
        let done = blocking(move || {
            let _thread = thread;
            work()
        });
        let done = done.await.map_err(|error| StorageError::Passing(error.to_string()))?;
        done.map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied
            | ErrorKind::ReadOnlyFilesystem
            | ErrorKind::NotADirectory => StorageError::Refused(error.to_string()),
            _ => StorageError::Passing(error.to_string()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;

    #[tokio::test]
    async fn calls_that_hang_and_were_given_up_keep_only_so_many_threads() {
        let folder = Folder { root: PathBuf::new(), threads: Semaphore::new(THREADS).into() };
        let mount = Arc::new(tokio::sync::RwLock::new(0));
        let _hang = mount.write().await;
        for _ in 0..THREADS * 2 {
            let mount = mount.clone();
            let call = folder.on_disk(move || Ok(*mount.blocking_read()));
            assert!(tokio::task::unconstrained(call).now_or_never().is_none());
        }
        assert_eq!(Arc::strong_count(&mount), 1 + THREADS);
    }
}
