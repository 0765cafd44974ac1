//! Where reports are kept: this replica's in the file `activity` of its folder, and those of all
//! replicas in their storage service.

use super::report::{Histories, Report};
use crate::purges;
use crate::storage::tier::Storage;
use shadercache_engine::blocking;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;
use tokio::time::timeout;

/// However often the page is loaded, the service is read at most once in this time.
const FRESH_TIME: Duration = Duration::from_secs(1);
/// Neither the page nor a shutdown waits longer for the service.
const STORAGE_TIME: Duration = Duration::from_secs(3);

pub struct Roster {
    /// It stays with the history, so that nothing is counted twice.
    pub id: u64,
    /// Empty for a daemon without a port, which reports nothing.
    pub name: String,
    file: PathBuf,
    storage: Option<Arc<Storage>>,
    /// Keeps an earlier report from replacing the last one.
    has_said_farewell: Mutex<bool>,
    others: Mutex<Option<(Instant, Arc<Vec<Report>>)>>,
}

impl Roster {
    /// Also returns what this replica had seen before its restart.
    pub fn open(
        file: PathBuf,
        name: Option<String>,
        storage: Option<Arc<Storage>>,
    ) -> (Self, Histories) {
        let name = name.unwrap_or_default();
        // Under another name it may be a copy of a replica's disk. The service has that one's history.
        let is_own = |saved: &Report| saved.id != 0 && (saved.name == name || storage.is_none());
        let (id, histories) = match purges::load(&file).filter(is_own) {
            Some(saved) => (saved.id, saved.histories),
            None => (fastrand::u64(1..), Histories::new()),
        };
        let (has_said_farewell, others) = Default::default();
        (Self { id, name, file, storage, has_said_farewell, others }, histories)
    }

    /// Returns whether the other replicas, if there can be any, now have it.
    pub async fn publish(&self, report: Report) -> bool {
        let mut has_said_farewell = self.has_said_farewell.lock().await;
        if self.name.is_empty() || (*has_said_farewell && !report.has_stopped) {
            return true;
        }
        *has_said_farewell = report.has_stopped;
        let (file, report) = (self.file.clone(), Arc::new(report));
        let saved = report.clone();
        // A folder that was deleted is made again by the daemon, which makes it private.
        if self.file.parent().is_some_and(|folder| folder.is_dir())
            && let Ok(Err(error)) = blocking(move || purges::save(&file, &*saved)).await
        {
            tracing::debug!(%error, "cannot save the status page's history");
        }
        let Some(storage) = &self.storage else { return true };
        timeout(STORAGE_TIME, storage.write_report(&report)).await == Ok(Ok(()))
    }

    /// The other replicas of the last day. While the service is down, they are as last read.
    pub async fn others(&self) -> Arc<Vec<Report>> {
        let Some(storage) = &self.storage else { return Arc::default() };
        let mut others = self.others.lock().await;
        let known = match others.clone() {
            Some((read, known)) if read.elapsed() < FRESH_TIME => return known,
            stale => stale.map(|(_, known)| known).unwrap_or_default(),
        };
        let read = timeout(STORAGE_TIME, storage.read_reports(self.id)).await;
        let reports = read.ok().and_then(Result::ok).map_or(known, Arc::new);
        *others = Some((Instant::now(), reports.clone()));
        reports
    }
}
