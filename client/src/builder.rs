//! Has a daemon build requests of occ's command line.
//!
//! The daemon of the cache folder keys a request by the tools that this process finds. If it cannot
//! run those very tools, it gives a lease: an ephemeral daemon builds, and the result is reported.

use crate::answerer::Files;
use crate::base_dir;
use crate::compile::Compiled;
use crate::daemons::Daemons;
use crate::direct::{self, Direct};
use crate::fallback::{Fallback, NoResult};
use crate::runtime::block_on;
use crate::session::{self, Daemon, Lease, Reply, Transport, broken_off};
use crate::tools::OwnTools;
use anyhow::Result;
use bytes::Bytes;
use shadercache_compilers::occ::{PIPELINES, Product, Request};
use shadercache_model::{Addressee, Begin, CompileRequest, FilePath, Outcome, Report, ToolSearch};
use shadercache_observe::FileHasher;
use shadercache_settings::Settings;
use std::path::Path;

/// Any number of builds may run on one at once.
pub struct Builder<'a> {
    hasher: FileHasher,
    daemons: Daemons<'a>,
    tools: OwnTools,
    outputs: Vec<FilePath>,
}

/// One request, with all that it takes to build it.
pub struct Build<'a, F> {
    pub request: &'a Request,
    pub tools: &'a OwnTools,
    pub daemons: &'a Daemons<'a>,
    pub files: &'a F,
    /// Where the results go, for `explain`.
    pub outputs: &'a [FilePath],
    /// Whether [`Compiled::inputs`] is wanted.
    pub list_inputs: bool,
}

impl Compiled {
    pub fn product(&self, product: Product) -> Option<&Bytes> {
        let file = self.run.files.iter().find(|file| file.output == product as u32);
        file.map(|file| &file.content)
    }
}

impl<'a> Builder<'a> {
    pub fn new<'p>(settings: &'a Settings, outputs: impl IntoIterator<Item = &'p [u8]>) -> Self {
        Self {
            hasher: FileHasher::new(&settings.places().own_notes()),
            daemons: Daemons::new(settings),
            tools: OwnTools::new(settings),
            outputs: outputs.into_iter().map(FilePath::new).collect(),
        }
    }

    pub async fn build(&self, request: &Request) -> Result<Compiled, NoResult> {
        self.prepare(request).run().await
    }

    /// For a single request. A hit is over before a runtime and gRPC would have started.
    pub fn build_one(self, request: &Request) -> Result<Compiled> {
        let reply = Direct::open(self.daemons.settings)
            .and_then(|daemon| direct::block_on(self.prepare(request).ask(&daemon)));
        if let Ok(outcome @ Reply::Outcome(_)) = reply {
            return Ok(Compiled::of(outcome)?);
        }
        Ok(block_on(async move { self.prepare(request).conclude(reply).await })??)
    }

    fn prepare<'b>(&'b self, request: &'b Request) -> Build<'b, FileHasher> {
        let Self { hasher, daemons, tools, outputs } = self;
        Build { request, tools, daemons, files: hasher, outputs, list_inputs: false }
    }
}

impl<F: Files> Build<'_, F> {
    /// Builds through the cache, or else without it. A failed compile is no error.
    pub async fn run(&self) -> Result<Compiled, NoResult> {
        self.conclude(self.ask(self.daemons).await).await
    }

    async fn ask<D: Daemon>(&self, daemon: &D) -> Result<Reply<D::Transport>, NoResult> {
        daemon.request(|| self.begin(self.found_tools(), self.daemons.settings), self.files).await
    }

    async fn conclude(
        &self,
        reply: Result<Reply<impl Transport>, NoResult>,
    ) -> Result<Compiled, NoResult> {
        match reply {
            Ok(Reply::Lease(lease)) => Box::pin(self.build_leased(lease)).await,
            Ok(outcome) => Compiled::of(outcome),
            Err(why) => Box::pin(self.build_uncached(why)).await,
        }
    }

    async fn build_leased(&self, lease: Lease<impl Transport>) -> Result<Compiled, NoResult> {
        let tools = ToolSearch { is_ephemeral: true, ..self.found_tools() };
        let mut outcome = self.on_ephemeral_daemon(tools).await?;
        if let Some(report) = outcome.report.take() {
            let run = outcome.run.clone();
            outcome.notice = lease.report(Report { run, ..*report }).await;
        }
        Compiled::of(Reply::<()>::Outcome(Outcome { hit: false, ..outcome }))
    }

    async fn build_uncached(&self, why: NoResult) -> Result<Compiled, NoResult> {
        if why.is_mistake() {
            return Err(why);
        }
        let Fallback { notice, count } = why.fall_back()?;
        let name = Path::new(PIPELINES.name());
        self.daemons.count(count, name, std::slice::from_ref(&self.request.source)).await;
        let notice = notice.unwrap_or_default();
        let outcome = self.on_ephemeral_daemon(self.tools.left_to_daemon()).await?;
        Compiled::of(Reply::<()>::Outcome(Outcome { notice, ..outcome }))
    }

    async fn on_ephemeral_daemon(&self, tools: ToolSearch) -> Result<Outcome, NoResult> {
        let ephemeral = self.daemons.ephemeral().await?;
        let begin = || self.begin(tools.clone(), &ephemeral.settings);
        match ephemeral.pool.request(begin, self.files).await? {
            Reply::Outcome(outcome) => Ok(outcome),
            Reply::Lease(_) => Err(broken_off().into()),
        }
    }

    fn found_tools(&self) -> ToolSearch {
        self.tools.describe(&shadercache_pipeline::tools(self.request))
    }

    fn begin(&self, tools: ToolSearch, settings: &Settings) -> Result<Begin, NoResult> {
        let Self { request, files, outputs, list_inputs, .. } = *self;
        let mut request = self.tools.complete(request);
        if let Some(folder) = &self.daemons.settings.base_dir {
            base_dir::rewrite_request(folder, request.to_mut());
        }
        let addressee = Addressee::Occ { search: tools, parsed: request.encode().into() };
        let request =
            session::request(addressee, request.args(), &request.invocation(), settings, files)?;
        let request =
            CompileRequest { outputs: outputs.into(), lists_inputs: list_inputs, ..request };
        Ok(session::begin(request, settings))
    }
}
