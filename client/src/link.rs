//! The one connection of a batch, opened again if the daemon goes.

use crate::dialogue::{self, CompileError, Files, Verdict};
use crate::{Connection, PrivateDaemon};
use shadercache_proto::{Begin, UncacheableCall};
use shadercache_settings::Settings;
use std::rc::Rc;
use tokio::sync::Mutex;
use tonic::{Code, Status};

pub struct Link<'a> {
    settings: &'a Settings,
    current: Mutex<Option<Rc<Reached>>>,
}

enum Reached {
    Cache(Connection),
    /// The cache is disabled or out of order, but pipelines still need a daemon.
    StandIn(PrivateDaemon),
    Nobody(Status),
}

impl Reached {
    fn connection(&self) -> Result<&Connection, Status> {
        match self {
            Self::Cache(connection) | Self::StandIn(PrivateDaemon { connection, .. }) => {
                Ok(connection)
            }
            Self::Nobody(why) => Err(why.clone()),
        }
    }
}

impl<'a> Link<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self { settings, current: Mutex::default() }
    }

    pub async fn compile(
        &self,
        begin: impl Fn() -> Result<Begin, CompileError>,
        files: &impl Files,
    ) -> Result<Verdict, CompileError> {
        let attempt = async |reached: &Reached| {
            let mut begin = Begin { list_inputs: true, ..begin()? };
            if let (Reached::StandIn(_), Some(preferences)) = (reached, &mut begin.preferences) {
                preferences.farm = None;
            }
            dialogue::compile(reached.connection()?, begin, files).await
        };
        let reached = self.reach(None).await;
        match attempt(&reached).await {
            Err(CompileError::Daemon(status))
                if reached.connection().is_ok()
                    && !matches!(status.code(), Code::NotFound | Code::InvalidArgument) =>
            {
                attempt(&*self.reach(Some(&reached)).await).await
            }
            verdict => verdict,
        }
    }

    pub async fn count_uncacheable(&self, reason: String) {
        if let Reached::Cache(connection) = &*self.reach(None).await {
            let _ = connection
                .admin()
                .count_uncacheable(UncacheableCall { reason, ..UncacheableCall::default() })
                .await;
        }
    }

    /// An open connection would keep a daemon from ending while a watch waits.
    pub fn hang_up(&mut self) {
        *self.current.get_mut() = None;
    }

    /// Of all the jobs that find `broken` broken, only the first connects anew.
    async fn reach(&self, broken: Option<&Rc<Reached>>) -> Rc<Reached> {
        let mut current = self.current.lock().await;
        match current
            .as_ref()
            .filter(|current| !broken.is_some_and(|broken| Rc::ptr_eq(broken, current)))
        {
            Some(reached) => reached.clone(),
            None => current.insert(Rc::new(self.open().await)).clone(),
        }
    }

    async fn open(&self) -> Reached {
        if !self.settings.disable
            && let Ok(connection) = Connection::open(self.settings).await
        {
            return Reached::Cache(connection);
        }
        match PrivateDaemon::start(self.settings).await {
            Ok(daemon) => Reached::StandIn(daemon),
            Err(error) => Reached::Nobody(Status::unavailable(format!("{error:#}"))),
        }
    }
}
