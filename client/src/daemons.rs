//! The daemons behind many requests: that of the cache folder, and an ephemeral one for builds that
//! the cache cannot serve. Only a daemon can run a pipeline.

use crate::Connection;
use crate::answerer::Files;
use crate::fallback::{Count, NoResult};
use crate::grpc::{Pool, Stream};
use crate::session::{Daemon, Reply};
use crate::uncached;
use anyhow::Result;
use shadercache_model::{Begin, Limits, MAX_MESSAGE_BYTES, RequestError};
use shadercache_platform::process_handle::ProcessHandle;
use shadercache_settings::Settings;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;
use tokio::sync::{Mutex, OnceCell};

/// Any number of requests may run on one at once. Nothing is opened or started before it is needed.
pub struct Daemons<'a> {
    pub settings: &'a Settings,
    cache: Mutex<Option<Result<Rc<Pool>, NoResult>>>,
    ephemeral: OnceCell<Result<Ephemeral, NoResult>>,
}

impl<'a> Daemons<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self { settings, cache: Mutex::default(), ephemeral: OnceCell::new() }
    }

    /// The connection to the daemon of the cache folder.
    pub async fn cache(&self) -> Result<Rc<Pool>, NoResult> {
        if self.settings.disable {
            return Err(NoResult::Disabled);
        }
        let mut cache = self.cache.lock().await;
        if let Some(known) = &*cache {
            return known.clone();
        }
        let connection = Connection::open(self.settings).await.map_err(NoResult::unreachable);
        cache.insert(connection.map(|connection| Rc::new(Pool::new(connection)))).clone()
    }

    pub async fn ephemeral(&self) -> Result<&Ephemeral, NoResult> {
        let start = async || {
            let started = Ephemeral::start(self.settings).await;
            started.map_err(NoResult::unreachable)
        };
        self.ephemeral.get_or_init(start).await.as_ref().map_err(NoResult::clone)
    }

    /// The compile goes ahead, counted or not.
    pub async fn count(&self, count: Option<Count>, program: &Path, args: &[impl AsRef<[u8]>]) {
        if let Some(count) = count
            && let Ok(pool) = self.cache().await
        {
            uncached::count(&pool.connection, count, program, args).await;
        }
    }

    /// An open connection would keep a daemon from ending while a watch waits.
    pub fn close(&mut self) {
        *self = Self::new(self.settings);
    }

    /// Of all the requests that find a connection broken, only the first drops it.
    async fn forget(&self, broken: &Rc<Pool>) {
        let mut cache = self.cache.lock().await;
        cache.take_if(|current| current.as_ref().is_ok_and(|pool| Rc::ptr_eq(pool, broken)));
    }
}

impl Daemon for Daemons<'_> {
    type Transport = Stream;

    /// If the daemon has gone, the request is repeated once, with the next one. So is one that it
    /// turns down, as an older release does before it makes way: a whole batch is at stake.
    async fn request(
        &self,
        begin: impl Fn() -> Result<Begin, NoResult>,
        files: &impl Files,
    ) -> Result<Reply<Stream>, NoResult> {
        let mut may_repeat = true;
        loop {
            let pool = self.cache().await?;
            match pool.request(&begin, files).await {
                Err(why) if why.is_worth_repeating() && pool.connection.is_lost() => {
                    return Err(NoResult::Silent);
                }
                Err(why) if may_repeat && (why.is_worth_repeating() || is_turned_down(&why)) => {
                    may_repeat = false;
                    self.forget(&pool).await;
                }
                reply => return reply,
            }
        }
    }
}

fn is_turned_down(why: &NoResult) -> bool {
    matches!(why, NoResult::Request(RequestError::Unsupported(_)))
}

/// A daemon on a temporary folder. It ends when this is dropped.
pub struct Ephemeral {
    pub pool: Pool,
    /// The caller's, without a farm and without limits of size.
    pub settings: Settings,
    process: Option<ProcessHandle>,
    _folder: tempfile::TempDir,
}

impl Ephemeral {
    async fn start(settings: &Settings) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let settings = ephemeral_settings(settings, folder.path());
        let connection = Connection::open(&settings).await?;
        let process = connection.daemon_process();
        Ok(Self { pool: Pool::new(connection), settings, process, _folder: folder })
    }
}

/// The caller's settings for a daemon on a temporary folder.
pub fn ephemeral_settings(settings: &Settings, folder: &Path) -> Settings {
    // If this process is killed, nobody will delete the folder and so end the daemon.
    let idle_time = Duration::from_secs(30);
    let mut settings =
        Settings { dir: folder.into(), private: None, idle_time, ..settings.clone() };
    settings.preferences.farm = None;
    settings.preferences.read_only = false;
    settings.preferences.storage = None;
    settings.preferences.limits = without_sizes(settings.limits());
    settings
}

/// A file and a result still have to fit into one message.
fn without_sizes(limits: Limits) -> Limits {
    let most = MAX_MESSAGE_BYTES as u64 - (16 << 20);
    Limits {
        file_bytes: most,
        input_bytes: u64::MAX,
        result_bytes: most,
        files: u64::MAX,
        ..limits
    }
}

impl Drop for Ephemeral {
    /// It has nothing to save, and must be gone before its folder is deleted.
    fn drop(&mut self) {
        if let Some(process) = &self.process {
            let _ = process.kill();
        }
    }
}
