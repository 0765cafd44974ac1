//! One connection for many compiles. It is opened again if the daemon goes, and where the cache is
//! disabled or out of order, a daemon without a lasting store stands in: only one can run a pipeline.

use crate::Connection;
use crate::answerer::Files;
use crate::dialogue::{self, CompileError, Verdict};
use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Signal, pidfd_send_signal};
use shadercache_proto::{Begin, UncacheableCall};
use shadercache_settings::Settings;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;
use tokio::sync::{Mutex, OnceCell};
use tonic::Status;

/// `None` if there is no cache to use.
type Reached = Rc<Option<Connection>>;

pub struct Link<'a> {
    settings: &'a Settings,
    cache: Mutex<Option<Reached>>,
    stand_in: OnceCell<Result<StandIn, Status>>,
}

impl<'a> Link<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self { settings, cache: Mutex::default(), stand_in: OnceCell::new() }
    }

    /// Any number of these may run at once.
    pub async fn compile(
        &self,
        begin: impl Fn() -> Result<Begin, CompileError>,
        files: &impl Files,
    ) -> Result<Verdict, CompileError> {
        let mut broken = None;
        for _ in 0..2 {
            let reached = self.reach(broken.as_ref()).await;
            let Some(connection) = &*reached else { break };
            match dialogue::compile(connection, begin()?, files).await {
                Err(error) if error.is_daemons_fault() && connection.is_lost() => break,
                Err(error) if error.is_daemons_fault() => broken = Some(reached),
                verdict => return verdict,
            }
        }
        self.compile_without_cache(begin()?, files).await
    }

    pub async fn compile_without_cache(
        &self,
        mut begin: Begin,
        files: &impl Files,
    ) -> Result<Verdict, CompileError> {
        let start = async || {
            let started = StandIn::start(self.settings).await;
            started.map_err(|error| Status::unavailable(format!("{error:#}")))
        };
        let stand_in = self.stand_in.get_or_init(start).await.as_ref().map_err(Status::clone)?;
        begin.preferences.iter_mut().for_each(|preferences| preferences.farm = None);
        dialogue::compile(&stand_in.connection, begin, files).await
    }

    /// The compile goes ahead, counted or not.
    pub async fn count_uncacheable(&self, call: UncacheableCall) {
        if let Some(connection) = &*self.reach(None).await {
            let _ = connection.admin().count_uncacheable(call).await;
        }
    }

    /// An open connection would keep a daemon from ending while a watch waits.
    pub fn hang_up(&mut self) {
        *self = Self::new(self.settings);
    }

    /// Of all the compiles that find `broken` broken, only the first connects anew.
    async fn reach(&self, broken: Option<&Reached>) -> Reached {
        let mut cache = self.cache.lock().await;
        cache.take_if(|current| broken.is_some_and(|broken| Rc::ptr_eq(broken, current)));
        if cache.is_none() && !self.settings.disable {
            *cache = Some(Rc::new(Connection::open(self.settings).await.ok()));
        }
        cache.clone().unwrap_or_default()
    }
}

/// A daemon on a temporary folder. It ends when this is dropped.
struct StandIn {
    connection: Connection,
    process: Option<OwnedFd>,
    _folder: tempfile::TempDir,
}

impl StandIn {
    async fn start(settings: &Settings) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        // If this process is killed, nobody will delete the folder and so end the daemon.
        let idle_time = Duration::from_secs(30);
        let settings = Settings { dir: folder.path().into(), idle_time, ..settings.clone() };
        let connection = Connection::open(&settings).await?;
        Ok(Self { process: connection.daemon_process(), connection, _folder: folder })
    }
}

impl Drop for StandIn {
    /// It has nothing to save, and must be gone before its folder is deleted.
    fn drop(&mut self) {
        if let Some(process) = &self.process
            && pidfd_send_signal(process, Signal::KILL).is_ok()
        {
            let _ = poll(&mut [PollFd::new(process, PollFlags::IN)], None);
        }
    }
}
