//! Tells `--watch` when to look at its files again.

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher as _};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::timeout;

/// Looking without a notification covers what they miss: network mounts, writes through another
/// name of a file, links that lead elsewhere, and folders past the system's limit of watches.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A save or a checkout is taken to be over after this much quiet, or after so many notifications.
const QUIET: Duration = Duration::from_millis(20);
const MAX_POSTPONEMENTS: u32 = 200;

pub struct Watcher {
    changed: Arc<Notify>,
    /// Absent if the system has none to give.
    _notifier: Option<RecommendedWatcher>,
}

impl Watcher {
    /// Watches folders, since editors save by renaming and a path may not exist yet.
    pub fn over(paths: impl Iterator<Item = PathBuf>) -> Self {
        let changed = Arc::new(Notify::new());
        let tell = changed.clone();
        let on_event = move |event: notify::Result<Event>| {
            // Our own reading is reported too.
            if !event.is_ok_and(|event| event.kind.is_access()) {
                tell.notify_one();
            }
        };
        // notify panics if it gets no thread.
        let has_threads = thread::Builder::new().spawn(|| ()).is_ok_and(|test| test.join().is_ok());
        let mut notifier =
            if has_threads { notify::recommended_watcher(on_event).ok() } else { None };
        if let Some(notifier) = &mut notifier {
            for folder in folders_of(paths) {
                let _ = notifier.watch(&folder, RecursiveMode::NonRecursive);
            }
        }
        Self { changed, _notifier: notifier }
    }

    /// Returns when a file may have changed.
    pub async fn wait(&self) {
        let _ = timeout(POLL_INTERVAL, self.changed.notified()).await;
        for _ in 0..MAX_POSTPONEMENTS {
            if timeout(QUIET, self.changed.notified()).await.is_err() {
                break;
            }
        }
    }
}

/// The nearest folder that exists above each path.
fn folders_of(paths: impl Iterator<Item = PathBuf>) -> HashSet<PathBuf> {
    let parents: HashSet<_> = paths.filter_map(|path| Some(path.parent()?.to_owned())).collect();
    let nearest = |parent: &PathBuf| {
        Path::new(".").join(parent).ancestors().find_map(|folder| folder.canonicalize().ok())
    };
    parents.iter().filter_map(nearest).collect()
}
