//! Has a daemon build requests of occ's command line.

use crate::dialogue::{self, CompileError, Verdict};
use crate::direct::Line;
use crate::{Connection, PrivateDaemon};
use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use shadercache_command::occ::{Product, Request};
use shadercache_observe::{Looker, as_bytes};
use shadercache_proto::{Begin, Build, Outcome, Run, begin};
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
        let begin = begin(request, self.settings, &self.looker)?;
        if let Some(connection) = &self.connection {
            match dialogue::compile(connection, begin.clone(), &self.looker).await {
                Err(error) if is_daemons_fault(&error) => {}
                verdict => return conclude(verdict?),
            }
        }
        let stand_in =
            self.stand_in.get_or_try_init(|| PrivateDaemon::start(self.settings)).await?;
        build_privately(stand_in, begin, &self.looker).await
    }
}

/// For a single request. A hit is over before a runtime and gRPC would have started.
pub fn build_one(request: &Request, settings: &Settings) -> Result<Built> {
    let looker = Looker::new(&settings.places().private);
    let begin = begin(request, settings, &looker)?;
    if !settings.disable
        && let Ok(line) = Line::open(settings)
    {
        match line.compile(begin.clone(), &looker) {
            Err(error) if is_daemons_fault(&error) => {}
            verdict => return conclude(verdict?),
        }
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        build_privately(&PrivateDaemon::start(settings).await?, begin, &looker).await
    })
}

fn begin(request: &Request, settings: &Settings, looker: &Looker) -> Result<Begin, CompileError> {
    let job = begin::Job::Build(tool_search(settings));
    dialogue::begin(job, &request.args(), &request.invocation(), settings, looker)
}

/// Whether another daemon might do better.
fn is_daemons_fault(error: &CompileError) -> bool {
    matches!(error, CompileError::Daemon(status) if !matches!(status.code(), Code::NotFound | Code::InvalidArgument))
}

async fn build_privately(
    daemon: &PrivateDaemon,
    mut begin: Begin,
    looker: &Looker,
) -> Result<Built> {
    begin.preferences.iter_mut().for_each(|preferences| preferences.farm = None);
    conclude(dialogue::compile(&daemon.connection, begin, looker).await?)
}

fn conclude<Lease>(verdict: Verdict<Lease>) -> Result<Built> {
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
