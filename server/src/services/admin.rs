//! The `Admin` service.

use super::contexts::Contexts;
use super::inspect::{self, Replies};
use super::transfer;
use crate::replacement::Replacement;
use crate::watchdog;
use shadercache_actions::{Compilers, LocalTier};
use shadercache_engine::{Caller, Shutdown, blocking};
use shadercache_farm::{KnownPurges, require_local};
use shadercache_model::Priority;
use shadercache_model::RequestError;
use shadercache_pipeline::Tool;
use shadercache_proto::admin_server::Admin;
use shadercache_proto::{
    Age, Build, Conditions, Empty, EntryName, Evicted, ExportPiece, ImportPiece, Imported, Launch,
    MadeWay, Residency, ShownEntry, Statistics, StatsRequest, Stopping, ToolState, Tools,
    UncacheableCall, VerifyProgress, to_status,
};
use shadercache_store::Store;
use std::path::PathBuf;
use std::sync::Arc;
use tonic::{Request, Response, Status, Streaming};

pub struct AdminService {
    pub compilers: Arc<Compilers>,
    pub contexts: Contexts,
    pub local_tier: Arc<LocalTier>,
    pub purges: Arc<KnownPurges>,
    pub shutdown: Shutdown,
    pub replacement: Arc<Replacement>,
    pub unresponsive_note: PathBuf,
}

type Answer<T> = Result<Response<T>, Status>;

impl AdminService {
    async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let (store, _busy) = (self.contexts.store.clone(), self.shutdown.busy());
        blocking(move || work(&store)).await.map_err(to_status)
    }
}

#[tonic::async_trait]
impl Admin for AdminService {
    type VerifyStream = Replies<VerifyProgress>;
    type ExportStream = Replies<ExportPiece>;
    type ShowStream = Replies<ShownEntry>;

    async fn stats(&self, call: Request<StatsRequest>) -> Answer<Statistics> {
        let request = require_local(call)?;
        let preferences = request.preferences.unwrap_or_default().into();
        self.contexts.apply_size_cap(&Caller::local(), &preferences).map_err(to_status)?;
        let usage = self.with_store(Store::usage).await?;
        Ok(Response::new(Statistics {
            entries: usage.entries,
            bytes: usage.bytes,
            daemon_pid: std::process::id(),
            ..self.compilers.engine.counters.read(request.zero).into()
        }))
    }

    async fn count_uncacheable(&self, call: Request<UncacheableCall>) -> Answer<Empty> {
        let UncacheableCall { reason, call, is_repeat } = require_local(call)?;
        if is_repeat {
            self.compilers.engine.counters.repeated();
        } else {
            self.compilers.engine.counters.uncacheable(&reason);
        }
        if let Some(call) = call {
            self.compilers.journal.note(call.into());
        }
        Ok(Response::new(Empty {}))
    }

    async fn check_residency(&self, call: Request<Launch>) -> Answer<Residency> {
        let (launch, _busy) = (require_local(call)?, self.shutdown.busy());
        let compiler = shadercache_compilers::named(&launch.compiler);
        let compiler = compiler.ok_or_else(|| Status::not_found("unknown compiler"))?;
        let toolchain = launch.toolchain.unwrap_or_default().into();
        let checked = self.compilers.workers.run(Priority::Normal.into(), move |runner, _| {
            runner.check_warm(&runner.tool_of_client(compiler, &toolchain)?)
        });
        let reason = checked.await.map_err(to_status)?.err().map(|why| why.to_string());
        Ok(Response::new(Residency { warm: reason.is_none(), reason: reason.unwrap_or_default() }))
    }

    async fn ping(&self, call: Request<Empty>) -> Answer<Empty> {
        require_local(call)?;
        watchdog::check(self.contexts.store.clone()).await;
        let _ = std::fs::remove_file(&self.unresponsive_note);
        Ok(Response::new(Empty {}))
    }

    async fn verify(&self, call: Request<Empty>) -> Answer<Self::VerifyStream> {
        require_local(call)?;
        Ok(Response::new(inspect::verify(self.contexts.store.clone(), self.shutdown.busy())))
    }

    async fn show(&self, call: Request<EntryName>) -> Answer<Self::ShowStream> {
        let name = require_local(call)?;
        Ok(Response::new(inspect::show(self.contexts.store.clone(), self.shutdown.busy(), name)))
    }

    async fn evict(&self, call: Request<EntryName>) -> Answer<Evicted> {
        let name = require_local(call)?;
        let entries = self.with_store(move |store| inspect::evict(store, &name)).await?;
        Ok(Response::new(Evicted { entries }))
    }

    async fn export(&self, call: Request<Age>) -> Answer<Self::ExportStream> {
        let since = transfer::ago(require_local(call)?.micros);
        let (store, purges) = (self.contexts.store.clone(), self.purges.clone());
        Ok(Response::new(transfer::export(store, purges, self.shutdown.busy(), since)))
    }

    async fn import(&self, call: Request<Streaming<ImportPiece>>) -> Answer<Imported> {
        let import = transfer::import(self.purges.clone(), require_local(call)?).await?;
        let imported = self.with_store(import).await?;
        imported.map(Response::new).map_err(|error| Status::aborted(error.to_string()))
    }

    async fn prune(&self, call: Request<Age>) -> Answer<Evicted> {
        let since = transfer::ago(require_local(call)?.micros);
        let entries = self.with_store(move |store| store.prune(since)).await?;
        Ok(Response::new(Evicted { entries }))
    }

    async fn find_tools(&self, call: Request<Build>) -> Answer<Tools> {
        let found = shadercache_tools::survey(&require_local(call)?.into());
        let found =
            found.map_err(|error| to_status(RequestError::MissingTool(error.to_string())))?;
        let state = |(tool, path): (Tool, Option<PathBuf>)| ToolState {
            name: tool.name().into(),
            path: path.unwrap_or_default().display().to_string(),
            purpose: tool.purpose().into(),
            remedy: tool.remedy().into(),
        };
        Ok(Response::new(Tools { tools: found.into_iter().map(state).collect() }))
    }

    async fn clear(&self, call: Request<Empty>) -> Answer<Empty> {
        require_local(call)?;
        let cleared = self.with_store(Store::clear).await?;
        self.local_tier.forget_all();
        self.compilers.engine.forget_rejections();
        cleared?;
        Ok(Response::new(Empty {}))
    }

    async fn get_conditions(&self, call: Request<Empty>) -> Answer<Conditions> {
        require_local(call)?;
        let encoded = self.replacement.conditions.clone().unwrap_or_default();
        Ok(Response::new(Conditions { encoded }))
    }

    async fn make_way(&self, call: Request<Empty>) -> Answer<MadeWay> {
        require_local(call)?;
        Ok(Response::new(MadeWay { is_ending: self.replacement.make_way_for_freer_client(1) }))
    }

    async fn stop(&self, call: Request<Empty>) -> Answer<Stopping> {
        require_local(call)?;
        self.shutdown.begin("asked to stop");
        Ok(Response::new(Stopping { daemon_pid: std::process::id() }))
    }
}
