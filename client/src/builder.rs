//! Has a daemon build requests of occ's command line.

use crate::dialogue::{self, CompileError, Verdict};
use crate::{Connection, PrivateDaemon};
use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use shadercache_command::occ::{Product, Request};
use shadercache_observe::{Looker, as_bytes};
use shadercache_proto::{Build, Outcome, Run, begin};
use shadercache_settings::Settings;
use tokio::sync::OnceCell;
use tonic::Code;

/// Any number of builds may run on one at once.
pub struct Builder<'a> {
    settings: &'a Settings,
    looker: Looker,
    /// `None` if the cache is disabled or out of order.
    connection: Option<Connection>,
    /// Only a daemon can run a pipeline, so one without a lasting store then stands in.
    stand_in: OnceCell<PrivateDaemon>,
}

pub struct Built {
    /// A failed compile is a run with a status, not an error.
    pub run: Run,
    pub hit: bool,
}

impl Built {
    pub fn product(&self, product: Product) -> Option<&Bytes> {
        let file = self.run.files.iter().find(|file| file.output == product as u32);
        file.map(|file| &file.content)
    }
}

/// Where the daemon is to look for tools: where this process would.
pub fn tool_search(settings: &Settings) -> Build {
    // The daemon has another working folder.
    let absolute = |name: &str| {
        let list = std::env::var_os(name).filter(|list| !list.is_empty())?;
        let folders =
            std::env::split_paths(&list).filter_map(|folder| std::path::absolute(folder).ok());
        Some(Bytes::from(std::env::join_paths(folders).ok()?.into_encoded_bytes()))
    };
    let named = settings.tools.iter().filter_map(|(name, path)| {
        Some((name.clone(), Bytes::copy_from_slice(as_bytes(&std::path::absolute(path).ok()?))))
    });
    Build {
        search_path: absolute("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into()),
        library_path: absolute("LD_LIBRARY_PATH").unwrap_or_default(),
        tools: named.collect(),
    }
}

impl<'a> Builder<'a> {
    pub async fn open(settings: &'a Settings) -> Self {
        let connection =
            if settings.disable { None } else { Connection::open(settings).await.ok() };
        let looker = Looker::new(&settings.places().private);
        Self { settings, looker, connection, stand_in: OnceCell::new() }
    }

    pub async fn build(&self, request: &Request) -> Result<Built> {
        let job = begin::Job::Build(tool_search(self.settings));
        let begin = dialogue::begin(
            job,
            &request.args(),
            &request.invocation(),
            self.settings,
            &self.looker,
        )?;
        if let Some(connection) = &self.connection {
            match dialogue::compile(connection, begin.clone(), &self.looker).await {
                Err(CompileError::Daemon(status))
                    if !matches!(status.code(), Code::NotFound | Code::InvalidArgument) => {}
                verdict => return conclude(verdict?),
            }
        }
        let stand_in =
            self.stand_in.get_or_try_init(|| PrivateDaemon::start(self.settings)).await?;
        let mut begin = begin;
        begin.preferences.iter_mut().for_each(|preferences| preferences.farm = None);
        conclude(dialogue::compile(&stand_in.connection, begin, &self.looker).await?)
    }
}

fn conclude(verdict: Verdict) -> Result<Built> {
    let Verdict::Done(Outcome { run, hit, notice, .. }) = verdict else {
        bail!("the daemon would not build it")
    };
    let mut run = run.ok_or_else(|| anyhow!("the daemon sent no result"))?;
    if !notice.is_empty() {
        run.stderr =
            [&run.stderr[..], format!("shadercache: {notice}\n").as_bytes()].concat().into();
    }
    Ok(Built { run, hit })
}
